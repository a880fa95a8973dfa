"""A command sees nothing of the host, and takes no more than it may. Every target here is a decoy."""

import contextlib
import os
import platform
import shutil
import socket
import subprocess

import pytest

from computerd import ComputerdError
from computerd.calls.container import syscalls
from tests.container.helpers import GRANTED, needs, out, processes_of, started, until
from tests.deploy.test_service import numbers_of
from tests.deploy.units import CONTAINER, permitted_calls
from tests.sandbox.restricted import restricted


async def test_the_hosts_files_variables_and_processes_are_out_of_sight(daemon, client, ws, tmp_path):
    decoy = tmp_path / "decoy"
    decoy.write_text("secret")
    await out(client.workspace("neighbour"), "echo secret > /tmp/theirs")
    for path in decoy, daemon.config_file, daemon.socket, daemon.state_dir, "/tmp/theirs":
        assert (await ws.sh(f"test -e {path}")).exit_code == 1
    assert "DECOY_SECRET" not in await out(ws, "cat /proc/*/environ 2>/dev/null; env")
    assert await out(ws, "echo /proc/[0-9]*; cd /proc/self/fd; echo *") == "/proc/1 /proc/2\n0 1 2 3\n"
    assert await out(ws, "test -w /usr || test -w /etc || test -w /dev || ls -A /home/agent") == ""
    status = await out(ws, "grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status")
    assert status.split()[1::2] == ["0" * 16, "1", "2"]


async def test_it_is_never_the_hosts_root(daemon, ws):
    task = await started(ws, "echo begun; sleep 60")
    [sleep] = await until(lambda: processes_of(daemon, "sleep"))
    for process in sleep, sleep.parent(), *processes_of(daemon, "bwrap"):
        assert 0 not in (*process.uids(), *process.gids())
    task.cancel()


async def test_a_link_that_a_command_leaves_is_never_followed(ws, tmp_path):
    (tmp_path / "decoy").write_text("secret")
    await out(ws, "mkdir d; echo 1 > d/decoy; echo 1 > f")
    await out(
        ws, f"rm -r d f /tmp; ln -s {tmp_path} d; ln -s {tmp_path}/decoy f; ln -s {tmp_path} /tmp; seq 300000"
    )
    assert [(each.kind, each.target) for each in await ws.fs.list()] == [
        ("symlink", str(tmp_path)),
        ("symlink", f"{tmp_path}/decoy"),
    ]
    for path in "d", "f":
        await ws.fs.remove(path)
    await ws.fs.write_file("d/decoy", "2", parents=True)
    await ws.fs.write_file("f", "3")
    assert await out(ws, "cat d/decoy f") == "23"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"decoy": "secret"}


@needs("python3", "unshare")
async def test_the_hosts_sockets_and_new_namespaces_are_out_of_reach(ws):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(f"\0decoy-{os.getpid()}")
        abstract.listen()
        program = f"""import socket
print(socket.socket().connect_ex({tcp.getsockname()}), [name for _, name in socket.if_nameindex()][:1])
print(socket.socket(socket.AF_UNIX).connect_ex({abstract.getsockname()!r}))
socket.socket(socket.AF_VSOCK)"""
        result = await ws.sh("python3 -", stdin=program)
    assert result.stdout == "111 ['lo']\n111\n" and "Address family not supported" in result.stderr
    assert "Operation not permitted" in (await ws.sh("unshare --user true")).stderr


