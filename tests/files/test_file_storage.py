"""What files cost in the workspace's file: shared chunks, collection, appends and budgets."""

import math
import random
import sqlite3
from collections import Counter
from importlib.resources import files as package_files

import pytest

from computerd.calls.container.watch import StoreWatch
from computerd.calls.files import OPERATIONS
from computerd.calls.operation import OperationContext
from computerd.errors import GuestError
from computerd.store import chunks, files, hurried
from computerd.store.chunks import CHUNK_BYTES
from computerd.store.files import io, nodes, transfers
from computerd.store.files.nodes import Volume

APPEND = io.O_WRONLY | io.O_CREAT | io.O_APPEND


class Store:
    def __init__(self):
        self.db = sqlite3.connect(":memory:", isolation_level=None)
        self.db.executescript(package_files(files).joinpath("schema.sql").read_text())
        self.free_bytes = 1 << 34
        self.max_bytes = 1 << 25

    def __call__(self, name, *args):
        context = OperationContext(self.db, 1e12, self.max_bytes, self.free_bytes, {}, {})
        return OPERATIONS[name].run(context, list(args))

    def write(self, path, data, flags=io.REPLACE):
        self("writeFile", path, data, flags, 0o666)

    def error(self, name, *args):
        self.db.execute("BEGIN")
        with pytest.raises(GuestError) as raised:
            self(name, *args)
        self.db.execute("ROLLBACK")
        return raised.value.code

    def stored_bytes(self):
        return self.db.execute("SELECT total(length(data)) FROM chunk_bodies").fetchone()[0]

    def check_counts(self):
        held = "SELECT hash FROM extents UNION ALL SELECT tail FROM nodes WHERE length(tail)"
        counted = dict(self.db.execute("SELECT hash, holders FROM chunks"))
        assert counted == Counter(digest for (digest,) in self.db.execute(held))
        assert self.db.execute("SELECT count(*) FROM chunk_bodies").fetchone()[0] == len(counted)


@pytest.fixture
def store():
    store = Store()
    yield store
    store.db.close()


def test_chunks_are_stored_once_and_collected_with_their_last_holder(store):
    data = bytes(3 * CHUNK_BYTES) + b"end"
    ref = chunks.retain(store.db, data)
    assert chunks.retain(store.db, data) == ref
    chunks.share(store.db, ref)
    assert store.stored_bytes() == CHUNK_BYTES + 3
    for _ in range(3):
        assert chunks.read(store.db, ref) == data
        chunks.release(store.db, ref)
    assert store.stored_bytes() == 0
    for use in (chunks.read, chunks.share):
        with pytest.raises(chunks.MissingChunk):
            use(store.db, ref)


def test_a_read_can_be_retained_after_its_file_is_gone(store):
    data = random.Random(1).randbytes(CHUNK_BYTES + 9)
    store.write("a", data)
    reply = store("readFile", "a")
    store("unlink", "a")
    assert store.stored_bytes() == 0
    assert chunks.read(store.db, chunks.retain(store.db, reply)) == data


@pytest.mark.parametrize("seed", range(4))
def test_however_a_file_is_written_its_chunks_are_those_of_the_whole(store, seed):
    rng, model = random.Random(seed), {"a": b"", "b": b""}
    for name in model:
        store.write(name, b"")
    for _ in range(80):
        name, other = rng.sample(["a", "b"], 2)
        size = max(0, rng.randrange(4) * CHUNK_BYTES + rng.choice([-1, 0, 0, 1, 777]))
        data, old = rng.choice([rng.randbytes, bytes])(size), model[name]
        match rng.randrange(6):
            case 0:
                store.write(name, data)
                model[name] = data
            case 1:
                store.write(name, data, APPEND)
                model[name] = old + data
            case 2:
                store.write(name, data, io.O_RDWR)
                model[name] = data + old[size:]
            case 3:
                store("truncate", name, size)
                model[name] = old[:size].ljust(size, b"\0")
            case 4:
                store("copyFile", other, name, False)
                model[name] = model[other]
            case 5:
                volume = Volume(store.db, free_bytes=store.free_bytes)
                transfers.start_upload(volume, "token", name)
                for piece in (data[:1000], data[1000:]):
                    transfers.extend_upload(volume, "token", name, piece)
                transfers.finish_upload(volume, "token", name)
                model[name] = data
        reply = store("readFile", name)
        assert reply == model[name]
        assert reply.ref == chunks.retain(store.db, model[name])
        chunks.release(store.db, reply.ref)
        store.check_counts()


