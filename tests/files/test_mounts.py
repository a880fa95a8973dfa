"""Host folders in workspaces. Every host file here is one that the test made."""

import io
import json
import os
import random
import shutil
import socket
import subprocess
import threading

import pytest

from computerd import ComputerdError
from computerd.config import Config, ConfigError
from computerd.server.mounts import with_checked_mounts
from computerd.store import format
from computerd.store.database import Database
from computerd.store.files import batches, mounts, paths, tree
from computerd.store.files.nodes import Volume
from tests.daemons import Daemon
from tests.files.test_fs_against_node import PERFORM, random_steps

POINTS = {"/workspace/a": "fuzzed", "/node_modules": "packages", "/opt/sets/data": "data"}
CODE = (
    "const fs = require('fs'), code = (run) => { try { return run() ?? null } catch (e) { return e.code } };"
)


def fill(folder, files):
    """Text that starts with "->" is a link's target."""
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(text[2:]) if text.startswith("->") else path.write_text(text)


@pytest.fixture(scope="module")
def daemon():
    own = Daemon("[mounts]\n" + "".join(f'"{point}" = "{name}"\n' for point, name in POINTS.items()))
    for name in POINTS.values():
        (own.home / name).mkdir()
    yield own.start()
    log = own.log
    own.remove()
    assert '"level": "error"' not in log, log


@pytest.fixture
def data(daemon):
    folder = daemon.home / "data"
    shutil.rmtree(folder, ignore_errors=True)
    fill(folder, {"one.txt": "one", "sub/two.txt": "two", "link": "->sub/two.txt"})
    return folder


async def test_random_operations_agree_with_a_read_only_bind_mount(daemon, js, tmp_path):
    if not (shutil.which("bwrap") and shutil.which("node")):
        pytest.skip("needs bubblewrap and Node")
    folder, root = daemon.home / "fuzzed", tmp_path.resolve()
    fill(folder, {"a": "file", "b/a/a": "deep", "b/b": "text", "b/c": "->../a", "c": "->b", "é": "->../b"})
    steps = random_steps(random.Random(1), 2500)
    script = f"""{PERFORM}; process.umask(0o22);
        perform(require('fs'), ...{json.dumps(["promise", str(root), steps])})
            .then((outcomes) => console.log(JSON.stringify(outcomes)));"""
    command = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", folder, root / "a", "--chdir", root, "node", "-"]
    expected = json.loads(subprocess.run(command, input=script, capture_output=True, text=True).stdout)
    cell = f"{PERFORM}; perform(require('fs'), ...{json.dumps(['promise', '/workspace', steps])})"
    actual = await js(cell, timeout_ms=120_000)
    assert {"EROFS", "EXDEV", "EBUSY"} <= {each.get("code") for each in expected}
    for step, ours, nodes in zip(steps, actual, expected, strict=True):
        if step[0] == "rm":  # Node names the entry at which it stopped
            ours, nodes = ours.get("code"), nodes.get("code")
        if step[0] == "mkdir" and (ours.get("code"), nodes.get("code")) == ("EROFS", "ENOENT"):
            assert step[2] == {"recursive": True}  # Node hides the cause behind a second look
        else:
            assert ours == nodes, step


async def test_implied_directories_are_listed_and_can_hold_files(js, data):
    assert await js(f"""{CODE} [
        fs.readdirSync('/'), fs.readdirSync('/opt', {{ recursive: true }}), fs.globSync('/opt/**/*.txt'),
        code(() => fs.writeFileSync('/opt/sets/mine', 'x')), fs.readdirSync('/opt/sets'),
        code(() => fs.renameSync('/opt', '/other')), code(() => fs.rmSync('/opt', {{ recursive: true }})),
        fs.symlinkSync('/opt/sets/data/link', 'short') ?? fs.realpathSync('short'),
    ]""") == [
        ["node_modules", "opt", "tmp", "workspace"],
        ["sets", "sets/data", *(f"sets/data/{name}" for name in ("link", "one.txt", "sub", "sub/two.txt"))],
        ["/opt/sets/data/one.txt", "/opt/sets/data/sub/two.txt"],
        *(None, ["data", "mine"], "EBUSY", "EBUSY", "/opt/sets/data/sub/two.txt"),
    ]


