"""Tells the client of slow work, so that one which resets its deadline on progress goes on waiting."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable

from computerd.tasks import Tasks

HEARTBEAT_SECONDS = 1.0
KEEP_ALIVE_SECONDS = 5


class Progress:
    """For one request. A single cell may take minutes, so the last report is repeated until another comes."""

    def __init__(self, report: Callable[[float, float | None, str], Awaitable[None]]) -> None:
        self._report = report
        self._tasks = Tasks()
        self._news = asyncio.Event()
        self._cells: tuple[int, int] | None = None

    def __call__(self, done: int, total: int) -> None:
        if self._cells is None:
            self._tasks.spawn(self._keep_reporting())
        self._cells = done, total
        self._news.set()

    def keep_alive(self, message: str) -> None:
        """For work that cannot tell how far it is: the seconds are reported."""

        async def count() -> None:
            for seconds in itertools.count(KEEP_ALIVE_SECONDS, KEEP_ALIVE_SECONDS):
                await asyncio.sleep(KEEP_ALIVE_SECONDS)
                await self._report(seconds, None, message)

        self._tasks.spawn(count())

    def close(self) -> None:
        self._tasks.cancel()

    async def _keep_reporting(self) -> None:
        reported = -1.0
        while self._cells:
            self._news.clear()
            done, total = self._cells
            # The protocol wants each number above the last, so a repeat creeps towards the next cell.
            reported = done if done > reported else reported + (int(reported) + 1 - reported) / 100
            await self._report(reported, total, f"Replaying the session: {done:,} of {total:,} cells")
            try:
                async with asyncio.timeout(HEARTBEAT_SECONDS if done < total else None):
                    await self._news.wait()
            except TimeoutError:
                continue
