"""The JavaScript runtime of one isolate, and the Python functions that its core calls."""

import importlib
import traceback
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

from computerd.errors import GuestError
from computerd.isolate import engine as quickjs
from computerd.isolate import values as prepared
from computerd.isolate.engine import Engine, Handle, Thrown, undefined
from computerd.isolate.memory import MemoryLimit
from computerd.isolate.natives import modules
from computerd.isolate.natives.text import decodeUtf8
from computerd.isolate.output import Output
from computerd.isolate.recorder import refusal
from computerd.isolate.tape import CLOCK, Tape
from computerd.isolate.timers import Timers
from computerd.protocol import control, records, values

JS = Path(__file__).parent / "js"
FIRST_COLLECTION_BYTES = 4 << 20  # a collection writes to every object, which unshares its page


class Guest:
    tape: Tape

    def __init__(self, output: Output, boot: records.Boot) -> None:
        self.output = output
        self.timers = Timers()
        self.cancelled_timers: list[int] = []  # that no committed cell has been told of
        self.rejections: dict[int, Handle] = {}  # promises with no handler yet
        self.display_bytes = 0
        self.settings = boot.settings
        self._natives: dict[str, Callable[..., Any]] = {}
        self._hoisting: tuple[Handle, Handle] | None = None
        self.replaying = False

        modules.prepare("", "")  # nearly every session imports something, so the zygote pays for these
        decodeUtf8(b"")

        self.engine = engine = Engine(self.on_fault)
        self.memory = MemoryLimit(engine, boot.max_heap_bytes, output)
        self._libraries = self._compile_libraries()
        start = engine.evaluate(
            f"(function () {{{(JS / 'core/boot.js').read_text()}\n}})()", "computerd:boot"
        )
        entries = engine.call(start, self._functions())
        names = engine.call(engine.evaluate("Object.keys", ""), entries)
        self.js = js = SimpleNamespace(**{name: engine.get(entries, name.encode()) for name in names})
        engine.name_class(js.exampleProxy, "Proxy")  # the engine calls it "Object"
        engine.make_error = self.make_error
        engine.track_rejections(self._on_rejection)
        engine.load_modules_with(js.resolveModule, js.moduleSource, js.fillMeta)
        engine.call(js.setLimits, boot.settings.max_payload_bytes, boot.settings.max_log_bytes)
        engine.collect_at(engine.live_bytes() + FIRST_COLLECTION_BYTES)

    def _compile_libraries(self) -> dict[str, bytes]:
        """Every isolate shares this bytecode with the zygote, and loads only what it uses."""
        listing = "Object.getOwnPropertyNames(globalThis).filter((name) => name !== 'undefined').join()"
        intrinsics = self.engine.evaluate(listing, "").replace("eval,", "")
        head = f'(({{{intrinsics}}}) => function (require, module, exports, host, engine) {{"use strict"; '
        compiled = {}
        for path in JS.rglob("*.js"):
            name = path.relative_to(JS).with_suffix("").as_posix().removeprefix("lib/")
            try:
                compiled[name] = self.engine.compile(f"{head}{path.read_text()}\n}})", f"computerd:{name}")
            except Thrown as error:
                problem = self.engine.call(self.engine.evaluate("(e) => e + e.stack", ""), error.value)
                raise SyntaxError(problem) from None
        return compiled

    def _functions(self) -> dict[str, Handle]:
        engine = self.engine
        copying: dict[str, Callable[..., object]] = {
            "library": self._library,
            "native": self._native,
            "call": self._call,
            "callSync": self._call_sync,
            "cancel": lambda seq: self.tape.cancel(seq),
            "startRun": self._start_run,
            "runValue": lambda kind: self.tape.runs[kind].value,
            "seed": lambda kind: self.tape.open_run(kind, None).value,
            "randomBytes": lambda size: self.tape.random_bytes(size),
            "setTimer": self._set_timer,
            "clearTimer": self.timers.clear,
            "log": self._log,
            "display": self._display,
            "outOfMemory": self.memory.exceeded,
            "nullThrown": self.memory.on_null_thrown,
            "restoreScopes": self.restore_scopes,
            "evalScript": lambda source, name: engine.evaluate(source, name, keep=True),
            "evalModule": lambda source, name: engine.evaluate(source, name, quickjs.MODULE, keep=True),
        }
        borrowing: dict[str, Callable[..., object]] = {
            "classOf": engine.class_of,
            "promiseState": engine.promise_state,
            "promiseResult": engine.promise_result,
            "proxyParts": engine.proxy_parts,
            "iteratorParts": engine.iterator_parts,
        }
        return (
            {name: engine.function(body) for name, body in copying.items()}
            | {name: engine.function(body, handles=True) for name, body in borrowing.items()}
            | {"lexicalScope": engine.lexical_scope}
        )

    def prepare(self, tape: Tape, settings: records.Settings, *, replaying: bool) -> None:
        self.tape = tape
        if replaying != self.replaying:
            self.replaying = replaying
            self.engine.call(self.js.setReplaying, replaying)
            self.memory.set_replaying(replaying)
        if settings != self.settings:
            self.settings = settings
            self.engine.call(self.js.setLimits, settings.max_payload_bytes, settings.max_log_bytes)

    def divert_scopes(self) -> None:
        """Catch the next script's declarations. See js/core/scope.js."""
        self._hoisting = self.engine.new_object(self.js.hoistingPrototype), self.engine.new_object(None)
        self.engine.use_scopes(*self._hoisting)

    def restore_scopes(self) -> Handle | None:
        self.engine.use_scopes(self.engine.global_object, self.engine.lexical_scope)
        hoisting, self._hoisting = self._hoisting, None
        return hoisting[1] if hoisting else None

    def make_error(self, error: GuestError) -> Handle:
        made: Handle = self.engine.call(self.js.makeError, error.message, error.name, error.code, error.path)
        return made

    def _library(self, name: str) -> Handle:
        if name not in self._libraries:
            raise GuestError(f"the runtime has no library '{name}'")
        return self.engine.run(self._libraries[name])

    def _native(self, name: str, *args: Any) -> Any:
        function = self._natives.get(name)
        if function is None:
            module, _, attribute = name.rpartition(".")
            library = importlib.import_module(f"computerd.isolate.natives.{module}")
            function = self._natives[name] = getattr(library, attribute)
        return function(*map(prepared.read, args))

    def _call(self, target: str, *args: Any) -> int:
        return self.tape.call(records.well_formed(target), values.pack([prepared.read(arg) for arg in args]))

    def _call_sync(self, target: str, *args: Any) -> Any:
        reply = self.tape.reply_to(self._call(target, *args))
        if reply.error:
            raise refusal(reply.error)
        return answer(reply)

    def _start_run(self, kind: int, reads: int, value: float | None) -> Any:
        if reads:
            self.tape.close_run(kind, reads)
        return self.tape.open_run(kind, value).count

    def _set_timer(self, timer: int, due: float) -> None:
        recorded = self.tape.runs.get(CLOCK) if self.replaying else None  # the read that gave `due`
        self.timers.set(timer, due, float(recorded.value) if recorded else None)

    def _log(self, level: str, text: str) -> object:
        self.output.log(level, text)
        return undefined

    def _display(self, text: str, bundle: Any) -> object:
        items = prepared.read(bundle).items()
        clean = records.well_formed
        texts = {clean(kind): clean(data) for kind, data in items if isinstance(data, str)}
        binaries = {clean(kind): data for kind, data in items if isinstance(data, bytes)}
        encoded = records.encode(records.Display(clean(text), texts, binaries))
        cost = max(len(encoded), control.MIN_DISPLAY_BYTES)
        if self.display_bytes + cost > control.MAX_DISPLAY_BYTES:
            limit = (
                f"{control.MAX_DISPLAY_BYTES} bytes, counting {control.MIN_DISPLAY_BYTES} or more for each"
            )
            raise GuestError(f"One cell may display at most {limit}", name="RangeError")
        self.display_bytes += cost
        self.output.display(encoded)
        return undefined

    def _on_rejection(self, promise: Handle, handled: bool) -> None:
        if handled:
            self.rejections.pop(promise.identity, None)
        else:
            self.rejections[promise.identity] = promise

    def on_fault(self, error: BaseException) -> NoReturn:
        if isinstance(error, MemoryError):
            self.memory.exceeded()
        where = traceback.extract_tb(error.__traceback__)[-1:]
        place = "".join(f" in {Path(frame.filename).name}:{frame.lineno}" for frame in where)
        message = records.well_formed(f"The runtime failed{place}: {error!r}"[:2000])
        self.output.abort(records.CellError("crashed", message))


def answer(reply: records.Reply) -> Any:
    return undefined if reply.packed == values.PACKED_UNDEFINED else values.unpack(reply.packed)
