"""QuickJS through its C API. Only conversion.py and the files that read its structures also touch it."""

import gc
import time
from collections.abc import Callable
from typing import Any, NoReturn

from computerd.errors import GuestError
from computerd.isolate.conversion import (
    EXCEPTION,
    EXCEPTION_VALUE,
    NULL_VALUE,
    OBJECT,
    ROPE,
    STRING,
    UNDEFINED_VALUE,
    Converter,
    Handle,
    Owner,
    Thrown,
)
from computerd.isolate.placement import ENGINE_FILE
from computerd.isolate.placement import ffi as _ffi
from computerd.isolate.region import Layout, Region
from computerd.protocol import records

VERSION = "0.18.0"
STACK_BYTES = 6 << 20
SCRIPT, MODULE, STRICT, COMPILE_ONLY, ASYNC = 0, 1, 1 << 3, 1 << 5, 1 << 7
PENDING, FULFILLED, REJECTED = range(3)

_BYTECODE = 1
_CONTEXT_WORDS = 128
_BLOCK_SIZES = [*range(8, 121, 8), *range(136, 249, 16), *range(280, 505, 32)]  # one for each kind of arena
_MANY_PYTHON_OBJECTS = 2000

_c: Any = _ffi.dlopen(ENGINE_FILE)


class Roots(records.Record):
    """The addresses through which Python finds its way into a heap."""

    runtime: int
    context: int
    scopes: int
    pins: list[int]


def collect_python_garbage() -> None:
    """Python's collector is off, as it could free a handle while the engine is inside the allocator."""
    young, middle, _ = gc.get_count()
    if young > _MANY_PYTHON_OBJECTS:
        gc.collect(2 if middle > 10 else 0)


def reraise(error: BaseException) -> NoReturn:
    """The `on_fault` of an engine that calls no host function."""
    raise error


