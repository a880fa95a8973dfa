"""The bytecode of each runtime's JavaScript files, compiled when it is first needed.

The compiler has a heap of its own, so a session's heap is the same whether or not a file had to be compiled
for it. What the zygote has compiled, every later isolate shares.
"""

from computerd.errors import GuestError
from computerd.isolate import runtimes, typescript
from computerd.isolate.conversion import Thrown
from computerd.isolate.engine import Engine, reraise
from computerd.isolate.region import Region

DISTANCE = 2 << 30  # below the session's heap, and below that of typescript/stripper.py
BOOT = "core/boot"
_GLOBALS = "Object.getOwnPropertyNames(globalThis).filter((name) => !/^(undefined|eval)$/.test(name)).join()"


class Libraries:
    def __init__(self, session_heap_address: int) -> None:
        self._bundles = runtimes.bundles()
        del self._bundles[typescript.BUNDLE]
        working = runtimes.working_sources()
        self.digests = runtimes.digests(working)
        self.newest = max(self.digests)
        self._texts = {self.newest: self._by_name(working)}
        self._bytecode: dict[tuple[str, str], bytes] = {}  # by name and text, since runtimes share most files
        self._region = Region(session_heap_address - DISTANCE)
        self._engine = Engine(self._region, reraise)
        self._engine.start()
        self._globals = self._engine.evaluate(_GLOBALS, "")

    def _by_name(self, sources: runtimes.Sources) -> dict[str, str]:
        files = sources | self._bundles
        return {path.removesuffix(".js").removeprefix("lib/"): text for path, text in files.items()}

    def _texts_of(self, version: int) -> dict[str, str]:
        if version not in self._texts:
            self._texts[version] = self._by_name(runtimes.released_sources(version))
        return self._texts[version]

    def bytecode(self, version: int, name: str) -> bytes:
        text = self._texts_of(version).get(name)
        if text is None:
            raise GuestError(f"the runtime has no library '{name}'")
        if (name, text) not in self._bytecode:
            self._bytecode[name, text] = self._compile(name, text)
        return self._bytecode[name, text]

    def uncompiled(self, version: int) -> list[str]:
        return [name for name, text in self._texts_of(version).items() if (name, text) not in self._bytecode]

    def _compile(self, name: str, text: str) -> bytes:
        """js/core/boot.js says why a library is given the standard globals as parameters."""
        engine = self._engine
        if not self._region.size:
            engine.start()
        engine.measure_stack_from_here()
        body = f'function (require, module, exports, host, engine) {{"use strict"; {text}\n}}'
        try:
            if name == BOOT:
                return engine.compile(f"(function () {{{text}\n}})()", "computerd:boot")
            return engine.compile(f"(({{{self._globals}}}) => {body})", f"computerd:{name}")
        except Thrown as error:
            raise SyntaxError(engine.call(engine.evaluate("(e) => e + e.stack", ""), error.value)) from None

    def rest(self) -> None:
        """Give the compiler's memory back."""
        if self._region.size:
            self._engine.stop()
