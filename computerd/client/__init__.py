"""The asynchronous Python client."""

import asyncio
import contextlib
import errno
import os
import socket
from collections.abc import AsyncIterator
from pathlib import Path

from computerd import paths, rpc
from computerd.client.link import Link, require_text
from computerd.client.results import Status, WorkspaceInfo
from computerd.client.tokens import DaemonTokens
from computerd.client.workspace import Workspace
from computerd.errors import Disconnected


class Client(DaemonTokens):
    """Use it only on the event loop that connected it."""

    def __init__(self, link: Link) -> None:
        self._link = link

    @property
    def closed(self) -> bool:
        return self._link.closed

    def workspace(self, name: str = "default") -> Workspace:
        """A workspace, created on first use."""
        return Workspace(
            self._link, (("workspace", "workspace", require_text(name, "workspace name")),), name
        )

    async def workspaces(self) -> list[WorkspaceInfo]:
        return [WorkspaceInfo(**each) for each in (await self._link.call((), "workspaces"))["workspaces"]]

    async def status(self) -> Status:
        return Status.read((await self._link.call((), "status"))["status"])

    async def stop(self) -> None:
        """Ask the daemon to finish what it has accepted, and exit."""
        await self._link.call((), "stop")


@contextlib.asynccontextmanager
async def connect(socket_path: str | os.PathLike[str] | None = None) -> AsyncIterator[Client]:
    """Connect to a running daemon, by default this user's. Raises Disconnected if none answers."""
    async with rpc.running():
        link = Link(await _open([Path(socket_path)] if socket_path is not None else paths.sockets()))
        try:
            yield Client(link)
        finally:
            await link.close()


async def _open(candidates: list[Path]) -> socket.socket:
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
