"""A workspace's file as a whole: whether there is one, copying it out, and putting one in its place."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from computerd.blocking import on_thread
from computerd.errors import ComputerdError
from computerd.store import copies
from computerd.tasks import Tasks

if TYPE_CHECKING:
    from computerd.store.database import Database

T = TypeVar("T")


class WholeFile:
    def __init__(self, database: "Database") -> None:
        self._database = database
        self._tasks = Tasks()
        self.installing = asyncio.Lock()  # the file is not opened meanwhile
        self.is_installed = False

    async def exists(self) -> bool:
        return await self._to_the_end(self._on_thread(self._database.replication.exists))

    async def copy_out(self, copy: Path) -> None:
        database = self._database
        await database.run(lambda _: None)  # checks the file, and commits what is open
        await self._to_the_end(self._on_thread(lambda: copies.copy_out(database.path, copy)))
        if database.is_replicated:
            await database.run(lambda _: None)  # the copy may hold a commit that was still being shipped

    async def install(self, finished: Path) -> None:
        """Raises FileExistsError if the workspace exists."""
        await self._to_the_end(self._install(finished))

    async def require_room_for_bulk(self) -> None:
        await self._to_the_end(self._on_thread(self._database.replication.require_room_for_bulk))

    async def close(self) -> None:
        await self._tasks.wait()

    async def _install(self, finished: Path) -> None:
        database = self._database
        async with self.installing:
            try:
                await self._on_thread(lambda: database.replication.install(finished))
            except ComputerdError:
                database.end()  # the upload may still arrive, and only a new epoch makes it void
                database.replication.give_up()
                raise
            self.is_installed = True

    async def _on_thread(self, work: Callable[[], T]) -> T:
        await self._database.admitted()
        # A thread of its own, so that a silent bucket holds up nobody else.
        threads = ThreadPoolExecutor(1, "whole-file")
        try:
            return await on_thread(threads, work)
        finally:
            threads.shutdown(wait=False)

    async def _to_the_end(self, work: Coroutine[Any, Any, T]) -> T:
        """Let the work outlive its caller's cancellation. A thread cannot be stopped, so `close` waits."""
        return await asyncio.shield(self._tasks.spawn(work))
