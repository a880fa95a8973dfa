"""QuickJS through its C API. Nothing else touches the engine.

Values cross by copy: undefined and null are None, a Uint8Array is bytes, an array is a list. Any
other object crosses as a `Handle`, which keeps it alive for as long as Python refers to it.
"""

import json
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import _quickjs
import cffi

from computerd.errors import GuestError

VERSION = "0.18.0"
STACK_BYTES = 6 << 20
SCRIPT, MODULE, STRICT, COMPILE_ONLY, ASYNC = 0, 1, 1 << 3, 1 << 5, 1 << 7
PENDING, FULFILLED, REJECTED = range(3)

_STRING, _ROPE, _OBJECT, _INT, _BOOL, _NULL, _UNDEFINED, _EXCEPTION, _FLOAT = -7, -6, -1, 0, 1, 2, 3, 6, 8
_BYTECODE = 1
_PLAIN_PROPERTY = 0b111  # configurable, writable, enumerable
_CONTEXT_WORDS = 128

_ffi = cffi.FFI()
_ffi.cdef((Path(__file__).parent / "quickjs.h").read_text())
_c: Any = _ffi.dlopen(_quickjs.__file__)
_as_int, _as_float = struct.Struct("q").pack, struct.Struct("d").unpack
_to_json = json.JSONEncoder(allow_nan=False, check_circular=False, separators=(",", ":")).encode
_UNDEFINED_VALUE, _NULL_VALUE, _EXCEPTION_VALUE = (0, _UNDEFINED), (0, _NULL), (0, _EXCEPTION)
undefined = object()  # what to return for undefined; None becomes null


class Handle:
    __slots__ = ("_context", "value")

    def __init__(self, context: Any, value: Any) -> None:
        self._context = context
        self.value = value

    def __del__(self) -> None:
        _c.JS_FreeValue(self._context, self.value)

    @property
    def identity(self) -> int:
        return int(self.value.u)


