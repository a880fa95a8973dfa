"""Values between Python and the engine.

They cross by copy: undefined and null are None, a Uint8Array is bytes, an array is a list. Any other object
crosses as a `Handle`, which keeps it alive for as long as Python refers to it.
"""

import json
import struct
from typing import Any, NoReturn

from computerd.isolate.placement import ENGINE_FILE
from computerd.isolate.placement import ffi as _ffi

STRING, ROPE, OBJECT, INT, BOOL, NULL, UNDEFINED, EXCEPTION, FLOAT = -7, -6, -1, 0, 1, 2, 3, 6, 8
PLAIN_PROPERTY = 0b111  # configurable, writable, enumerable

_c: Any = _ffi.dlopen(ENGINE_FILE)
_as_int, _as_float = struct.Struct("q").pack, struct.Struct("d").unpack
_to_json = json.JSONEncoder(allow_nan=False, check_circular=False, separators=(",", ":")).encode
UNDEFINED_VALUE, NULL_VALUE, EXCEPTION_VALUE = (0, UNDEFINED), (0, NULL), (0, EXCEPTION)
undefined = object()  # what to return for undefined; None becomes null


class Owner:
    """What a handle is freed through. It lets go of its context when the heap is replaced."""

    __slots__ = ("context",)

    def __init__(self, context: Any) -> None:
        self.context = context


class Handle:
    __slots__ = ("_owner", "value")

    def __init__(self, owner: Owner, value: Any) -> None:
        self._owner = owner
        self.value = value

    def __del__(self) -> None:
        if (context := self._owner.context) is not None:
            _c.JS_FreeValue(context, self.value)

    @property
    def identity(self) -> int:
        return int(self.value.u)


class Thrown(Exception):
    """JavaScript threw `value`. Leaving a host function, it is thrown again."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Converter:
    """The engine counts references. `take` and `keep` use one up, and `_copy` and `borrow` do not."""

    _context: Any
    _bytes_class: int

    def __init__(self) -> None:
        self._size = _ffi.new("size_t *")
        self._length = _ffi.new("int64_t *")
        self._owner = Owner(None)

    def raise_thrown(self) -> NoReturn:
        raise Thrown(Handle(self._owner, _c.JS_GetException(self._context)))

    def keep(self, value: Any) -> Handle:
        if value.tag == EXCEPTION:
            self.raise_thrown()
        return Handle(self._owner, value)

    def borrow(self, value: Any) -> Handle:
        return Handle(self._owner, _c.JS_DupValue(self._context, value))

    def copy_at(self, address: int, tag: int) -> Any:
        return self.take(_c.JS_DupValue(self._context, (address, tag)))

    def take(self, value: Any) -> Any:
        tag = value.tag
        if tag == UNDEFINED:
            return None
        if tag == EXCEPTION:
            self.raise_thrown()
        try:
            return self._copy(value)
        finally:
            if tag < 0:
                _c.JS_FreeValue(self._context, value)

    def _primitive_or_handle(self, value: Any) -> Any:
        tag = value.tag
        if tag == UNDEFINED:
            return undefined
        return Handle(self._owner, value) if tag == OBJECT else self.take(value)

    def _copy(self, value: Any) -> Any:
        tag = value.tag
        if tag == INT:
            return (value.u + 0x80000000 & 0xFFFFFFFF) - 0x80000000  # the upper half is not defined
        if tag in (STRING, ROPE):
            start = _c.JS_ToCStringLen2(self._context, self._size, value, False)
            if not start:
                self.raise_thrown()
            text = str(_ffi.buffer(start, self._size[0]), "utf-8", "surrogatepass")
            _c.JS_FreeCString(self._context, start)
            return text
        if tag == FLOAT:
            number = _as_float(_as_int(value.u))[0]
            return (
                int(number) if number.is_integer() and abs(number) < 2**53 and value.u != -(2**63) else number
            )
        if tag == BOOL:
            return bool(value.u & 1)
        if tag in (NULL, UNDEFINED):
            return None
        if tag == OBJECT and _c.JS_IsArray(value):
            _c.JS_GetLength(self._context, value, self._length)
            return [
                self.take(_c.JS_GetPropertyUint32(self._context, value, i)) for i in range(self._length[0])
            ]
        if tag == OBJECT and _c.JS_GetClassID(value) == self._bytes_class:
            start = _c.JS_GetUint8Array(self._context, self._size, value)
            if not start:
                self.raise_thrown()
            return _ffi.buffer(start, self._size[0])[:]
        return self.borrow(value)

    def _make(self, value: Any) -> Any:
        kind = type(value)
        if kind is int and -0x80000000 <= value <= 0x7FFFFFFF:
            return value, INT
        if kind is Handle:
            return _c.JS_DupValue(self._context, value.value)
        if value is None:
            return NULL_VALUE
        if value is undefined:
            return UNDEFINED_VALUE
        if kind is bool:
            return int(value), BOOL
        if isinstance(value, str):
            text = value.encode(errors="surrogatepass")
            made = _c.JS_NewStringLen(self._context, text, len(text))
        elif isinstance(value, int | float):
            made = _c.JS_NewNumber(self._context, value)
        elif isinstance(value, bytes | bytearray):
            made = _c.JS_NewUint8ArrayCopy(self._context, _ffi.from_buffer(value), len(value))
        else:
            made = self._make_container(value)
        if made.tag == EXCEPTION:
            self.raise_thrown()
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
        holder = self.keep((_c.JS_NewObject if is_dict else _c.JS_NewArray)(self._context))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            made = self._make(key), self._make(item)
            if _c.JS_DefinePropertyValueValue(self._context, holder.value, *made, PLAIN_PROPERTY) < 0:
                self.raise_thrown()
        return _c.JS_DupValue(self._context, holder.value)
