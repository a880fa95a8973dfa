"""The outside calls of one execution that can still be aborted. One alarm serves all their deadlines."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import NamedTuple


class Abortable(NamedTuple):
    target: str
    timeout_ms: int
    deadline: float


class Deadlines:
    def __init__(self) -> None:
        self.calls: dict[int, Abortable] = {}  # a call leaves as it settles
        self._alarm: asyncio.TimerHandle | None = None  # for no later than the earliest deadline
        self._alarm_at = math.inf

    def add(self, seq: int, target: str, timeout_ms: int, abort: Callable[[int, int], None]) -> None:
        """`abort` is the same for every call, and gets its number and timeout. Only the alarm holds it."""
        deadline = time.monotonic() + timeout_ms / 1000
        self.calls[seq] = Abortable(target, timeout_ms, deadline)
        self._wake_by(deadline, abort)

    def _wake_by(self, deadline: float, abort: Callable[[int, int], None]) -> None:
        if deadline < self._alarm_at:
            self.stop()
            seconds = deadline - time.monotonic()
            self._alarm = asyncio.get_running_loop().call_later(seconds, self._abort_overdue, abort)
            self._alarm_at = deadline

    def _abort_overdue(self, abort: Callable[[int, int], None]) -> None:
        self.stop()
        for seq, (_, timeout_ms, deadline) in list(self.calls.items()):
            if deadline > time.monotonic():
                self._wake_by(deadline, abort)
            else:
                abort(seq, timeout_ms)

    def stop(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm, self._alarm_at = None, math.inf