def test_removing_a_tree_collects_only_what_nothing_else_holds(store):
    store("mkdir", "t/u", 0o777, True)
    for path, data in {"t/a": b"shared", "t/u/b": bytes(2 * CHUNK_BYTES + 1), "t/u/c": b"shared"}.items():
        store.write(path, data)
    for neighbour in ("t.", "t0", "tt"):
        store.write(neighbour, b"shared")
    store("cp", "t", "copy", {"recursive": True})
    assert store.stored_bytes() == CHUNK_BYTES + 7
    store("rm", "t", True, False)
    store.check_counts()
    store("rm", "copy", True, False)
    store.check_counts()
    assert store.stored_bytes() == 6
    assert store("readdir", ".", True, False) == ["t.", "t0", "tt"]


def test_a_copy_that_overwrites_its_own_sources_reads_them_as_they_then_are(store):
    store("mkdir", "a/b/b", 0o777, True)
    store.write("a/b/b/x", b"inner")
    store.write("a/b/x", b"outer")
    store("cp", "a/b", "a", {"recursive": True})
    assert store("readFile", "a/b/x") == store("readFile", "a/x") == b"inner"
    store.check_counts()


@pytest.mark.parametrize(
    "call",
    [
        ("writeFile", "large", b"x", io.REPLACE, 0),
        ("truncate", "wide/0", 1 << 30),
        ("copyFile", "large", "copy", False),
        ("unlink", "large"),
        ("readdir", "wide", False, False),
        ("rename", "wide", "moved"),
        ("rm", "wide", True, False),
    ],
    ids=lambda call: call[0],
)
def test_a_statement_that_touches_many_rows_leaves_the_loop(store, call, monkeypatch):
    monkeypatch.setattr(hurried, "QUICK_SECONDS", math.inf)
    store.write("large", bytes(100 * CHUNK_BYTES))
    store("mkdir", "wide", 0o777, False)
    for index in range(100):
        store.write(f"wide/{index}", b"")
    with monkeypatch.context() as on_the_loop:
        on_the_loop.setattr(store, "db", hurried.Hurried(store.db))
        store.write("small", b"x")
        store("unlink", "small")
        with pytest.raises(hurried.NotQuick):
            store(*call)


def sqlite_work(store, action):
    """Instructions that SQLite ran, and rows that it changed."""
    instructions, before = [], store.db.total_changes
    store.db.set_progress_handler(lambda: instructions.append(0), 1)
    action()
    store.db.set_progress_handler(None, 1)
    return len(instructions), store.db.total_changes - before


def test_work_on_one_file_does_not_grow_with_it_or_with_the_workspace(store):
    def work(name):
        store.write(name, name.encode(), APPEND)
        store.write("gone", b"soon")
        store("unlink", "gone")

    store.write("small", bytes(CHUNK_BYTES) + b"s")
    work("small")
    before = sqlite_work(store, lambda: work("small"))
    store.write("large", random.Random(0).randbytes(200 * CHUNK_BYTES + 1))
    for index in range(500):
        store.write(f"other{index}", b"other %d" % index)
    stored = store.stored_bytes()
    instructions, rows = sqlite_work(store, lambda: work("large"))
    assert rows <= before[1]
    assert instructions < 1.2 * before[0]
    assert store.stored_bytes() == stored + len("large")


def test_growth_is_refused_beyond_the_free_space(store):
    store("mkdir", "tree", 0o777, False)
    for index in range(50):
        store.write(f"tree/{index}", b"x")
    store.free_bytes = 1000
    store.write("tree/0", bytes(1000))
    assert store.error("writeFile", "tree/0", bytes(1001), io.REPLACE, 0) == "ENOSPC"
    assert store.error("truncate", "tree/0", 1 << 40) == "ENOSPC"
    assert store.error("cp", "tree", "copy", {"recursive": True}) == "ENOSPC"
    assert store.error("mkdir", "d/" * 100, 0o777, True) == "ENOSPC"
    store.free_bytes = -5
    store("truncate", "tree/0", 10)
    store("rm", "tree", True, False)


