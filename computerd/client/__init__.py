"""The asynchronous Python client."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from computerd import rpc
from computerd.client import address as addresses
from computerd.client.address import AddressLike
from computerd.client.link import Link, require_text
from computerd.client.results import Status, WorkspaceInfo
from computerd.client.tokens import DaemonTokens
from computerd.client.workspace import Workspace

if TYPE_CHECKING:
    from ssl import SSLContext


class _Unnamed(str):
    __slots__ = ()


# Stands for "no name given". Unlike a plain "default", it yields to the workspace of a token.
DEFAULT_WORKSPACE: str = _Unnamed("default")


class Client(DaemonTokens):
    """Use it only on the event loop that connected it."""

    def __init__(self, link: Link, own_workspace: str | None = None) -> None:
        self._link = link
        self.own_workspace = own_workspace  # with a workspace's token, the only one that it opens

    @property
    def closed(self) -> bool:
        return self._link.closed

    def workspace(self, name: str = DEFAULT_WORKSPACE) -> Workspace:
        """A workspace, created on first use. With no name it is the token's own, or else "default"."""
        if name is DEFAULT_WORKSPACE:
            name = self.own_workspace or "default"
        return Workspace(
            self._link, (("workspace", "workspace", require_text(name, "workspace name")),), name
        )

    async def workspaces(self) -> list[WorkspaceInfo]:
        return [WorkspaceInfo(**each) for each in (await self._link.call((), "workspaces"))["workspaces"]]

    async def status(self) -> Status:
        return Status.read((await self._link.call((), "status"))["status"])

    async def round_trip(self) -> None:
        """Returns once the daemon has read all that was sent before, such as a cancellation."""
        await self._link.round_trip()

    async def reload(self) -> None:
        """Make the daemon read its configuration again. If that raises, the old one stays in force."""
        await self._link.call((), "reload")

    async def stop(self) -> None:
        """Ask the daemon to finish what it has accepted, and exit."""
        await self._link.call((), "stop")


@contextlib.asynccontextmanager
async def connect(
    socket_path: AddressLike = None, *, token: str | None = None, ssl: "SSLContext | None" = None
) -> AsyncIterator[Client]:
    """Connect to a running daemon: this user's, the one at a socket, or with `token` the one at a URL.

    Raises Disconnected if none answers, and ComputerdError if it refuses the token. `ssl` replaces the
    system's idea of which certificates to trust.
    """
    address = addresses.parse(socket_path, token, ssl)
    async with rpc.running():
        wire, own_workspace = await addresses.open_wire(address)
        link = Link(wire)
        try:
            yield Client(link, own_workspace)
        finally:
            await link.close()
