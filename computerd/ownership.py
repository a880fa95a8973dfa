"""Which daemon may serve a workspace. One machine owns them all; in a cluster, PostgreSQL decides."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from computerd.errors import ComputerdError


class NotHere(ComputerdError):
    """This daemon does not own the workspace, or no longer does."""

    def __init__(self, name: str) -> None:
        super().__init__("busy", f"the workspace {name!r} is moving to another daemon")


@dataclass(slots=True)
class Daemon:
    id: str
    advertise: str
    workspaces: int = 0  # that it owns
    is_stopping: bool = False


@dataclass(slots=True, weakref_slot=True, eq=False)
class Lease:
    """The right to serve a workspace. A deletion gives it another id and path."""

    name: str
    path: Path  # of the workspace's file
    id: str = ""
    epoch: int = 0
    is_held: bool = True
    is_leaving: bool = False  # it takes no more cells, and is handed over once it has finished its own
    cannot_open: bool = False  # this daemon's disk or its way to the bucket failed, so another should try
    users: int = 0
    copies: set["asyncio.Future[Any]"] = field(default_factory=set)  # the uploads and downloads under way
    _unused: asyncio.Event | None = None
    on_lost: Callable[["Lease"], None] = lambda _: None

    def lose(self) -> None:
        """Another daemon has the workspace, or a commit failed. Nothing local can be trusted any more."""
        if self.is_held:
            self.is_held = False
            self.on_lost(self)

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Within this block, the lease is not released for being idle."""
        self.users += 1
        try:
            yield
        finally:
            self.users -= 1
            if self._unused and not self.users:
                self._unused.set()

    async def unused(self) -> None:
        if self.users:
            self._unused = asyncio.Event()
            await self._unused.wait()


class Ownership(Protocol):
    on_departure: list[Callable[[Daemon], None]]  # another daemon has stopped, or its lease has run out

    @property
    def me(self) -> Daemon: ...

    @property
    def is_ready(self) -> bool:
        """Whether this daemon can take workspaces now."""

    def daemons(self) -> list[Daemon]:
        """The cluster's daemons, as of the last heartbeat. One machine has none."""

    def held(self, name: str) -> Lease | None:
        """The lease, if the workspace is here. It does no I/O."""

    def known_owner(self, name: str) -> Daemon | None:
        """The other daemon at which the workspace was last found. It does no I/O."""

    def forget_owner(self, name: str) -> None:
        """The workspace was not at its `known_owner`."""

    async def locate(self, name: str, *, settle_here: bool = False) -> Lease | Daemon:
        """The lease if this daemon owns the workspace, or else its owner.

        For a free workspace it chooses a daemon, which then claims it by calling this with `settle_here`.
        """

    async def confirm(self, lease: Lease) -> None:
        """Raises NotHere unless nobody had taken the workspace over when this was called."""

    async def sizes(self) -> dict[str, int]:
        """Every workspace, with its bytes."""

    async def remove(self, lease: Lease) -> bool:
        """Delete a closed workspace for good. Returns whether it existed."""
