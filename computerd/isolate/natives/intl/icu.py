"""The C API of the ICU that the icu4py wheel bundles. Its Python classes cover too little of ICU."""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

import cffi
import icu4py.messageformat

from computerd.errors import GuestError

T = TypeVar("T")
Handle = Any  # a cffi pointer to an ICU object
Span = tuple[str, int, int]  # a part's type, start and end, in UTF-16 code units

_VERSION_SUFFIX = "_78"  # ICU adds its major version to every symbol, so another one fails to link
_BUFFER_OVERFLOW = 15
_OUT_OF_MEMORY = 7
_NO_DATA_FILES = 3
_BUFFER_LENGTH = 256
_CACHED_OBJECTS = 512  # room for a loop over every currency or time zone

ffi = cffi.FFI()
NULL = ffi.NULL
# Looking a symbol up in an extension module also searches the libraries it links to.
library: Any = ffi.dlopen(icu4py.messageformat.__file__)


class _Functions:
    """The declared functions, by their names in ICU's headers."""

    def __getattr__(self, name: str) -> Any:
        function = getattr(library, name + _VERSION_SUFFIX)
        setattr(self, name, function)
        return function


c = _Functions()


def declare(prototypes: str) -> None:
    """Parsing C is slow, so each module declares only what it calls."""
    ffi.cdef(re.sub(r"(?=\()", _VERSION_SUFFIX, prototypes))


declare("""
    const char *u_errorName(int);
    void udata_setFileAccess(int, int *);
    void uloc_setDefault(const char *, int *);
    void ucal_setDefaultTimeZone(const char16_t *, int *);
    const char *uenum_next(void *, int *, int *);
    void uenum_close(void *);
""")

_status = ffi.new("int *")
_utf16_buffer = ffi.new("char16_t[]", _BUFFER_LENGTH)
_ascii_buffer = ffi.new("char[]", _BUFFER_LENGTH)


def decode(name: Any) -> str:
    return str(ffi.string(name), "ascii")  # type: ignore[arg-type]


def _failure() -> Exception:
    if _status[0] == _OUT_OF_MEMORY:
        return MemoryError()
    reason = decode(c.u_errorName(_status[0]))
    return GuestError(f"Intl cannot handle this locale, option or value ({reason})", name="RangeError")


def call(function: Callable[..., Any], *args: object) -> Any:
    """Calls a function whose last parameter is an error code. Negative codes are only warnings."""
    _status[0] = 0
    result = function(*args, _status)
    if _status[0] > 0:
        raise _failure()
    return result


def create(opener: Callable[..., Any], closer: Callable[..., Any], *args: object) -> Handle:
    return ffi.gc(call(opener, *args), closer)


def _fill(buffer: Any, write: Callable[..., Any], args: tuple[object, ...]) -> Any:
    _status[0] = 0
    length = write(*args, buffer, _BUFFER_LENGTH, _status)
    if _status[0] == _BUFFER_OVERFLOW:
        buffer = ffi.new(ffi.typeof(buffer), length + 1)
        length = call(write, *args, buffer, length + 1)
    elif _status[0] > 0:
        raise _failure()
    return ffi.unpack(buffer, length)


def read_text(write: Callable[..., Any], *args: object) -> str:
    """What `write(*args, buffer, capacity, status)` puts in a UTF-16 buffer."""
    text: str = _fill(_utf16_buffer, write, args)
    return text


def read_bytes(write: Callable[..., Any], *args: object) -> bytes:
    data: bytes = _fill(_ascii_buffer, write, args)
    return data


def read_names(opener: Callable[..., Any], *args: object) -> Iterator[str]:
    names = create(opener, c.uenum_close, *args)
    while name := call(c.uenum_next, names, NULL):
        yield decode(name)


def utf16(text: str) -> tuple[Any, int]:
    """A pointer and a length, so that NUL is a character like any other."""
    units = ffi.new("char16_t[]", text)
    return units, len(units) - 1


def cached_by_spec(build: Callable[..., T]) -> Callable[[str], T]:
    """Turns `build(a, b)` into a cached function of the JSON text `[a, b]`."""
    return lru_cache(_CACHED_OBJECTS)(lambda spec: build(*json.loads(spec)))


# ICU would otherwise consult ICU_DATA, LANG, TZ and /etc/localtime.
call(c.udata_setFileAccess, _NO_DATA_FILES)
call(c.uloc_setDefault, b"en_US")
call(c.ucal_setDefaultTimeZone, "UTC")
