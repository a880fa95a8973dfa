"""Runs Sucrase, and the files of `js/` around it, in an engine of its own.

A session's heap will not do: a cell may have patched its prototypes, and a replay from bytecode strips
nothing. This heap is only a cache. It is made on first use, and no image holds it.
"""

import json
from pathlib import Path
from typing import Any

from computerd.isolate.conversion import Handle
from computerd.isolate.engine import Engine, reraise
from computerd.isolate.region import Region

DISTANCE = 1 << 30  # below the session's heap, which grows upwards
MAX_KEPT_BYTES = 16 << 20
_LINK = """(bodies) => {
  const loaded = {};
  return function require(name) {
    if (!loaded[name]) bodies[name](require, (loaded[name] = { exports: {} }));
    return loaded[name].exports;
  }("strip");
}"""


class Stripper:
    def __init__(self, sucrase: str, session_heap_address: int) -> None:
        """The zygote makes it, while it can still read files and make callbacks."""
        files = {path.stem: path.read_text("utf-8") for path in (Path(__file__).parent / "js").glob("*.js")}
        files["sucrase"] = sucrase
        bodies = "".join(
            f'{name}(require, module) {{"use strict"; {text}\n}},' for name, text in files.items()
        )
        self._script = f"({_LINK})({{{bodies}}})"
        self._region = Region(session_heap_address - DISTANCE)
        self._engine = Engine(self._region, reraise)
        self._strip: Handle | None = None

    def run(self, source: str, *, keep_unused_imports: bool) -> dict[str, Any]:
        """What js/strip.js answers."""
        engine = self._engine
        if self._strip is None:
            engine.start()
            self._strip = engine.evaluate(self._script, "typescript")
        engine.measure_stack_from_here()
        answer: dict[str, Any] = json.loads(engine.call(self._strip, source, keep_unused_imports))
        if self._region.size > MAX_KEPT_BYTES:
            self._strip = None
            engine.stop()
        return answer
