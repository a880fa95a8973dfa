"""What a command does to files is what the workspace has afterwards, and the other way round."""

import asyncio
import contextlib
import os
import random
import stat
import subprocess
import tempfile

import pytest

from computerd import ComputerdError
from computerd.calls.container import refresh
from computerd.calls.container.checkout import Checkout
from computerd.calls.container.scan import scan
from tests.container.helpers import GRANTED, IMPORT, needs, out, processes_of, started, until
from tests.daemons import Daemon

NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/f", "e", "é 'x"]
STEPS = [
    *(
        "echo {n} > {a}",
        "echo {n} >> {a}",
        "seq {n}0000 > {a}",
        ": > {a}",
        "truncate -s 70000 {a}",
        "touch {a}",
    ),
    *("mkdir -p {a}", "rm -rf {a}", "rm {a}", "mv -T {a} {b}", "cp -a {a} c; mv -T c {b}", "ln -sT x{n} {a}"),
    *("test -f {a} && chmod 7{n}{n} {a}", "chmod 7{n}5 {a}", "sed -i s/1/2/ {a}"),
    "test -f {a} && ln -T {a} link && echo {n} >> link; rm -f link",
]
LISTING = "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f -exec md5sum {} + | sort"


def on_disk(root):
    return {
        str(path.relative_to(root)): os.readlink(path)
        if path.is_symlink()
        else (stat.S_IMODE(path.stat().st_mode), None if path.is_dir() else path.read_bytes())
        for path in root.rglob("*")
    }


async def stored(ws):
    return {
        each.path: each.target
        or (each.mode, await ws.fs.read_file(each.path) if each.kind == "file" else None)
        for each in await ws.fs.list(recursive=True)
    }


async def change_as_a_client(ws, root, draw):
    """The same change to both, unless it fails."""
    a, b = draw.choices(NAMES, k=2)
    data = draw.randbytes(draw.choice([2, 70_000]))
    ours, theirs = draw.choice(
        [
            (lambda: ws.fs.write_file(a, data, parents=False), lambda: (root / a).write_bytes(data)),
            (lambda: ws.fs.rename(a, b), lambda: (root / a).rename(root / b)),
            (lambda: ws.fs.remove(a, recursive=True), lambda: subprocess.run(["rm", "-r", root / a])),
            (lambda: ws.fs.mkdir(a), lambda: (root / a).mkdir()),
        ]
    )
    try:
        await ours()
    except ComputerdError:
        return
    theirs()


@pytest.mark.parametrize("seed", range(int(os.environ.get("CONTAINER_SEEDS", 2))))
async def test_random_work_leaves_what_it_leaves_on_a_plain_disk(ws, tmp_path, seed):
    def bash(script):
        options = {"cwd": tmp_path, "capture_output": True, "text": True, "env": {"LANG": "C.UTF-8"}}
        return subprocess.run(["bash", "-c", script], **options).stdout

    draw, mask = random.Random(seed), os.umask(0o022)
    try:
        for _ in range(20):
            names = [{"a": f'"{draw.choice(NAMES)}"', "b": f'"{draw.choice(NAMES)}"'} for _ in range(3)]
            steps = [draw.choice(STEPS).format(n=draw.randrange(1, 8), **each) for each in names]
            script = "\n".join([LISTING, *steps[: draw.randint(1, 3)]])
            assert (await ws.sh(script)).stdout == bash(script), script
            assert await stored(ws) == on_disk(tmp_path), script
            for _ in range(draw.randrange(3)):
                await change_as_a_client(ws, tmp_path, draw)
    finally:
        os.umask(mask)


async def test_each_kind_of_change_is_listed(ws):
    await out(ws, "mkdir d empty; echo 1 > d/a; echo 2 > b; echo 3 > c; echo 4 > same")
    result = await ws.sh("mv d e; rm b; rmdir empty; chmod +x c; ln -s c l; echo 5 > new; : >> same")
    assert [each.preview.replace("/workspace/", "") for each in result.calls[1:]] == [
        *('fs.unlink("b")', 'fs.rmdir("d")', 'fs.rmdir("empty")', 'fs.chmod("c", 493)', 'fs.mkdir("e")'),
        *('fs.symlink("c", "l")', 'fs.writeFile("new", "<2 bytes>")', 'fs.rename("d/a", "e/a")'),
    ]
    [_, entry] = await ws.history()
    assert await ws.calls(entry) == result.calls


