"""The JavaScript runtime of one isolate, and the Python functions that its core calls."""

import importlib
import traceback
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import msgspec

from computerd.errors import GuestError
from computerd.isolate import engine as quickjs
from computerd.isolate import values as prepared
from computerd.isolate.columns import Columns
from computerd.isolate.conversion import Handle, undefined
from computerd.isolate.diagnose import upgrades
from computerd.isolate.engine import Engine
from computerd.isolate.large_values import LargeValues
from computerd.isolate.libraries import BOOT, Libraries
from computerd.isolate.memory import MemoryLimit
from computerd.isolate.module_realm import ModuleRealm
from computerd.isolate.module_table import ModuleTable
from computerd.isolate.natives import modules
from computerd.isolate.natives.text import decodeUtf8
from computerd.isolate.output import Output
from computerd.isolate.recorder import refusal
from computerd.isolate.region import Layout, Region
from computerd.isolate.tape import CLOCK, Tape
from computerd.isolate.timers import Timers
from computerd.protocol import control, records, values

FIRST_COLLECTION_BYTES = 4 << 20  # a collection writes to every object, which unshares its page


class State(records.Record):
    """What Python remembers about a heap. With the region's content, it is all that an image needs."""

    version: int
    layout: Layout
    roots: quickjs.Roots
    module_realm: int
    entries: dict[str, int]
    timers: Timers
    cancelled_timers: list[int]
    settings: records.Settings
    replaying: bool


_decode_state = msgspec.msgpack.Decoder(State).decode


