"""`computerd fs`."""

import json
import os
import random
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pexpect
import pytest
from click.testing import CliRunner

from computerd.cli import main
from computerd.client.files import NewEntry
from tests.daemons import COMMAND

MIB = 1 << 20


@pytest.fixture
def where(daemon, ws):
    return ["--socket", daemon.socket, "-w", ws.name]


@pytest.fixture
def fs(where, tmp_path, monkeypatch):
    """Runs in this process, which is quick, and on a thread, since the command starts a loop of its own."""

    def run(*arguments, status=0, **options):
        command = ["fs", *arguments, *where]
        done = thread.submit(CliRunner().invoke, main, command, catch_exceptions=False, **options).result()
        assert done.exit_code == status, done.stderr
        return done.stderr_bytes if status else done.stdout_bytes

    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o22)
    with ThreadPoolExecutor(1) as thread:
        yield run
    os.umask(umask)


def snapshot(root):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return stat.S_IMODE(path.stat().st_mode), path.read_bytes() if path.is_file() else None

    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}


def test_a_tree_goes_in_and_comes_out_the_same(fs, tmp_path):
    rng, tree = random.Random(0), tmp_path / "tree"
    for index in range(600):
        path = tree / f"d{index % 9}" / f"é {index}"
        path.parent.mkdir(0o755, parents=True, exist_ok=True)
        path.write_bytes(rng.randbytes(MIB + 1 if index == 300 else rng.choice([0, 10, 9000])))
        path.chmod(rng.choice([0o644, 0o755, 0o400]))
    (tree / "empty").mkdir(0o700)
    (tree / "link").symlink_to("d1")
    fs("put", "tree")
    fs("put", "-r", "tree/.", "tree")
    fs("get", "/workspace/tree", "new/copy")
    assert snapshot(tmp_path / "new/copy") == snapshot(tree)
    assert {entry["path"] for entry in json.loads(fs("ls", "-r", "--json", "tree"))} == set(snapshot(tree))
    assert b"-r" in fs("rm", "tree", status=1)
    fs("rm", "-rf", "tree", "nope")
    assert fs("ls") == b""


def test_one_file_and_pipes(fs, where, tmp_path):
    data = random.Random(0).randbytes(3 * MIB)
    fs("put", "-", "in/a.bin", input=data)
    assert subprocess.check_output([COMMAND, "fs", "cat", "in/a.bin", *where]) == data
    fs("get", "in/a.bin")
    assert b"ENOENT" in fs("get", "nope", "a.bin", status=1)
    assert snapshot(tmp_path) == {"a.bin": (0o644, data)}
    with subprocess.Popen([COMMAND, "fs", "cat", "in/a.bin", *where], stdout=-1, stderr=-1) as reader:
        reader.stdout.close()
        assert reader.stderr.read() == b""


async def test_what_cannot_be_copied_is_named_and_the_rest_goes_in(fs, ws, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name in ("fine", os.fsdecode(b"\xff")):
        (tmp_path / name).touch()
    complaint = fs("put", ".", status=1)
    assert b"pipe: not a file" in complaint and b"not UTF-8" in complaint
    assert [entry.path for entry in await ws.fs.list()] == ["fine"]


async def test_get_writes_nothing_through_links_and_no_setuid(fs, ws, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("kept")
    before = snapshot(outside)
    links = {"t/dir": outside, "t/file": outside / "kept"}
    await ws.fs.write_many(
        [NewEntry(at, "symlink", target=str(to)) for at, to in links.items()], parents=True
    )
    fs("get", "t")

    await ws.fs.remove("t", recursive=True)
    await ws.fs.write_file("t/file", b"new", parents=True, mode=0o6755)
    fs("get", "t")
    assert snapshot(tmp_path / "t")["file"] == (0o755, b"new")
    await ws.fs.write_file("t/dir/kept", b"new", parents=True)
    assert b"symbolic link" in fs("get", "t", status=1)
    assert snapshot(outside) == before


async def test_names_and_contents_cannot_drive_a_terminal(fs, ws, where):
    name = "a\x1b[2J\n\x9bb"
    await ws.fs.write_file(name, "\x1b]0;title\x07text")
    await ws.fs.symlink(name, "link")
    listing = fs("ls", "-l").decode()
    shown = pexpect.run(" ".join([COMMAND, "fs", "cat", "link", *where]), encoding="utf-8")
    assert len(listing.splitlines()) == 2 and "text" in shown
    assert not set(listing + shown) & set("\x1b\x9b\x07")


def test_a_long_copy_shows_progress_on_a_terminal(where, tmp_path):
    os.mkfifo(tmp_path / "slow")
    child = pexpect.spawn(COMMAND, ["fs", "put", str(tmp_path / "slow"), *where])
    with open(tmp_path / "slow", "wb") as slow:
        while child.expect([r"copied [\d.]+ MB", pexpect.TIMEOUT], timeout=0.1):
            slow.write(bytes(MIB))
    child.expect(pexpect.EOF)
    child.close()
    assert child.exitstatus == 0
