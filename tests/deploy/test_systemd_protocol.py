"""The variables and datagrams by which systemd and a service speak."""

import os
import socket
import subprocess
import sys

import pytest

from computerd.server import systemd

TAKE_SOCKET = """
import os, sys
from computerd.server import systemd
from computerd.errors import ComputerdError
os.dup2(int(sys.argv[1]), 3)
os.environ.setdefault("LISTEN_PID", str(os.getpid()))
try:
    taken = systemd.inherited_socket()
    print(taken and (taken.getsockname(), taken.get_inheritable()), systemd.inherited_socket())
except ComputerdError as error:
    print(error.message)
"""


def take(passed, **variables):
    command = [sys.executable, "-c", TAKE_SOCKET, str(passed.fileno())]
    environment = {**os.environ, "LISTEN_FDS": "1", **variables}
    return subprocess.check_output(command, pass_fds=[passed.fileno()], env=environment, text=True).strip()


def test_an_inherited_socket_is_taken_once_and_only_by_its_addressee(tmp_path):
    path = str(tmp_path / "s")
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        assert take(listener) == f"({path!r}, False) None"
        assert take(listener, LISTEN_PID="1") == "None None"
        assert "passed 2 sockets" in take(listener, LISTEN_FDS="2")


def test_only_a_listening_unix_socket_is_accepted():
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as not_listening:
        assert "needs a listening Unix stream socket" in take(tcp)
        assert "needs a listening Unix stream socket" in take(not_listening)


@pytest.mark.parametrize("prefix", ["", "@"])
def test_notify_reaches_the_manager_and_never_waits_for_it(prefix, tmp_path, monkeypatch):
    address = f"{prefix}{tmp_path}/n"
    monkeypatch.setenv("NOTIFY_SOCKET", address)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        systemd.notify("LOST=1")
        manager.bind(address.replace("@", "\0", len(prefix)))
        systemd.notify("READY=1")
        for _ in range(2000):  # More than the manager's queue holds.
            systemd.notify("WATCHDOG=1")
        assert [manager.recv(100), manager.recv(100)] == [b"READY=1", b"WATCHDOG=1"]


@pytest.mark.parametrize(
    ("microseconds", "pid", "seconds"),
    [
        ("30000000", None, 30),
        ("500000", "own", 0.5),
        ("500000", "1", None),
        ("0", None, None),
        ("x", None, None),
    ],
)
def test_watchdog_seconds(microseconds, pid, seconds, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", microseconds)
    monkeypatch.delenv("WATCHDOG_PID", raising=False)
    if pid is not None:
        monkeypatch.setenv("WATCHDOG_PID", pid.replace("own", str(os.getpid())))
    assert systemd.watchdog_seconds() == seconds