class Guest:
    """It has no heap until `boot` or `restore`."""

    tape: Tape

    def __init__(self, output: Output, boot: records.Boot, region: Region) -> None:
        self.output = output
        self.region = region
        self.version = 0  # of the runtime
        self.timers = Timers()
        self.cancelled_timers: list[int] = []  # which the next cell will be told of
        self.rejections: dict[int, Handle] = {}  # promises with no handler yet
        self.display_bytes = 0
        self.settings = boot.settings
        self.replaying = False
        self._max_heap_bytes = boot.max_heap_bytes
        self._natives: dict[str, Callable[..., Any]] = {}
        self.libraries = Libraries(region.base)
        self._hoisting: tuple[Handle, Handle] | None = None

        modules.prepare("", "")  # nearly every session imports something, so the zygote pays for these
        decodeUtf8(b"")

        self.engine = engine = Engine(region, self.on_fault)
        self.memory = MemoryLimit(engine, boot.max_heap_bytes, self._out_of_memory)
        self.realm = ModuleRealm(engine)
        self.columns = Columns(engine)
        self._entry_points = self._make_entry_points()
        engine.make_error = self.make_error
        engine.track_rejections(self._on_rejection)
        self.realm.load_modules_with(lambda: (self.js.resolveModule, self.js.moduleSource, self.js.fillMeta))
        engine.start()
        ModuleTable(engine, self.realm).check_layout()
        LargeValues(engine).check_layout()
        self.columns.check_layout()

    def boot(self, version: int) -> None:
        """Replace the heap with a new one of that runtime."""
        engine, self.version = self.engine, version
        self.timers, self.cancelled_timers = Timers(), []
        self.replaying = self.memory.replaying = False
        self.region.on_growth = lambda size: None  # the limit would read the heap that is being overwritten
        engine.start()
        self.rejections.clear()
        self.realm.adopt(0)
        functions = {name: engine.function(each) for name, each in self._entry_points.items()}
        entries = engine.call(self._library(BOOT), functions | {"lexicalScope": engine.lexical_scope})
        names = engine.call(engine.evaluate("Object.keys", ""), entries)
        self.js = js = SimpleNamespace(**{name: engine.get(entries, name.encode()) for name in names})
        self._entries = {name: handle.identity for name, handle in vars(js).items()}
        engine.name_class(js.exampleProxy, "Proxy")  # the engine calls it "Object"
        engine.call(js.setLimits, self.settings.max_payload_bytes, self.settings.max_log_bytes)
        engine.collect_at(engine.live_bytes() + FIRST_COLLECTION_BYTES)
        self.region.tidy()
        self.region.on_growth = self.memory.before_growth

    def state(self) -> bytes:
        heap = self.version, self.region.layout(), self.engine.roots(), self.realm.address, self._entries
        return records.encode(State(*heap, self.timers, self.cancelled_timers, self.settings, self.replaying))

    def restore(self, encoded: bytes, fill_region: Callable[[], None]) -> None:
        """Replace the heap with the one that had this state."""
        state = _decode_state(encoded)
        self.region.adopt(state.layout)
        fill_region()
        self.engine.resume(state.roots)
        self.realm.adopt(state.module_realm)
        self.js = SimpleNamespace(**{name: self.engine.handle_at(at) for name, at in state.entries.items()})
        self.version, self._entries, self.timers = state.version, state.entries, state.timers
        self.cancelled_timers, self.settings = state.cancelled_timers, state.settings
        self.replaying = self.memory.replaying = state.replaying
        self.rejections.clear()

    def _make_entry_points(self) -> dict[str, Any]:
        engine = self.engine
        table, large = ModuleTable(engine, self.realm), LargeValues(engine)
        copying: dict[str, Callable[..., object]] = {
            "library": self._library,
            "native": self._native,
            "call": self._call,
            "callSync": self._call_sync,
            "cancel": lambda seq: self.tape.cancel(seq),
            "notePiece": self._note_piece,
            "startRun": self._start_run,
            "runValue": lambda kind: self.tape.runs[kind].value,
            "seed": lambda kind: self.tape.open_run(kind, None).value,
            "randomBytes": lambda size: self.tape.random_bytes(size),
            "setTimer": self._set_timer,
            "clearTimer": lambda timer: self.timers.clear(timer),
            "log": self._log,
            "display": self._display,
            "outOfMemory": self._out_of_memory,
            "nullThrown": lambda: None,  # runtime 1 calls it
            "restoreScopes": self.restore_scopes,
            "evalScript": lambda source, name: engine.evaluate(source, name, keep=True),  # for runtime 1
            "evalModule": lambda source, name: engine.evaluate(source, name, quickjs.MODULE, keep=True),
            "evalFileScript": lambda source, name: self.realm.evaluate(source, name, quickjs.SCRIPT),
            "evalFileModule": lambda source, name: self.realm.evaluate(source, name, quickjs.MODULE),
            "expectModules": table.expect,
            "settleModules": table.settle,
            "importedNames": table.imported_names,
            "modulesInProgress": table.in_progress,
            "moduleNamespaces": table.namespaces,
            "exportMeta": table.export_meta,
            "unloadModules": table.unload,
        }
        borrowing: dict[str, Callable[..., object]] = {
            "classOf": engine.class_of,
            "promiseState": engine.promise_state,
            "promiseResult": engine.promise_result,
            "proxyParts": engine.proxy_parts,
            "iteratorParts": engine.iterator_parts,
            "halves": large.halves,
            "mostKeys": large.most_keys,
            "leastKeyBytes": large.least_key_bytes,
            "firstKeys": large.first_keys,
            "readList": self.columns.read,
        }
        return {name: engine.entry_point(body) for name, body in copying.items()} | {
            name: engine.entry_point(body, handles=True) for name, body in borrowing.items()
        }

    def prepare(self, tape: Tape, settings: records.Settings, *, replaying: bool) -> None:
        self.tape = tape
        self.memory.limit = self._max_heap_bytes
        self.realm.forget_last_error()
        self.set_replaying(replaying)
        if settings != self.settings:
            self.settings = settings
            self.engine.call(self.js.setLimits, settings.max_payload_bytes, settings.max_log_bytes)

    def begin(self, job: records.Job) -> None:
        """From here on the code runs live, with its job's limits, and its output is heard."""
        self.memory.limit = job.max_heap_bytes or self._max_heap_bytes
        self.output.begin(job.used_log_bytes)

    def set_replaying(self, replaying: bool) -> None:
        if replaying != self.replaying:
            self.replaying = self.memory.replaying = replaying
            self.engine.call(self.js.setReplaying, replaying)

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
        return self.engine.run(self.libraries.bytecode(self.version, name))

    def _native(self, name: str, *args: Any) -> Any:
        quickjs.collect_python_garbage()
        function = self._natives.get(name)
        if function is None:
            module, _, attribute = name.rpartition(".")
            library = importlib.import_module(f"computerd.isolate.natives.{module}")
            function = self._natives[name] = getattr(library, attribute)
        return function(*map(prepared.read, args))

    def _call(self, target: str, *args: Any) -> int:
        quickjs.collect_python_garbage()
        return self.tape.call(records.well_formed(target), values.pack([prepared.read(arg) for arg in args]))

    def _call_sync(self, target: str, *args: Any) -> Any:
        reply = self.tape.reply_to(self._call(target, *args))
        if reply.error:
            raise refusal(reply.error)
        return answer(reply)

    def _note_piece(self, index: int, data: bytes, destination: Any = None) -> None:
        self.tape.note_piece(index, data, values.pack(prepared.read(destination)) if destination else b"")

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

    def _out_of_memory(self) -> NoReturn:
        message = f"The cell ran out of memory: max_heap_bytes is {self.memory.limit}."
        advice = "" if self.replaying else upgrades.mended(message, self.version, self.libraries.newest)
        self.output.abort(records.CellError("limit", f"{message} {advice}".strip(), code="max_heap_bytes"))

    def on_fault(self, error: BaseException) -> NoReturn:
        if isinstance(error, MemoryError):
            self._out_of_memory()
        where = traceback.extract_tb(error.__traceback__)[-1:]
        place = "".join(f" in {Path(frame.filename).name}:{frame.lineno}" for frame in where)
        message = records.well_formed(f"The runtime failed{place}: {error!r}"[:2000])
        self.output.abort(records.CellError("crashed", message))


def answer(reply: records.Reply) -> Any:
    return undefined if reply.packed == values.PACKED_UNDEFINED else values.unpack(reply.packed)
