"""Keeps one workspace's large values from holding up the event loop that all workspaces share.

The rule is that work which grows with a user's data does not hold the loop. It runs on a thread, where the
interpreter interrupts it whenever the loop has something to do. pycapnp's objects may not leave the loop's
thread, so a message's lists are copied there, a slice at a time. Nobody is counted, charged or throttled.
"""

import asyncio
import functools
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
LARGE_BYTES = 32 << 10  # less takes a few milliseconds at worst, and usually less than waking a thread
SLICE_SECONDS = 0.0004
SWITCH_SECONDS = 0.0002  # how long a thread may keep the interpreter from the loop


def start() -> None:
    sys.setswitchinterval(SWITCH_SECONDS)


@functools.cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(8, "computerd-large")


async def run(size: int, work: Callable[..., T], *args: Any) -> T:
    """Do `work` on about `size` bytes. If they are few, it is done without a pause.

    Give it a plain function and plain data. The thread may be the last to hold them, and freeing one of
    pycapnp's objects there would abort the process.
    """
    if size < LARGE_BYTES:
        return work(*args)
    return await asyncio.get_running_loop().run_in_executor(_threads(), work, *args)


class Slices:
    """For work that must stay on the loop's thread: `if slices.used_up(): await slices.next()`."""

    def __init__(self) -> None:
        self._until = time.monotonic() + SLICE_SECONDS

    def used_up(self) -> bool:
        return time.monotonic() > self._until

    async def next(self) -> None:
        await asyncio.sleep(0)
        self._until = time.monotonic() + SLICE_SECONDS


class InOrder:
    """Keeps small work from overtaking large work. While nothing is `waiting`, it need not be entered."""

    def __init__(self) -> None:
        self.waiting = 0
        self._front = asyncio.Lock()

    async def __aenter__(self) -> None:
        self.waiting += 1
        try:
            await self._front.acquire()
        except BaseException:
            self.waiting -= 1
            raise

    async def __aexit__(self, *_: object) -> None:
        self.waiting -= 1
        self._front.release()
