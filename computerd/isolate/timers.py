"""The order of a session's pending timers, and when each is due.

The guest gives due times by the wall clock, since the log records that one. Someone may set that clock. So
the timers keep a steady one: the wall clock, less every step that it has been seen to take.
"""

import heapq
import time
from collections.abc import Iterable
from typing import NamedTuple

from computerd.protocol import records

MIN_STEP_MS = 20  # a smaller difference between the clocks is only drift, or rounding


class PendingTimer(NamedTuple):
    due: float  # milliseconds, on the steady clock
    order: int  # of setting
    timer: int


class Timers(records.Record):
    """A record, so that it goes whole into a heap's image."""

    pending: dict[int, PendingTimer] = {}
    count: int = 0  # of settings so far
    newest: int = 0  # the highest number that a timer has had
    position: int = 0  # of the latest cell
    has_seen_step: bool = False
    _newest_by_position: dict[int, int] = {}
    _heap: list[PendingTimer] = []  # may hold entries that were cleared
    _steps: float = 0.0
    _wall: float = 0.0  # the latest reading
    _monotonic: float | None = None  # at that reading, unless it came from the log or from an image

    def forget_machine(self) -> None:
        self._monotonic = None

    def set(self, timer: int, due: float, recorded_now: float | None) -> None:
        """In a replay, `recorded_now` is what the wall clock said at the time."""
        if recorded_now is None:
            self.now()
        else:
            self._notice_step(recorded_now, None)
        entry = self.pending[timer] = PendingTimer(due - self._steps, self.count, timer)
        self.count += 1
        if timer > self.newest:
            self.newest = self._newest_by_position[self.position] = timer
        heapq.heappush(self._heap, entry)
        if len(self._heap) > 2 * len(self.pending) + 64:
            self._heap = sorted(self.pending.values())

    def clear(self, timer: int) -> None:
        self.pending.pop(timer, None)

    def first(self) -> PendingTimer | None:
        heap = self._heap
        while heap and self.pending.get(heap[0].timer) != heap[0]:
            heapq.heappop(heap)
        return heap[0] if heap else None

    def due(self, before: int | None) -> int | None:
        """The first timer, if it is due and was set while `count` was below `before`."""
        first = self.first()
        is_due = first and (before is None or first.order < before) and first.due <= self.now()
        return first.timer if first and is_due else None

    def among(self, timers: Iterable[int], set_by: int) -> list[int]:
        """Those that are pending, and were first set no later than the cell at `set_by`."""
        newest = next((timer for at, timer in reversed(self._newest_by_position.items()) if at <= set_by), 0)
        return [timer for timer in dict.fromkeys(timers) if timer <= newest and timer in self.pending]

    def now(self) -> float:
        while True:
            monotonic, wall = _monotonic_ms(), time.time() * 1000
            if _monotonic_ms() - monotonic < MIN_STEP_MS / 4:  # else we were preempted in between
                self._notice_step(wall, monotonic)
                return wall - self._steps

    def _notice_step(self, wall: float, monotonic: float | None) -> None:
        """Without two monotonic readings to compare, only a step back can be told from time passing."""
        if monotonic is None or self._monotonic is None:
            step = min(wall - self._wall, 0)
        else:
            step = wall - self._wall - (monotonic - self._monotonic)
        if abs(step) >= MIN_STEP_MS:
            self._steps += step
            self.has_seen_step = True
        self._wall, self._monotonic = wall, monotonic


def _monotonic_ms() -> float:
    """It counts the time that the machine is suspended, as a replay afterwards would."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) * 1000