async def test_a_cells_descriptor_follows_a_file_that_a_command_moves(js):
    await js(IMPORT + "const fs = require('fs'); await exec('mkdir d; echo a > d/f; echo b > g')")
    await js("const fd = fs.openSync('d/f', 'r'); await exec('mv d e'); await exec('mv e/f g')")
    assert await js("[fs.readFileSync(fd, 'utf8'), fs.readFileSync('g', 'utf8')]") == ["a\n"] * 2


async def test_a_hard_link_becomes_a_copy_and_a_write_through_one_is_kept(ws):
    await out(ws, "mkdir x y; echo 1 > x/a; mkfifo pipe")
    await out(ws, "ln x/a y/b; echo 2 >> y/b")
    await out(ws, "echo 3 >> y/b")
    await out(ws, "mkdir /tmp/d; ln x/a /tmp/d/c; echo 4 >> /tmp/d/c; rm -r /tmp/d")
    assert [await ws.fs.read_file(each) for each in ("x/a", "y/b")] == [b"1\n2\n4\n", b"1\n2\n3\n"]
    assert await out(ws, "ls") == "x\ny\n"


@needs("python3")
async def test_a_write_through_mmap_is_kept_where_it_changes_no_time(monkeypatch, request):
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    request.addfinalizer((daemon := Daemon(GRANTED)).remove)
    write = "import mmap; f = open('a/f', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] += 1"
    async with daemon.start().connect() as client:
        ws = client.workspace("w")
        await ws.fs.write_file("a/f", "1", parents=True)
        await out(ws, "sleep 0.02")
        await out(ws, f'python3 -Sc "{write}"; mv a b')
        assert await ws.fs.read_file("b/f") == b"2"


async def test_times_and_paths_outside_the_working_folder_are_kept(ws, js):
    await js(
        "const fs = require('fs'); fs.mkdirSync('/data'); fs.writeFileSync('/data/a', '');"
        "fs.utimesSync('/data/a', 5, 5)"
    )
    assert await out(ws, "stat -c %Y /data/a; touch -d @7 /tmp/t; echo 1 > ~/rc; echo 2 > /run/gone") == "5\n"
    assert await js("[fs.statSync('/tmp/t').mtimeMs, fs.readFileSync('/home/agent/rc', 'utf8')]") == [
        7000,
        "1\n",
    ]
    assert await out(ws, "cd /; rm -r /bin; ls /run") == ""
    assert await out(ws, "pwd") == "/workspace\n"


async def test_the_standard_folders_stay_where_they_are(ws):
    await ws.fs.write_file("a", "1")
    result = await ws.sh("for d in /workspace /home/agent /home /tmp; do mv $d /moved; done; rmdir /tmp")
    assert result.stderr.count("Device or resource busy") == 5 and len(result.calls) == 1
    [_, moved] = (await ws.sh("mv a /tmp")).calls
    assert moved.preview == 'fs.rename("/workspace/a", "/tmp/a")'


async def test_later_commands_are_seen_in_folders_that_were_made_or_moved(tight):
    await out(tight, "mkdir -p a/b/c")
    await out(tight, "echo 1 > a/b/c/f; mv a x; mkdir -p a/b; echo 2 > x/b/c/g; mkdir -m 0 a/b/shut")
    assert await out(tight, "stat -c %a a/b/shut; rmdir a/b/shut") == "0\n"
    await out(tight, "echo 3 > a/b/h; echo 4 >> x/b/c/f")
    assert await stored(tight) == {
        **dict.fromkeys(["a", "a/b", "x", "x/b", "x/b/c"], (0o755, None)),
        **{"a/b/h": (0o644, b"3\n"), "x/b/c/f": (0o644, b"1\n4\n"), "x/b/c/g": (0o644, b"2\n")},
    }


async def test_a_clients_writes_meanwhile_are_not_lost(daemon, ws):
    await out(ws, "mkdir d gone; echo old | tee d/a theirs moved mode")
    task = await started(ws, "echo begun; sleep 60; rm -r d; mv moved m; chmod +x mode; echo mine > gone/f")
    [sleeping] = await until(lambda: processes_of(daemon, "sleep"))
    for path in "d/new", "theirs", "other", "moved", "mode":
        await ws.fs.write_file(path, "client\n")
    await ws.fs.remove("gone", recursive=True)
    sleeping.kill()
    await task
    expected = "d/new:client gone/f:mine m:old mode:client moved:client other:client theirs:client"
    assert (await out(ws, "grep -r . | sort")).split() == expected.split()


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("mv a $'\\xff'", "EILSEQ"),
        ("rm a; ln -s $'\\xff' l", "EILSEQ"),
        ("rm a; for i in {1..20}; do d=$(printf %0250d 0); mkdir $d; cd $d; done", "ENAMETOOLONG"),
        ("rm a; truncate -s 1G sparse", "ENOSPC"),
    ],
)
async def test_changes_that_cannot_all_be_stored_are_all_dropped(tight, command, code):
    await tight.fs.write_file("a", "kept")
    with pytest.raises(ComputerdError, match=r"(?s)none of its changes.*was 3.*\nsaid") as refusal:
        await tight.sh(f"echo said; {command}; exit 3")
    assert refusal.value.code == code
    assert await out(tight, "ls; cat a") == "a\nkept"