async def test_copies_leave_a_mount_and_never_enter_it(js, ws, data):
    large = random.Random(2).randbytes(5_000_001)
    (data / "large").write_bytes(large)
    assert (
        await js(f"""{CODE} fs.cpSync('/opt/sets/data', 'copy', {{ recursive: true }}); [
        code(() => fs.cpSync('copy/sub', '/opt/sets/data/new', {{ recursive: true }})),
        code(() => fs.copyFileSync('copy/one.txt', '/opt/sets/data/one.txt')),
        code(() => fs.fchmodSync(fs.openSync('/opt/sets/data/one.txt'), 0o600)),
        code(() => fs.utimesSync('/opt/sets/data', 1, 1)),
    ]""")
        == ["EROFS"] * 4
    )
    shutil.rmtree(data)
    assert await ws.fs.read_file("copy/large") == large
    assert await ws.fs.read_file("copy/sub/two.txt") == b"two"


async def test_a_descriptor_keeps_to_its_file(js, data):
    await js(f"""{CODE} fs.symlinkSync('/opt/sets/data/one.txt', 'via');
        const fd = fs.openSync('via'); fs.unlinkSync('via')""")
    with (data / "one.txt").open("a") as file:
        file.write(" more")
    assert await js("fs.readFileSync(fd, 'utf8')") == "one more"
    fill(data, {"new": "another"})
    (data / "new").rename(data / "one.txt")
    assert await js("code(() => fs.readSync(fd, Buffer.alloc(3), 0, 3, 0))") == "ESTALE"


async def test_nothing_leads_to_the_host(daemon, js, ws, data):
    decoy = daemon.home / "decoy"
    fill(decoy, {"secret.js": "module.exports = 'decoy'"})
    fill(data, {"absolute": f"->{decoy}", "relative": "->../decoy", "file.js": "->../decoy/secret.js"})
    os.mkfifo(data / "fifo")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(data / "socket"))
    (data / os.fsdecode(b"\xff")).touch()
    ways = ["absolute/secret.js", "relative/secret.js", "file.js", "../decoy/secret.js", "fifo", "socket"]
    ways += ["sub/../../decoy/secret.js", "./../decoy/secret.js"]
    for path in (f"/opt/sets/data/{way}" for way in ways):
        tries = f"[fs.readFileSync, fs.openSync, require].map((use) => code(() => use({json.dumps(path)})))"
        assert await js(CODE + tries) == ["ENOENT", "ENOENT", "MODULE_NOT_FOUND"], path
        with pytest.raises(ComputerdError, match="ENOENT"):
            await ws.fs.read_file(path)
    names = ["absolute", "file.js", "link", "one.txt", "relative", "sub"]
    assert await js("fs.readdirSync('/opt/sets/data')") == names
    shutil.rmtree(data)
    data.symlink_to(decoy)
    assert await js("code(() => fs.readFileSync('/opt/sets/data/secret.js'))") == "ENOENT"
    data.unlink()


async def test_a_folder_that_keeps_turning_into_a_link_never_leads_out(daemon, js, data):
    fill(daemon.home / "racing", {"two.txt": "decoy"})
    fill(data, {"swap": f"->{daemon.home / 'racing'}"})
    done = threading.Event()

    def swap():
        while not done.is_set():
            for old, new in ("sub", "away"), ("swap", "sub"), ("sub", "swap"), ("away", "sub"):
                os.rename(data / old, data / new)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        read = "() => code(() => fs.readFileSync('/opt/sets/data/sub/two.txt', 'utf8'))"
        seen = await js(f"{CODE} [...new Set(Array.from({{ length: 500 }}, {read}))]")
    finally:
        done.set()
        swapper.join()
    assert set(seen) <= {"two", "ENOENT"}


async def test_linked_packages_resolve_and_an_edit_is_seen(daemon, js):
    store = ".pnpm/{0}@1/node_modules/{0}".format
    packages = daemon.home / "packages"
    files = {
        "app": f"->{store('app')}",
        f"{store('app')}/package.json": '{"type": "module", "exports": "./main.js"}',
        f"{store('app')}/main.js": "export { v } from './part.js'; export const at = import.meta.dirname",
        f"{store('app')}/part.js": "export { v } from 'dep'",
        ".pnpm/app@1/node_modules/dep": "->../../dep@1/node_modules/dep",
        f"{store('dep')}/index.js": "exports.v = [1]",
    }
    fill(packages, files)
    assert await js("import { v, at } from 'app'; const first = v; at") == f"/node_modules/{store('app')}"
    fill(packages, {f"{store('dep')}/index.js": "exports.v = [1]"})
    assert await js("import { v } from 'app'; v === first") is True
    fill(packages, {f"{store('dep')}/index.js": "exports.v = [2]"})
    assert await js("import { v } from 'app'; v") == [2]


