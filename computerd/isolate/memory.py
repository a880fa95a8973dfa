"""The heap's limit. The engine is never refused memory, since code could catch that: the isolate ends."""

from collections.abc import Callable
from typing import NoReturn

from computerd.isolate.engine import Engine

CEILING = 1.5  # times the limit, while a cell runs
REPLAY_CEILING = 3  # garbage is collected at other moments, and a cell that fitted must still fit
GARBAGE = 0.25  # times the limit: the heap is collected before it has grown by more


class MemoryLimit:
    def __init__(self, engine: Engine, max_heap_bytes: int, exceeded: Callable[[], NoReturn]) -> None:
        self._engine = engine
        self.limit = max_heap_bytes
        self._exceeded = exceeded
        self._is_over = False
        self.replaying = False

    def before_growth(self, size: int) -> None:
        """The allocator calls this before it hands out `size` more bytes.

        The engine cannot collect garbage here, but only when it next makes an object. Garbage may be what
        fills the heap, so until that collection the heap may pass its ceiling, by as much as the limit.
        """
        engine, used = self._engine, self._engine.used_bytes()
        ceiling = self.limit * (REPLAY_CEILING if self.replaying else CEILING)
        has_collected = self._is_over and engine.next_collection() > 0
        self._is_over = used + size > ceiling
        if self._is_over and (
            has_collected or size > ceiling / CEILING or used + size > ceiling + self.limit
        ):
            self._exceeded()
        latest = 0 if self._is_over else used + int(self.limit * GARBAGE)
        if engine.next_collection() > latest:
            engine.collect_at(latest)

    def after_cell(self) -> None:
        if self._engine.used_bytes() > self.limit and self._engine.live_bytes() > self.limit:
            self._exceeded()
        self._is_over = False