class Thrown(Exception):
    """JavaScript threw `value`. Leaving a host function, it is thrown again."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Engine:
    def __init__(self, on_fault: Callable[[BaseException], NoReturn]) -> None:
        """`on_fault` gets an exception that a host function did not mean for the guest."""
        found = _ffi.string(_c.JS_GetVersion())
        if found != VERSION.encode():
            raise RuntimeError(f"computerd needs QuickJS {VERSION}, and found {found!r}")
        self._on_fault = on_fault
        self._runtime = _c.JS_NewRuntime()
        self._context = _c.JS_NewContext(self._runtime)
        self._size = _ffi.new("size_t *")
        self._length = _ffi.new("int64_t *")
        self._job_context = _ffi.new("void **")
        self._callbacks: list[Any] = []
        self._class_names: dict[int, str] = {}
        self.make_error: Callable[[GuestError], Any] = str
        _c.JS_SetMaxStackSize(self._runtime, STACK_BYTES)
        example = self.evaluate("new Uint8Array", "", keep=True)
        self._bytes_class = _c.JS_GetClassID(example.value)
        self.global_object = Handle(self._context, _c.JS_GetGlobalObject(self._context))
        self._find_scopes()

    # The top-level scope

    def _find_scopes(self) -> None:
        """The API hides the object that holds top-level `let`. It follows the global object."""
        words = _ffi.cast("int64_t *", self._context)
        at = next(i for i in range(_CONTEXT_WORDS) if words[i] == self.global_object.identity)
        self._scopes = _ffi.cast("JSValue *", words + at)
        self.lexical_scope = Handle(self._context, _c.JS_DupValue(self._context, self._scopes[1]))
        if self.lexical_scope.value.tag != _OBJECT:
            raise RuntimeError("this build of QuickJS lays out its context in an unknown way")

    def use_scopes(self, variables: Handle, lexicals: Handle) -> None:
        """Let these objects receive top-level declarations. The caller keeps them alive."""
        self._scopes[0] = variables.value
        self._scopes[1] = lexicals.value

    def new_object(self, prototype: Handle | None) -> Handle:
        return self._keep(_c.JS_NewObjectProto(self._context, prototype.value if prototype else _NULL_VALUE))

    # Running code

    def evaluate(self, source: str, name: str, flags: int = SCRIPT, *, keep: bool = False) -> Any:
        text = source.encode(errors="surrogatepass")
        result = _c.JS_Eval(self._context, text, len(text), name.encode(errors="surrogatepass"), flags)
        return self._keep(result) if keep else self._take(result)

    def compile(self, source: str, name: str, flags: int = SCRIPT) -> bytes:
        function = self.evaluate(source, name, flags | COMPILE_ONLY, keep=True)
        start = _c.JS_WriteObject(self._context, self._size, function.value, _BYTECODE)
        if not start:
            self._raise()
        bytecode = _ffi.buffer(start, self._size[0])[:]
        _c.js_free(self._context, start)
        return bytecode

    def run(self, bytecode: bytes) -> Handle:
        function = _c.JS_ReadObject(self._context, bytecode, len(bytecode), _BYTECODE)
        if function.tag == _EXCEPTION:
            self._raise()
        return self._keep(_c.JS_EvalFunction(self._context, function))

    def call(self, function: Handle, *args: object) -> Any:
        made = [self._make(arg) for arg in args]
        result = _c.JS_Call(self._context, function.value, _UNDEFINED_VALUE, len(made), made or _ffi.NULL)
        for value in made:
            if type(value) is not tuple:
                _c.JS_FreeValue(self._context, value)
        return self._take(result)

    def run_jobs(self, on_error: Callable[[Any], None]) -> None:
        """Run microtasks until none is left."""
        while status := _c.JS_ExecutePendingJob(self._runtime, self._job_context):
            if status < 0:
                on_error(self._keep(_c.JS_GetException(self._context)))

    def measure_stack_from_here(self) -> None:
        """Recursion must overflow at the same depth in a replay, wherever Python calls from."""
        _c.JS_UpdateStackTop(self._runtime)

    # Looking at objects, without running guest code

    def get(self, holder: Handle, name: bytes) -> Any:
        """A property: a copy if it is a primitive, else a Handle."""
        return self._primitive_or_handle(_c.JS_GetPropertyStr(self._context, holder.value, name))

    def promise_state(self, promise: Handle) -> int:
        return int(_c.JS_PromiseState(self._context, promise.value))

    def promise_result(self, promise: Handle) -> Handle:
        return Handle(self._context, _c.JS_PromiseResult(self._context, promise.value))

    def proxy_parts(self, proxy: Handle) -> list[Handle]:
        getters = _c.JS_GetProxyTarget, _c.JS_GetProxyHandler
        return [self._keep(getter(self._context, proxy.value)) for getter in getters]

    def iterator_parts(self, iterator: Handle) -> list[Any] | None:
        """Of a Map or Set iterator that has not begun: its collection, and 0 keys, 1 values, 2 entries."""
        if self.class_of(iterator) not in ("Map Iterator", "Set Iterator"):
            return None
        state = _c.JS_GetOpaque(iterator.value, _c.JS_GetClassID(iterator.value))
        begun = state.record or state.collection.tag != _OBJECT
        return None if begun else [self._borrow(state.collection), state.kind]

    def class_of(self, holder: Handle) -> str:
        class_id = _c.JS_GetClassID(holder.value)
        if class_id not in self._class_names:
            atom = _c.JS_GetClassName(self._runtime, class_id)
            self._class_names[class_id] = self._take(_c.JS_AtomToString(self._context, atom))
            _c.JS_FreeAtom(self._context, atom)
        return self._class_names[class_id]

    def name_class(self, example: Handle, name: str) -> None:
        self._class_names[_c.JS_GetClassID(example.value)] = name

    # Memory

    def limit_memory(self, size: int) -> None:
        _c.JS_SetMemoryLimit(self._runtime, size)

    def next_collection(self) -> int:
        """The heap size that starts the next collection: 1.5 times what the last one left."""
        return int(_c.JS_GetGCThreshold(self._runtime))

    def collect_at(self, size: int) -> None:
        _c.JS_SetGCThreshold(self._runtime, size)

    def live_bytes(self) -> int:
        _c.JS_RunGC(self._runtime)
        usage = _ffi.new("int64_t[64]")
        _c.JS_ComputeMemoryUsage(self._runtime, usage)
        return int(usage[0])

    # Calls from the engine

    def function(self, body: Callable[..., object], *, handles: bool = False) -> Handle:
        """A JavaScript function that runs `body`. With `handles`, no argument is copied."""
        read, make = (self._borrow if handles else self._copy), self._make

        def entry(_context: Any, _this: Any, count: int, args: Any) -> Any:
            try:
                return make(body(*[read(args[i]) for i in range(count)]))
            except (GuestError, Thrown) as error:
                return self._throw(error)

        pointer = self._callback("JSCFunction", entry)
        return self._keep(_c.JS_NewCFunction2(self._context, pointer, b"", 0, 0, 0))

    def track_rejections(self, on_change: Callable[[Handle, bool], None]) -> None:
        def entry(_context: Any, promise: Any, _reason: Any, handled: bool, _opaque: Any) -> None:
            on_change(self._borrow(promise), handled)

        _c.JS_SetHostPromiseRejectionTracker(
            self._runtime, self._callback("JSTrackRejection", entry), _ffi.NULL
        )

    def load_modules_with(self, resolve: Handle, source: Handle, fill_meta: Handle) -> None:
        def text(pointer: Any) -> str:
            return bytes(_ffi.string(pointer)).decode(errors="surrogatepass")  # type: ignore[arg-type]

        def normalize(_context: Any, referrer: Any, specifier: Any, _opaque: Any) -> Any:
            try:
                key = self.call(resolve, text(referrer), text(specifier))
            except Thrown as error:
                self._throw(error)
                return _ffi.NULL
            return _c.js_strdup(self._context, key.encode(errors="surrogatepass"))

        def load(_context: Any, name: Any, _opaque: Any) -> Any:
            key = text(name)
            try:
                module = self.evaluate(self.call(source, key), key, MODULE | COMPILE_ONLY, keep=True)
                definition = _ffi.cast("void *", module.identity)
                self.call(fill_meta, key, self._keep(_c.JS_GetImportMeta(self._context, definition)))
            except Thrown as error:
                self._throw(error)
                return _ffi.NULL
            return definition

        hooks = self._callback("JSNormalize", normalize), self._callback("JSLoad", load)
        _c.JS_SetModuleLoaderFunc(self._runtime, *hooks, _ffi.NULL)

    def _callback(self, signature: str, entry: Callable[..., Any]) -> Any:
        pointer = _ffi.callback(signature, entry, onerror=lambda _type, error, _trace: self._on_fault(error))
        self._callbacks.append(pointer)
        return pointer

    def _throw(self, error: GuestError | Thrown) -> Any:
        try:
            value = error.value if isinstance(error, Thrown) else self.make_error(error)
        except Thrown as overflow:
            value = overflow.value
        _c.JS_Throw(self._context, self._make(value))
        return _EXCEPTION_VALUE

    # Conversion. `_take` and `_keep` consume a reference; `_copy` and `_borrow` do not.

    def _raise(self) -> NoReturn:
        raise Thrown(Handle(self._context, _c.JS_GetException(self._context)))

    def _keep(self, value: Any) -> Handle:
        if value.tag == _EXCEPTION:
            self._raise()
        return Handle(self._context, value)

    def _borrow(self, value: Any) -> Handle:
        return Handle(self._context, _c.JS_DupValue(self._context, value))

    def _take(self, value: Any) -> Any:
        tag = value.tag
        if tag == _UNDEFINED:
            return None
        if tag == _EXCEPTION:
            self._raise()
        try:
            return self._copy(value)
        finally:
            if tag < 0:
                _c.JS_FreeValue(self._context, value)

    def _primitive_or_handle(self, value: Any) -> Any:
        tag = value.tag
        if tag == _UNDEFINED:
            return undefined
        return Handle(self._context, value) if tag == _OBJECT else self._take(value)

    def _copy(self, value: Any) -> Any:
        tag = value.tag
        if tag == _INT:
            return (value.u + 0x80000000 & 0xFFFFFFFF) - 0x80000000  # the upper half is not defined
        if tag in (_STRING, _ROPE):
            start = _c.JS_ToCStringLen2(self._context, self._size, value, False)
            if not start:
                self._raise()
            text = str(_ffi.buffer(start, self._size[0]), "utf-8", "surrogatepass")
            _c.JS_FreeCString(self._context, start)
            return text
        if tag == _FLOAT:
            number = _as_float(_as_int(value.u))[0]
            return (
                int(number) if number.is_integer() and abs(number) < 2**53 and value.u != -(2**63) else number
            )
        if tag == _BOOL:
            return bool(value.u & 1)
        if tag in (_NULL, _UNDEFINED):
            return None
        if tag == _OBJECT and _c.JS_IsArray(value):
            _c.JS_GetLength(self._context, value, self._length)
            return [
                self._take(_c.JS_GetPropertyUint32(self._context, value, i)) for i in range(self._length[0])
            ]
        if tag == _OBJECT and _c.JS_GetClassID(value) == self._bytes_class:
            start = _c.JS_GetUint8Array(self._context, self._size, value)
            if not start:
                self._raise()
            return _ffi.buffer(start, self._size[0])[:]
        return self._borrow(value)

    def _make(self, value: Any) -> Any:
        kind = type(value)
        if kind is int and -0x80000000 <= value <= 0x7FFFFFFF:
            return value, _INT
        if kind is Handle:
            return _c.JS_DupValue(self._context, value.value)
        if value is None:
            return _NULL_VALUE
        if value is undefined:
            return _UNDEFINED_VALUE
        if kind is bool:
            return int(value), _BOOL
        if isinstance(value, str):
            text = value.encode(errors="surrogatepass")
            made = _c.JS_NewStringLen(self._context, text, len(text))
        elif isinstance(value, int | float):
            made = _c.JS_NewNumber(self._context, value)
        elif isinstance(value, bytes | bytearray):
            made = _c.JS_NewUint8ArrayCopy(self._context, _ffi.from_buffer(value), len(value))
        else:
            made = self._make_container(value)
        if made.tag == _EXCEPTION:
            self._raise()
        return made

    def _make_container(self, value: list[Any] | tuple[Any, ...] | dict[str, Any]) -> Any:
        try:
            text = _to_json(value).encode()
        except (TypeError, ValueError):  # it holds bytes, a handle or NaN
            pass
        else:
            return _c.JS_ParseJSON(self._context, text, len(text), b"")
        if not isinstance(value, list | tuple | dict):
            raise TypeError(f"a {type(value).__name__} has no form in JavaScript")
        is_dict = isinstance(value, dict)
        holder = self._keep((_c.JS_NewObject if is_dict else _c.JS_NewArray)(self._context))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            made = self._make(key), self._make(item)
            if _c.JS_DefinePropertyValueValue(self._context, holder.value, *made, _PLAIN_PROPERTY) < 0:
                self._raise()
        return _c.JS_DupValue(self._context, holder.value)
