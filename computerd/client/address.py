"""Where a daemon is, and opening a wire to it."""

import asyncio
import errno
import os
import re
import socket
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from computerd import paths
from computerd.errors import Disconnected
from computerd.rpc.wire import SocketWire, Wire

if TYPE_CHECKING:
    from ssl import SSLContext

_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)


class Endpoint(ABC):
    """A daemon that is reached otherwise than by its socket."""

    @abstractmethod
    async def open(self) -> tuple[Wire, str | None]:
        """The wire, and the workspace that it is confined to, if any."""


Address: TypeAlias = Path | Endpoint | None  # None for this user's daemon
AddressLike: TypeAlias = str | os.PathLike[str] | Endpoint | None


def is_url(text: object) -> bool:
    return isinstance(text, str) and bool(_URL.match(text))


def parse(given: AddressLike, token: str | None = None, ssl: "SSLContext | None" = None) -> Address:
    """Raises ValueError."""
    if is_url(given):
        from computerd.client.remote import Remote  # a socket's client need not load its libraries

        return Remote(str(given), token, ssl)
    if token is not None or ssl is not None:
        raise ValueError("a token needs a URL, such as http://127.0.0.1:8750: a socket would not restrict it")
    return given if given is None or isinstance(given, Endpoint) else Path(given)


async def open_wire(address: Address) -> tuple[Wire, str | None]:
    if isinstance(address, Endpoint):
        return await address.open()
    return SocketWire(await _open_socket([address] if address else paths.sockets())), None


async def _open_socket(candidates: list[Path]) -> socket.socket:
    reason = None
    for path in candidates:
        sock = socket.socket(socket.AF_UNIX)
        sock.setblocking(False)
        try:
            with paths.socket_address(path) as address:
                while (error := sock.connect_ex(address)) == errno.EAGAIN:  # its backlog is full
                    await asyncio.sleep(0.01)
            if not error:
                return sock
            reason = reason or os.strerror(error)
        except OSError as problem:
            reason = reason or problem.strerror
        sock.close()
    raise Disconnected(f"no daemon answers at {candidates[0]}: {reason}")
