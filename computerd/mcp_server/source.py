"""Where a server's workspace comes from."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from computerd.client.reconnect import Reconnecting
from computerd.client.workspace import Workspace

T = TypeVar("T")


class Source(Protocol):
    @property
    def connected(self) -> bool:
        """Whether `call` can go ahead without connecting first."""

    async def call(self, work: Callable[[Workspace], Awaitable[T]], *, repeatable: bool) -> T:
        """Await `work`. If it is `repeatable`, it may be run again after a lost connection."""


@dataclass(frozen=True, slots=True)
class Held:
    """A workspace whose connection lasts as long as the server."""

    workspace: Workspace
    connected: bool = True

    async def call(self, work: Callable[[Workspace], Awaitable[T]], *, repeatable: bool) -> T:
        return await work(self.workspace)


@dataclass(frozen=True, slots=True)
class Named:
    """A workspace of a daemon that may restart."""

    connection: Reconnecting
    name: str

    @property
    def connected(self) -> bool:
        return self.connection.connected

    async def call(self, work: Callable[[Workspace], Awaitable[T]], *, repeatable: bool) -> T:
        return await self.connection.call(
            lambda client: work(client.workspace(self.name)), repeatable=repeatable
        )