@needs("python3", "unshare")
@pytest.mark.parametrize("restrictions", [[], ["not_root"]])
async def test_a_mounts_sockets_and_pipes_lead_nowhere(start_daemon, tmp_path, restrictions):
    """`split` has a mount point below it, which an overlay cannot span."""
    folders = [tmp_path / each for each in ("plain", "split", "split/sub", "split/in ner/deep")]
    with contextlib.ExitStack() as stack:
        readers = []
        for folder in folders:
            folder.mkdir(parents=True)
            (folder / "file").write_text("text ")
            (folder / "private").touch(0)
            (folder / "link").symlink_to("file")
            os.mkfifo(folder / "pipe")
            readers.append(
                stack.enter_context(open(os.open(folder / "pipe", os.O_RDWR | os.O_NONBLOCK), "rb"))
            )
            os.write(readers[-1].fileno(), b"the host's")
            decoy = stack.enter_context(socket.socket(socket.AF_UNIX))
            decoy.bind(f"/proc/self/fd/{(held := os.open(folder, os.O_PATH))}/socket")
            os.close(held)
            decoy.listen()
            for name in "pipe", "socket":
                (folder / name).chmod(0o666)
        own_mounts = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid())]
        bind = ["sh", "-c", 'mount --bind "$0" "$0" && exec "$@"', tmp_path / "split/in ner"]
        mounts = f'[mounts]\n"/m/plain" = "{folders[0]}"\n"/m/split" = "{folders[1]}"'
        daemon = start_daemon(GRANTED + mounts, prefix=[*own_mounts, *bind, *restricted(restrictions)])
        program = """import os, socket, sys
for folder in "plain", "split", "split/sub", "split/in ner/deep":
    os.chdir(f"/m/{folder}")
    print(open("link").read(), socket.socket(socket.AF_UNIX).connect_ex("socket") > 0, end=" ")
    assert os.path.exists("private") and not os.access("private", os.R_OK)
    if os.path.exists("pipe"):
        os.write(pipe := os.open("pipe", os.O_RDWR), b"mine")
        assert os.read(pipe, 99) == b"mine"
own = socket.socket(socket.AF_UNIX); own.bind("/tmp/own"); own.listen()
socket.socket(socket.AF_UNIX).connect("/tmp/own")"""
        async with daemon.connect() as client:
            ws = client.workspace("w")
            assert (await out(ws, "python3 -", stdin=program)).split() == ["text", "True"] * 4
            assert str(folders[0]) not in await out(ws, "cat /proc/self/mountinfo")
            assert (await ws.sh("tee /m/split/{file,new} /m/plain/file")).stderr.count("Read-only") == 3
        assert [each.read() for each in readers] == [b"the host's"] * 4


def test_the_filter_has_the_true_numbers():
    column = ("x86_64", "aarch64").index(platform.machine())
    for call, numbers in syscalls._NUMBERS.items():
        assert numbers_of([call]) in ([str(numbers[column])], [])


async def test_memory_is_bounded_across_processes_and_scratch_files(tight):
    hog = "head -c 40M /dev/zero | tail -c 40M | sleep 20"
    result = await tight.sh(f"head -c 40M /dev/zero > /dev/shm/a; ({hog}) & ({hog}) & wait")
    assert result.exit_code == 137 and "max_memory_bytes" in result.stderr
    assert "No space" in (await tight.sh("head -c 60M /dev/zero > /run/a")).stderr


@needs("python3")
async def test_processes_are_bounded(ws):
    program = """import os, time
for n in range(100):
    try: os.fork() or time.sleep(20)
    except BlockingIOError: print(n); break"""
    assert 45 <= int(await out(ws, "exec python3 -", stdin=program)) <= 50


@pytest.mark.parametrize("opening", ["exec > f", "exec > f; rm f"])
async def test_disk_is_bounded_while_it_runs(tight, opening):
    with pytest.raises(ComputerdError, match="max_write_bytes"):
        await tight.sh(f"{opening}; for i in {{1..400}}; do head -c 5M /dev/zero; sleep 0.01; done")
    assert await out(tight, "ls") == ""


async def test_empty_files_count_as_disk(tight):
    with pytest.raises(ComputerdError, match="max_write_bytes"):
        await tight.sh("for i in {1..99}; do touch $i-{1..1000}; sleep 0.01; done")


async def test_output_is_bounded(tight):
    result = await tight.sh("yes")
    assert result.exit_code == 137 and "max_output_bytes" in result.stderr


