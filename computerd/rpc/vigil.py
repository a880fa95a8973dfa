"""Keeps the daemon's loop from sleeping while a message is about to come. Waking takes a fifth of an eval."""

import asyncio
import os
import time

QUICK_SECONDS = 0.0004
HAS_SPARE_PROCESSOR = len(os.sched_getaffinity(0)) > 1


class Vigil:
    """For one kind of message. It is kept only if the last of that kind came quickly."""

    __slots__ = ("_came_quickly", "_is_kept", "_until")

    def __init__(self) -> None:
        self._until = 0.0
        self._came_quickly = self._is_kept = False

    def begin(self) -> None:
        self._until = time.monotonic() + QUICK_SECONDS
        if self._came_quickly and not self._is_kept and HAS_SPARE_PROCESSOR:
            self._is_kept = True
            loop = asyncio.get_running_loop()
            loop.call_soon(self._keep, loop)

    def end(self) -> None:
        self._came_quickly, self._until = time.monotonic() < self._until, 0

    def _keep(self, loop: asyncio.AbstractEventLoop) -> None:
        self._is_kept = time.monotonic() < self._until
        if self._is_kept:
            os.sched_yield()  # the sender may be waiting for this very processor
            loop.call_soon(self._keep, loop)