def test_names_and_paths_have_linux_s_limits(store):
    store.write("é" * 127 + "x", b"")
    assert store.error("writeFile", "é" * 128, b"", io.REPLACE, 0) == "ENAMETOOLONG"
    deepest = "/workspace" + "/d" * 2042 + "d"
    assert len(deepest) == nodes.MAX_PATH_BYTES
    store("mkdir", deepest, 0o777, True)
    assert store.error("mkdir", deepest + "d", 0o777, True) == "ENAMETOOLONG"
    assert store.error("rename", "d", "dd") == "ENAMETOOLONG"
    store("symlink", deepest, "short")
    assert store.error("mkdir", "short/d", 0o777, False) == "ENAMETOOLONG"
    store("rename", "d", "e")
    assert len(store("glob", ["e/**"], ".", [], False)) == 2042
    store("rm", "e", True, False)


def test_forty_links_resolve_and_one_more_is_a_loop(store):
    store.write("0", b"end")
    for index in range(41):
        store("symlink", str(index), str(index + 1))
    assert store("readFile", "40") == b"end"
    assert store.error("readFile", "41") == "ELOOP"


def test_a_reply_too_large_to_deliver_is_refused(store):
    store.write("a", bytes(100))
    store.max_bytes = 100
    assert len(store("readFile", "a")) == 100
    store.write("a", b"!", APPEND)
    assert store.error("readFile", "a") == "ERR_FS_FILE_TOO_LARGE"
    for name in "xy":
        store("symlink", ".", name)
    assert store.error("readdir", ".", True, False) == "E2BIG"


@pytest.mark.parametrize(
    "pattern", ["*a" * 60 + "b", "+(+(a|aa))b", "*(*(a))b", "**/" * 500 + "b", "[" * 4000]
)
def test_globs_that_would_backtrack_are_answered(store, pattern):
    store.write("a" * 255, b"")
    assert store("glob", [pattern], ".", [], False) == []


@pytest.mark.parametrize(
    "pattern", ["{a,b}" * 11, "{1..999999999999}", "{" * 2000, "!(" * 17 + ")" * 17, "a" * 4096]
)
def test_globs_beyond_the_limits_are_refused(store, pattern):
    assert store.error("glob", [pattern], ".", [], False) == "ERR_OUT_OF_RANGE"


@pytest.mark.parametrize("name", OPERATIONS)
def test_arguments_are_not_trusted(store, name):
    rng = random.Random(name)
    values = [
        "a",
        "",
        "/",
        "\0",
        "\ud800",
        b"a",
        -1,
        7,
        2**70,
        0.5,
        True,
        None,
        [],
        ["*"],
        [1],
        {},
        {"force": 1},
    ]
    refused = 0
    for _ in range(300):
        try:
            store(name, *rng.choices(values, k=rng.randrange(5)))
        except GuestError:
            refused += 1
    assert refused > 200


def test_a_watched_change_to_a_node_needs_no_statement_journal(store):
    """Such journals make a large write quadratic. SQLite keeps one for a statement that may abort."""
    watch, statements = StoreWatch(), set()
    watch.take(store, 0, store.db)
    store.db.set_trace_callback(statements.add)
    for data in b"old", b"new":
        store.write("/tmp/a", data)
        store("cp", "/tmp", "b", {"recursive": True, "preserveTimestamps": True})
    store("rename", "b/a", "c")
    store("chmod", "c", 0o600)
    store.db.set_trace_callback(None)
    changed = {"/": {"tmp", "workspace"}, "/tmp/": {"a"}, "/workspace/": {"b", "c"}, "/workspace/b/": {"a"}}
    assert watch.take(store, 0, store.db) == changed
    store.db.text_factory = lambda text: text.decode("latin-1")  # a plan quotes its blobs as text
    for statement in (each for each in statements if " nodes " in each and not each.startswith("SELECT")):
        for _, opcode, _, on_error, *_ in store.db.execute(f"EXPLAIN {statement}"):
            assert opcode != "Function" and not (opcode.startswith("Halt") and on_error == 2), statement
