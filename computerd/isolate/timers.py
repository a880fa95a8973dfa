"""The order of a session's pending timers. Due times come from the recorded clock."""

import heapq
import itertools

Entry = tuple[float, int, int, int]  # due time in milliseconds, order of setting, timer, cause


class Timers:
    def __init__(self) -> None:
        self.pending: dict[int, Entry] = {}
        self._heap: list[Entry] = []  # may hold entries that were cleared
        self._order = itertools.count()
        self.cause = 0  # in a live cell, the earlier cell's timer that led to the code that now runs

    def set(self, timer: int, due: float) -> None:
        entry = self.pending[timer] = due, next(self._order), timer, self.cause
        heapq.heappush(self._heap, entry)
        if len(self._heap) > 2 * len(self.pending) + 64:
            self._heap = sorted(self.pending.values())

    def clear(self, timer: int) -> None:
        self.pending.pop(timer, None)

    def first(self) -> Entry | None:
        heap = self._heap
        while heap and self.pending.get(heap[0][2]) is not heap[0]:
            heapq.heappop(heap)
        return heap[0] if heap else None

    def were_set_since(self, mark: int) -> bool:
        return any(entry[1] > mark for entry in self.pending.values())

    def mark(self) -> int:
        """Timers set from now on have a higher order than this."""
        return next(self._order)
