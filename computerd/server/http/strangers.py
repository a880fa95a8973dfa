"""Connections that have shown no token yet: few, short-lived, and quiet in the log.

They have places of their own, so they displace nobody who has a token. When all are taken, the oldest makes
way. A newcomer with a token needs its place only for the moment of a handshake.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine
from typing import Any

from computerd.logs import log

HEAD_SECONDS = 10  # for TLS and the first request's head
GRACE_SECONDS = 1  # in which a connection need not make way
LOG_SECONDS = 60


class Strangers:
    def __init__(self, places: int) -> None:
        self._places = places
        self._arrived: dict[asyncio.Task[None], float] = {}  # oldest first

    def make_room(self) -> bool:
        """Whether there is room now."""
        if len(self._arrived) >= self._places:
            oldest, arrived = next(iter(self._arrived.items()))
            if time.monotonic() - arrived < GRACE_SECONDS:
                return False
            del self._arrived[oldest]
            oldest.cancel()
        return True

    def add(self, greeting: Coroutine[Any, Any, None]) -> None:
        """`greeting` lasts until its connection has shown a token, and closes it if cancelled."""
        task = asyncio.create_task(greeting)
        self._arrived[task] = time.monotonic()
        task.add_done_callback(lambda _: self._arrived.pop(task, None))

    def dismiss(self) -> None:
        for task in self._arrived:
            task.cancel()


class RefusalLog:
    """The first refusal is logged at once, and those that follow are counted into a line a minute."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._is_counting = False

    def note(self, reason: str) -> None:
        self._counts[reason] += 1
        if not self._is_counting:
            self._write()

    def _write(self) -> None:
        self._is_counting = bool(self._counts)
        if self._counts:
            log.warning("http requests refused", reasons=dict(self._counts))
            self._counts.clear()
            asyncio.get_running_loop().call_later(LOG_SECONDS, self._write)
