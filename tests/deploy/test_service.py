"""The daemon as systemd would run it: activated by its socket, filtered as the unit says, and watched."""

import asyncio
import ctypes
import ctypes.util
import shlex
import signal
import socket
import subprocess
import sys

import pytest

import computerd
from tests.daemons import COMMAND
from tests.deploy.units import SERVICE, permitted_calls, settings, tool
from tests.sandbox.restricted import restricted


def numbers_of(calls):
    libseccomp = ctypes.CDLL(ctypes.util.find_library("seccomp"))  # systemd depends on it
    numbers = (libseccomp.seccomp_syscall_resolve_name(call.encode()) for call in calls)
    return [str(number) for number in numbers if number >= 0]


async def expect(manager, state):
    while state.encode() not in (await asyncio.get_running_loop().sock_recv(manager, 4096)).split():
        pass


@pytest.fixture
def manager(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notified:
        notified.bind(str(tmp_path / "notify"))
        notified.setblocking(False)
        yield notified


@pytest.fixture
def service(tmp_path, manager):
    """Listens on tmp_path/socket, and becomes the daemon at the first connection."""
    (tmp_path / "config.toml").touch()
    places = {
        "/usr/local/bin/computerd": COMMAND,
        "/var/lib/computerd": tmp_path / "state",
        "/etc/computerd/config.toml": tmp_path / "config.toml",
    }
    command = [places.get(word, word) for word in shlex.split(settings(SERVICE, "ExecStart")[0])]
    environment = {
        "HOME": tmp_path,
        "NOTIFY_SOCKET": manager.getsockname(),
        "WATCHDOG_USEC": 150_000,
        "ALLOWED_CALLS": " ".join(numbers_of(permitted_calls())),
    }
    activator = [tool("systemd-socket-activate"), "--listen", tmp_path / "socket"]
    activator += [f"--setenv={name}={value}" for name, value in environment.items()]
    with subprocess.Popen(
        activator + restricted(["not_root", "unit_filter"], *command), stderr=subprocess.PIPE, env={}
    ) as process:
        assert b"Listening on" in process.stderr.readline()
        yield process
        process.kill()


async def test_activation_readiness_watchdog_and_drain(service, manager, tmp_path):
    async with asyncio.timeout(60), computerd.connect(tmp_path / "socket") as client:
        await expect(manager, "READY=1")
        status = await client.status()
        assert status.pid == service.pid
        assert set(status.sandbox.values()) == {True}, status.sandbox_problems
        for _ in range(3):
            await expect(manager, "WATCHDOG=1")

        workspace = client.workspace("w")
        repl = workspace.repl("main")
        assert (await repl.eval("let n = 6; new URL('http://a/b').pathname")).value == "/b"
        assert (await repl.eval("n++; for (;;);", timeout_ms=20)).error.kind == "timeout"

        async def stop_the_service():
            service.send_signal(signal.SIGTERM)
            await expect(manager, "STOPPING=1")
            await expect(manager, "WATCHDOG=1")  # A long drain must not trip the watchdog.
            return 7

        await workspace.provide("ws:test", {"stop": stop_the_service})
        drained = await repl.eval("import { stop } from 'ws:test'; n * await stop()")
        assert (drained.error, drained.value) == (None, 42)
        assert await asyncio.to_thread(service.wait) == 0
    assert (tmp_path / "socket").is_socket()  # It is systemd's, and starts the next daemon.


def test_memory_deny_write_execute_is_off_because_cffi_callbacks_need_it():
    """If this fails, they no longer do: turn it on in the unit."""
    program = (
        "import ctypes, sys, cffi\n"
        "if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0): sys.exit(77)\n"  # PR_SET_MDWE
        "cffi.FFI().callback('int()', int)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("needs Linux 6.3")
    assert "write+execute" in done.stderr
    assert settings(SERVICE, "MemoryDenyWriteExecute") == []
