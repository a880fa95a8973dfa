"""The heap's limit, which a cell cannot get past by catching the error.

The engine refuses an allocation with an ordinary exception, and sometimes with a bare null. But every
collection leaves a mark: the next one is set for 1.5 times what survived. So the engine's own limit
is 1.5 times ours. A goal beyond that proves that our limit was passed, and is never reached or reset.
A builtin that fills the heap with strings alone starts no collection; the process's peak size shows it.
"""

import resource
from typing import NoReturn

from computerd.isolate.engine import Engine
from computerd.isolate.output import Output
from computerd.protocol import records

GROWTH = 1.5
REPLAY_ALLOWANCE = 2  # garbage is collected at other moments, and a cell that fitted must still fit


class MemoryLimit:
    def __init__(self, engine: Engine, max_heap_bytes: int, output: Output) -> None:
        self._engine = engine
        self._max_heap_bytes = max_heap_bytes
        self._output = output
        self._earlier_peak = 0
        self.set_replaying(False)

    def set_replaying(self, replaying: bool) -> None:
        self._limit = self._max_heap_bytes * (REPLAY_ALLOWANCE if replaying else 1)
        self._engine.limit_memory(int(self._limit * GROWTH))
        self._engine.collect_at(min(self._engine.next_collection(), self._limit))

    def before_cell(self) -> None:
        self._earlier_peak = _peak_bytes()

    def check(self) -> None:
        if self._engine.next_collection() > self._limit * GROWTH:
            self.exceeded()

    def on_null_thrown(self) -> None:
        if _peak_bytes() > max(self._limit * GROWTH, self._earlier_peak + self._limit / 4):
            self.exceeded()

    def after_cell(self) -> None:
        if self._engine.next_collection() > self._limit:
            self.check()
            self._engine.collect_at(self._limit)
            self._engine.new_object(None)  # collects if the heap is over the limit now
            self.check()

    def exceeded(self) -> NoReturn:
        message = f"The cell ran out of memory: max_heap_bytes is {self._max_heap_bytes}."
        self._output.abort(records.CellError("limit", message, code="max_heap_bytes"))


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