async def test_a_full_workspace_refuses_the_commit_and_can_be_cleaned(ws):
    await ws.grant(limits={"max_workspace_bytes": 4 << 20})
    await out(ws, "head -c 2M /dev/urandom > a")
    with pytest.raises(ComputerdError, match="max_workspace_bytes"):
        await ws.sh("touch first; head -c 3M /dev/urandom > b")
    assert await out(ws, "ls; rm a") == "a\n"
    await out(ws, "head -c 3M /dev/urandom > b")


async def test_files_and_folders_that_shut_out_their_owner_keep_their_modes(tight):
    await out(tight, "mkdir -p d/e; echo secret > d/e/f; chmod 0 d/e/f d/e; chmod 500 d")
    assert await tight.fs.read_file("d/e/f") == b"secret\n"
    await tight.fs.write_file("d/e/g", "new")
    assert (
        await out(tight, "stat -c %a d d/e; chmod 700 d/e; stat -c %a d/e/f; cat d/e/g") == "500\n0\n0\nnew"
    )
    await tight.fs.remove("d", recursive=True)
    assert await out(tight, "ls") == ""


@needs("git")
async def test_git_moves_a_folder_and_sees_only_real_changes(ws):
    await ws.fs.write_file("src/a.js", "1\n", parents=True)
    await out(ws, "git init -q && git add . && git commit -qm first")
    await ws.fs.write_file("src/a.js", "2\n")
    assert await out(ws, "git mv src lib && git status -s") == "RM src/a.js -> lib/a.js\n"


async def test_a_checkout_follows_its_workspace_through_closing_and_shrinking(start_daemon):
    daemon = start_daemon(GRANTED + "[isolates]\nidle_seconds = 0.05")
    async with daemon.connect() as client:
        ws = client.workspace("w")
        await out(ws, "echo 1 > a; echo 1 > b; head -c 8M /dev/urandom > large")
        inode = await out(ws, "rm large; stat -c %i b")
        while (await client.status()).open_workspaces:
            await asyncio.sleep(0.02)
        await ws.fs.write_file("a", "2\n")
        assert await out(ws, "cat a; stat -c %i b") == "2\n" + inode


async def test_a_new_file_with_a_hard_link_is_listed_once(ws):
    result = await ws.sh("echo 1 > a; ln a b")
    assert [each.arguments[0] for each in result.calls[1:]] == ["/workspace/a", "/workspace/b"]


async def test_a_tree_may_be_deeper_than_pythons_stack(ws):
    await out(ws, "mkdir -p $(printf 'd/%.0s' {1..1100})")
    assert (await ws.fs.stat("d/" * 1100)).kind == "directory"
    await out(ws, "rm -r d")
    assert await ws.fs.list() == []


async def test_paths_that_are_too_long_together_are_dropped(ws):
    deep = "for i in {1..16}; do d=$(printf %0250d 0); mkdir $d; cd $d; done"
    with pytest.raises(ComputerdError, match="none of its changes") as refusal:
        await ws.sh(f"{deep}; seq 17000 | xargs touch")
    assert refusal.value.code == "E2BIG"


def test_a_plain_write_is_found_without_a_look_at_every_file(tmp_path, monkeypatch):
    checkout = Checkout(tmp_path, (os.getuid(), os.getgid()), {})
    checkout.entries["/"] = {}
    listings, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda directory: listings.append(directory) or listdir(directory))

    def changed_by(command):
        """The paths, and whether any directory was listed."""
        refresh.make_ready(checkout)
        checkout.begin_command()
        subprocess.run(command, shell=True, cwd=tmp_path, check=True)
        listings.clear()
        return [change.path for change in scan(checkout)], bool(listings)

    with contextlib.closing(checkout.disk_watch):
        assert changed_by("mkdir d") == (["/d"], True)
        assert changed_by("echo 1 > d/f") == (["/d/f"], False)
        assert changed_by("echo 22 > d/f; echo 3 > g") == (["/d/f", "/g"], False)
        assert changed_by("rm g") == (["/g"], False)
        assert refresh.is_ready(checkout)
