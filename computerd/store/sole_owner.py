"""Ownership on one machine: the lock on the state folder owns every workspace in it."""

import asyncio
from collections.abc import Callable

from computerd.ownership import Daemon, Lease
from computerd.store import format
from computerd.store.folder import StateFolder


class SoleOwner:
    is_ready = True
    me = Daemon("", "")

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self.on_departure: list[Callable[[Daemon], None]] = []

    def daemons(self) -> list[Daemon]:
        return []

    def held(self, name: str) -> Lease:
        return Lease(name, self._folder.claim(name))

    def known_owner(self, name: str) -> None:
        return None

    def forget_owner(self, name: str) -> None:
        pass

    async def locate(self, name: str, *, settle_here: bool = False) -> Lease:
        return self.held(name)

    async def confirm(self, lease: Lease) -> None:
        pass

    async def sizes(self) -> dict[str, int]:
        return await asyncio.to_thread(self._folder.sizes)

    async def remove(self, lease: Lease) -> bool:
        def remove() -> None:
            format.remove(lease.path)
            format.sync(lease.path.parent)

        if existed := lease.path.exists():
            await asyncio.to_thread(remove)
        return existed
