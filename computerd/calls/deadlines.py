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
        self._calls: dict[int, Abortable] = {}
        self._alarm: asyncio.TimerHandle | None = None  # for no later than the earliest deadline
        self._alarm_at = math.inf

    def add(self, seq: int, target: str, timeout_ms: int, abort: Callable[[int, int], None]) -> None:
        """`abort` gets an overdue call's number and timeout. Storing it here would make a reference cycle."""
        deadline = time.monotonic() + timeout_ms / 1000
        self._calls[seq] = Abortable(target, timeout_ms, deadline)
        self._wake_by(deadline, abort)

    def end(self, seq: int) -> Abortable | None:
        """None if the call has ended already. So a call is settled once, by its answer or by an abort."""
        return self._calls.pop(seq, None)

    def running(self) -> list[int]:
        return list(self._calls)

    def _wake_by(self, deadline: float, abort: Callable[[int, int], None]) -> None:
        if deadline < self._alarm_at:
            self.stop()
            seconds = deadline - time.monotonic()
            self._alarm = asyncio.get_running_loop().call_later(seconds, self._abort_overdue, abort)
            self._alarm_at = deadline

    def _abort_overdue(self, abort: Callable[[int, int], None]) -> None:
        self.stop()
        for seq, (_, timeout_ms, deadline) in list(self._calls.items()):
            if deadline > time.monotonic():
                self._wake_by(deadline, abort)
            else:
                abort(seq, timeout_ms)

    def stop(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm, self._alarm_at = None, math.inf
