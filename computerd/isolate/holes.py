"""The free spans of a region, kept so that the smallest with enough room is found at once."""

import bisect

Span = tuple[int, int]  # size, start


class Holes:
    """A large heap may have a million holes, but they are of a few thousand sizes at most."""

    def __init__(self, starts: dict[int, list[int]]) -> None:
        self.starts = starts  # by size
        self._sizes = sorted(starts)

    def add(self, size: int, start: int) -> None:
        if size in self.starts:
            self.starts[size].append(start)
        else:
            self.starts[size] = [start]
            bisect.insort(self._sizes, size)

    def take(self, least: int) -> Span | None:
        index = bisect.bisect_left(self._sizes, least)
        if index == len(self._sizes):
            return None
        size = self._sizes[index]
        start = self.starts[size].pop()
        if not self.starts[size]:
            del self.starts[size], self._sizes[index]
        return size, start

    def at_least(self, least: int) -> list[Span]:
        sizes = self._sizes[bisect.bisect_left(self._sizes, least) :]
        return [(size, start) for size in sizes for start in self.starts[size]]