async def test_reads_replay_where_there_is_no_mount(ws, js, data, start_daemon):
    (data / "large").write_bytes(random.Random(3).randbytes(3_000_000))
    fill(data, {"lib.js": "module.exports = 7"})
    kept = await js("""const fs = require('fs'), hash = require('crypto').createHash('sha256');
        for await (const piece of fs.createReadStream('/opt/sets/data/large')) hash.update(piece);
        const kept = [hash.digest('hex'), fs.readFileSync('/opt/sets/data/large').length,
            fs.readdirSync('/opt/sets/data'), require('/opt/sets/data/lib.js')]; kept""")
    shutil.rmtree(data)
    assert [verdict.error for verdict in await ws.verify()] == [None]
    exported = io.BytesIO()
    await ws.export_to(exported)
    elsewhere = start_daemon('[mounts]\n"/opt/sets/data" = "gone"')
    async with elsewhere.connect() as client:
        await client.workspace("moved").import_from(io.BytesIO(exported.getvalue()))
        result = await client.workspace("moved").repl("main").eval("[kept, fs.existsSync('/opt/sets/data')]")
    assert result.value == [kept, False]
    assert "a mount's folder is missing" in elsewhere.log


async def test_clients_read_a_mount_and_cannot_change_it(ws, data):
    large = random.Random(4).randbytes(9_000_000)
    (data / "large").write_bytes(large)
    assert await ws.fs.read_file("/opt/sets/data/large") == large
    assert (await ws.fs.stat("/opt/sets/data/link")).path == "/opt/sets/data/sub/two.txt"
    assert [entry.path for entry in await ws.fs.list("/opt/sets/data/sub")] == ["two.txt"]
    for change in (
        lambda: ws.fs.write_file("/opt/sets/data/one.txt", "x"),
        lambda: ws.fs.upload("/opt/sets/data/new/file", io.BytesIO(large), parents=True),
        lambda: ws.fs.remove("/opt/sets/data/sub", recursive=True),
    ):
        with pytest.raises(ComputerdError, match="EROFS"):
            await change()
    await ws.fs.upload("/opt/beside", io.BytesIO(large))
    assert [entry.path for entry in await ws.fs.list("/opt")] == ["beside", "sets"]


async def test_the_host_is_never_read_on_the_loop(tmp_path):
    def stat(db):
        mounts.run(Volume(db), {"/m": str(tmp_path)}, paths.lookup, "/m")
        return threading.current_thread()

    database = Database(tmp_path / "own.db", None, lambda _: None, 1 << 30)
    threads = {await database.run(stat, durable=False, size=0) for _ in range(20)}
    await database.close()
    assert threading.current_thread() not in threads


def test_pages_of_a_listing_merge_mounts_with_what_is_stored(tmp_path):
    fill(tmp_path, dict.fromkeys(["a/x", "a-b/x", "a/b/x", "a0", "z"], ""))
    db = format.blank()
    for path in "/m/hidden", "/m-n/kept", "/w/stored":
        tree.make_directories(Volume(db, free_bytes=1 << 20), path)
    folders, listed, more = {"/m": str(tmp_path), "/w/x/y": str(tmp_path / "a")}, [""], True

    def next_page(volume):
        return batches.list_page(volume, "/", listed[-1], 1, recursive=True)

    while more:
        page, more = mounts.run(Volume(db), folders, next_page)
        listed += [path for path, _ in page]
    walked = mounts.run(
        Volume(db), folders, lambda on: dict(tree.walk(on, "/", recursive=True, follow=False))
    )
    assert sorted(listed[1:]) == sorted(walked)
    assert {"m/a/b/x", "m-n/kept", "w/stored", "w/x/y/b/x"} <= set(walked)
    assert "m/hidden" not in walked


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"data": "shared"}, "absolute path"),
        ({"/": "shared"}, "absolute path"),
        ({"/a/../b": "shared"}, "absolute path"),
        ({"/a": "shared", "/a/b/": "shared"}, "overlaps"),
        ({"/a": "shared/file"}, "not a folder"),
        ({"/a": "../var"}, "the state folder"),
        ({"/a": "../var/state/workspaces"}, "the state folder"),
        ({"/a": "shared/link"}, "the socket"),
        ({"/a": "."}, "the configuration"),
    ],
)
def test_a_bad_mount_is_refused_by_name(tmp_path, table, problem):
    fill(tmp_path, {"etc/shared/file": "", "etc/shared/link": "->../../run", "run/other": ""})
    places = tmp_path / "etc/config.toml", tmp_path / "var/state", tmp_path / "run/sock"
    with pytest.raises(ConfigError, match=f'mounts."{[*table][-1]}": .*{problem}'):
        with_checked_mounts(Config(mounts=table), *places)
