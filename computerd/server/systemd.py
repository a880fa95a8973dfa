"""systemd's side of a service: socket activation, readiness and the watchdog. Inert without systemd."""

import asyncio
import os
import socket
from contextlib import suppress

from computerd.errors import ComputerdError

FIRST_INHERITED_DESCRIPTOR = 3


def inherited_socket() -> socket.socket | None:
    """The listening socket that systemd passed, if any. It can be taken once, and its file is systemd's."""
    pid, count, _ = (os.environ.pop(name, None) for name in ("LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"))
    if pid != str(os.getpid()) or count in (None, "0"):
        return None
    if count != "1":
        raise ComputerdError("invalid", f"socket activation passed {count} sockets; computerd takes one")
    try:
        listener = socket.socket(fileno=FIRST_INHERITED_DESCRIPTOR)
    except OSError as error:
        raise ComputerdError("invalid", f"socket activation passed no socket: {error.strerror}") from None
    is_listening = listener.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
    # Over TCP there are no peer credentials to check.
    if listener.family != socket.AF_UNIX or listener.type != socket.SOCK_STREAM or not is_listening:
        listener.close()
        raise ComputerdError(
            "invalid", "socket activation needs a listening Unix stream socket: ListenStream=PATH, Accept=no"
        )
    listener.set_inheritable(False)
    listener.setblocking(False)
    return listener


def notify(state: str) -> None:
    """Send a state such as "READY=1" to the service manager, if there is one. Never blocks or raises."""
    address = os.environ.get("NOTIFY_SOCKET", "")
    if not address.startswith(("/", "@")):
        return
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.sendto(
            state.encode(errors="replace"),
            socket.MSG_DONTWAIT,
            "\0" + address[1:] if address.startswith("@") else address,
        )


def watchdog_seconds() -> float | None:
    """The watchdog's deadline, if it watches this process. Send "WATCHDOG=1" at least twice as often."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    if os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()) or not microseconds.isdecimal():
        return None
    return int(microseconds) / 1e6 or None


async def feed_watchdog() -> None:
    if seconds := watchdog_seconds():
        while True:
            notify("WATCHDOG=1")
            await asyncio.sleep(seconds / 3)