async def test_a_root_folder_replaces_the_hosts_programs_and_mounts_are_read_only(reconfigure, ws, tmp_path):
    root, data = tmp_path / "root", tmp_path / "data"
    libraries = subprocess.run(["ldd", "/bin/bash"], capture_output=True, text=True).stdout.split()
    for file in "/bin/bash", *(word for word in libraries if word.startswith("/")):
        (root / file[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / file[1:])
    data.mkdir()
    (data / "a").write_text("mounted")
    mounts = f'[mounts]\n"/workspace/in/data" = "{data}"\n"/missing" = "{tmp_path}/missing"\n'
    await reconfigure(f'root = "{root}"\n{mounts}')
    result = await ws.sh("echo /bin/* $(<in/data/a); echo > in/data/b; echo > in/c")
    data.rename(tmp_path / "missing")
    assert await out(ws, "echo $(</missing/a) in/data/*") == "mounted in/data/*\n"
    assert result.stdout == "/bin/bash mounted\n" and "Read-only" in result.stderr
    assert [each.arguments[0] for each in result.calls[1:]] == ["/workspace/in/c"]


def test_a_container_that_could_not_work_is_refused_at_start(start_daemon, tmp_path):
    with pytest.raises(RuntimeError, match="lies in the container's own /usr"):
        start_daemon(f'{GRANTED}[mounts]\n"/usr/local/x" = "{tmp_path}"')


async def test_it_runs_under_the_units_filter_only_with_the_drop_in(start_daemon):
    async def run(*drop_ins):
        allowed = {"ALLOWED_CALLS": " ".join(numbers_of(permitted_calls(*drop_ins)))}
        daemon = start_daemon(GRANTED, env=allowed, prefix=restricted(["not_root", "unit_filter"]))
        async with daemon.connect() as client:
            return await out(client.workspace("w"), "echo 1 > a; cp -a a b; tar c b | tar x; nice cat b")

    assert await run(CONTAINER) == "1\n"
    with pytest.raises(ComputerdError, match=r"user namespaces.*container\.conf"):
        await run()


async def test_a_mount_whose_folder_is_replaced_is_empty_and_still_read_only(reconfigure, ws, tmp_path):
    above, elsewhere = tmp_path / "above", tmp_path / "elsewhere"
    for folder in above, elsewhere:
        (folder / "data").mkdir(parents=True)
    (elsewhere / "data/decoy").write_text("not mounted")
    await reconfigure(f'[mounts]\n"/data" = "{above}/data"')

    async def is_empty_and_read_only():
        result = await ws.sh("ls /data; echo > /data/new")
        return result.stdout == "" and "Read-only" in result.stderr

    shutil.rmtree(above)
    assert await is_empty_and_read_only()
    above.symlink_to(elsewhere)
    assert await is_empty_and_read_only()
    above.unlink()
    above.mkdir()
    (above / "data").write_text("a file")
    assert await is_empty_and_read_only()


@needs("perl")
async def test_memory_is_watched_while_a_large_tree_is_measured(start_daemon, tmp_path):
    slow = "import os, time; walk = os.fwalk; os.fwalk = lambda *a, **k: time.sleep(2) or walk(*a, **k)"
    (tmp_path / "sitecustomize.py").write_text(slow)
    limits = f"[container]\nmax_memory_bytes = {20 << 20}\nmax_write_bytes = {1 << 20}"
    hog = "perl -e '$a = q(x) x $ARGV[0]; sleep 1; print q(survived)' 50000000"
    async with start_daemon(GRANTED + limits, env={"PYTHONPATH": str(tmp_path)}).connect() as client:
        with pytest.raises(ComputerdError, match="max_write_bytes") as refusal:
            await client.workspace("w").sh(f"head -c 30M /dev/zero > large; sleep 0.2; {hog}")
    assert "survived" not in refusal.value.message