class Engine(Converter):
    """It has no heap until `start` or `resume`."""

    def __init__(self, region: Region, on_fault: Callable[[BaseException], NoReturn]) -> None:
        """`on_fault` gets an exception that a host function did not mean for the guest."""
        found = _ffi.string(_c.JS_GetVersion())
        if found != VERSION.encode():
            raise RuntimeError(f"computerd needs QuickJS {VERSION}, and found {found!r}")
        super().__init__()
        self._region = region
        self._on_fault = on_fault
        self._job_context = _ffi.new("void **")
        self._callbacks: list[Any] = []
        self._hooks: list[Callable[[Any], object]] = []
        self._class_names: dict[int, str] = {}
        self.make_error: Callable[[GuestError], Any] = str
        self._allocator: Any = _ffi.new("JSMallocFunctions *", region.functions())
        region.on_churn = self._pin_arenas

    # The heap as a whole

    def start(self) -> None:
        """Replace the heap with a new one."""
        self._owner.context = None
        self._region.adopt(Layout(self._region.base))
        self._pins: list[int] = []
        self._runtime = _c.JS_NewRuntime2(self._allocator, _ffi.NULL)
        self._context = _c.JS_NewContext(self._runtime)
        self._owner = Owner(self._context)
        _c.JS_SetMaxStackSize(self._runtime, STACK_BYTES)
        for install in self._hooks:
            install(self._runtime)
        example = self.evaluate("new Uint8Array", "", keep=True)
        self._bytes_class = _c.JS_GetClassID(example.value)
        # The API hides the object that holds top-level `let`. It follows the global object.
        words, wanted = _ffi.cast("int64_t *", self._context), self.evaluate("this", "").identity
        self._use_scopes_at(words + next(i for i in range(_CONTEXT_WORDS) if words[i] == wanted))
        _c.JS_ComputeMemoryUsage(self._runtime, usage := _ffi.new("int64_t[64]"))
        if self.lexical_scope.value.tag != OBJECT or usage[0] != self.used_bytes():
            raise RuntimeError("this build of QuickJS lays out its memory in an unknown way")

    def stop(self) -> None:
        """Drop the heap, and give its memory back. Earlier handles are void."""
        self._owner.context = None
        self._region.adopt(Layout(self._region.base))
        self._region.tidy()

    def roots(self) -> Roots:
        runtime, context, scopes = map(_address, (self._runtime, self._context, self._scopes))
        return Roots(runtime, context, scopes, self._pins)

    def resume(self, roots: Roots) -> None:
        """The region now holds the heap that had these roots. Earlier handles are void."""
        self._owner.context = None
        self._runtime = _ffi.cast("JSRuntime *", roots.runtime)
        self._runtime.allocator = self._allocator[0]
        self._context = _ffi.cast("void *", roots.context)
        self._owner, self._pins = Owner(self._context), roots.pins
        self._use_scopes_at(roots.scopes)
        self.measure_stack_from_here()

    @property
    def context(self) -> Any:
        return self._context

    def handle_at(self, identity: int) -> Handle:
        return self.borrow((identity, OBJECT))

    def addresses(self) -> list[int]:
        """The addresses outside the region that a heap may hold: the library's, and each callback's."""
        return [_address(each) for each in (_c.JS_NewContext, *self._callbacks)]

    def clock_skew(self) -> float:
        return (time.time() - time.monotonic()) * 1000

    def keep_time(self, earlier_skew: float) -> None:
        """Keep the engine's `performance.now` counting, though its clock starts again with the machine."""
        self._scopes.time_origin += earlier_skew - self.clock_skew()

    # The top-level scope

    def _use_scopes_at(self, address: Any) -> None:
        scopes: Any = _ffi.cast("JSScopes *", address)
        self._scopes = scopes
        self.global_object, self.lexical_scope = self.borrow(scopes.variables), self.borrow(scopes.lexicals)

    def use_scopes(self, variables: Handle, lexicals: Handle) -> None:
        """Let these objects receive top-level declarations. The caller keeps them alive."""
        self._scopes.variables = variables.value
        self._scopes.lexicals = lexicals.value

    def new_object(self, prototype: Handle | None) -> Handle:
        return self.keep(_c.JS_NewObjectProto(self._context, prototype.value if prototype else NULL_VALUE))

    # Running code

    def evaluate(self, source: str, name: str, flags: int = SCRIPT, *, keep: bool = False) -> Any:
        result = self.evaluate_in(self._context, source, name, flags)
        return result if keep else self._copy(result.value)

    def evaluate_in(self, context: Any, source: str, name: str, flags: int) -> Handle:
        text = source.encode(errors="surrogatepass")
        return self.keep(_c.JS_Eval(context, text, len(text), name.encode(errors="surrogatepass"), flags))

    def compile(self, source: str, name: str, flags: int = SCRIPT) -> bytes:
        function = self.evaluate(source, name, flags | COMPILE_ONLY, keep=True)
        start = _c.JS_WriteObject(self._context, self._size, function.value, _BYTECODE)
        if not start:
            self.raise_thrown()
        bytecode = _ffi.buffer(start, self._size[0])[:]
        _c.js_free(self._context, start)
        return bytecode

    def run(self, bytecode: bytes) -> Handle:
        function = _c.JS_ReadObject(self._context, bytecode, len(bytecode), _BYTECODE)
        if function.tag == EXCEPTION:
            self.raise_thrown()
        return self.keep(_c.JS_EvalFunction(self._context, function))

    def call(self, function: Handle, *args: object) -> Any:
        made = [self._make(arg) for arg in args]
        result = _c.JS_Call(self._context, function.value, UNDEFINED_VALUE, len(made), made or _ffi.NULL)
        for value in made:
            if type(value) is not tuple:
                _c.JS_FreeValue(self._context, value)
        return self.take(result)

    def run_jobs(self, on_error: Callable[[Any], None]) -> None:
        """Run microtasks until none is left."""
        while status := _c.JS_ExecutePendingJob(self._runtime, self._job_context):
            if status < 0:
                on_error(self.keep(_c.JS_GetException(self._context)))

    def measure_stack_from_here(self) -> None:
        """Recursion must overflow at the same depth in a replay, wherever Python calls from."""
        _c.JS_UpdateStackTop(self._runtime)

    # Looking at objects, without running guest code

    def get(self, holder: Handle, name: bytes, max_length: int | None = None) -> Any:
        """A property: a copy if it is a primitive, and no longer than `max_length`, else a Handle."""
        value = _c.JS_GetPropertyStr(self._context, holder.value, name)
        if max_length is not None and value.tag in (STRING, ROPE):
            _c.JS_GetLength(self._context, value, self._length)
            if self._length[0] > max_length:
                return Handle(self._owner, value)
        return self._primitive_or_handle(value)

    def promise_state(self, promise: Handle) -> int:
        return int(_c.JS_PromiseState(self._context, promise.value))

    def promise_result(self, promise: Handle) -> Handle:
        return Handle(self._owner, _c.JS_PromiseResult(self._context, promise.value))

    def proxy_parts(self, proxy: Handle) -> list[Handle]:
        getters = _c.JS_GetProxyTarget, _c.JS_GetProxyHandler
        return [self.keep(getter(self._context, proxy.value)) for getter in getters]

    def iterator_parts(self, iterator: Handle) -> list[Any] | None:
        """Of a Map or Set iterator that has not begun: its collection, and 0 keys, 1 values, 2 entries."""
        if self.class_of(iterator) not in ("Map Iterator", "Set Iterator"):
            return None
        state = _c.JS_GetOpaque(iterator.value, _c.JS_GetClassID(iterator.value))
        begun = state.record or state.collection.tag != OBJECT
        return None if begun else [self.borrow(state.collection), state.kind]

    def class_of(self, holder: Handle) -> str:
        class_id = _c.JS_GetClassID(holder.value)
        if class_id not in self._class_names:
            atom = _c.JS_GetClassName(self._runtime, class_id)
            self._class_names[class_id] = self.take(_c.JS_AtomToString(self._context, atom))
            _c.JS_FreeAtom(self._context, atom)
        return self._class_names[class_id]

    def name_class(self, example: Handle, name: str) -> None:
        self._class_names[_c.JS_GetClassID(example.value)] = name

    # Memory

    def used_bytes(self) -> int:
        """The size of the heap, garbage included."""
        return int(self._runtime.used_bytes)

    def next_collection(self) -> int:
        """The heap size that starts the next collection: 1.5 times what the last one left."""
        return int(_c.JS_GetGCThreshold(self._runtime))

    def collect_at(self, size: int) -> None:
        _c.JS_SetGCThreshold(self._runtime, size)

    def live_bytes(self) -> int:
        _c.JS_RunGC(self._runtime)
        return self.used_bytes()

    def _pin_arenas(self) -> None:
        """The engine frees an arena as soon as it is empty, so a loop can make and free one in each turn.

        A block of each size, taken now, keeps those arenas.
        """
        old, self._pins = self._pins, [_c.js_malloc_rt(self._runtime, size) for size in _BLOCK_SIZES]
        for pin in old:
            _c.js_free_rt(self._runtime, pin)

    # Calls from the engine. Heaps hold their addresses, so each is made once, and serves every heap.

    def entry_point(self, body: Callable[..., object], *, handles: bool = False) -> Any:
        """A callback to give to `function`. With `handles`, `body` gets Handles in place of copies."""
        read, make = (self.borrow if handles else self._copy), self._make

        def entry(_context: Any, _this: Any, count: int, args: Any) -> Any:
            try:
                return make(body(*[read(args[i]) for i in range(count)]))
            except (GuestError, Thrown) as error:
                return self.throw(error)

        return self.callback("JSCFunction", entry)

    def function(self, entry_point: Any) -> Handle:
        return self.keep(_c.JS_NewCFunction2(self._context, entry_point, b"", 0, 0, 0))

    def track_rejections(self, on_change: Callable[[Handle, bool], None]) -> None:
        """Tell `on_change` of unhandled rejections, in every heap that starts from now on."""

        def entry(_context: Any, promise: Any, _reason: Any, handled: bool, _opaque: Any) -> None:
            on_change(self.borrow(promise), handled)

        hook = self.callback("JSTrackRejection", entry)
        self.at_start(lambda runtime: _c.JS_SetHostPromiseRejectionTracker(runtime, hook, _ffi.NULL))

    def at_start(self, install: Callable[[Any], object]) -> None:
        """Call `install` with the runtime of each heap that starts from now on."""
        self._hooks.append(install)

    def callback(self, signature: str, entry: Callable[..., Any]) -> Any:
        pointer = _ffi.callback(signature, entry, onerror=lambda _type, error, _trace: self._on_fault(error))
        self._callbacks.append(pointer)
        return pointer

    def throw(self, error: GuestError | Thrown) -> Any:
        try:
            value = error.value if isinstance(error, Thrown) else self.make_error(error)
        except Thrown as overflow:
            value = overflow.value
        _c.JS_Throw(self._context, self._make(value))
        return EXCEPTION_VALUE


def _address(pointer: Any) -> int:
    return int(_ffi.cast("uintptr_t", pointer))
