"""JavaScript values as MessagePack: their form between processes and in the log.

The extension types are specified with `Value.packed` in the schema. `unpack` leaves them as they
are, which loses nothing; `to_python` gives what a Python program expects.
"""

import datetime
import functools
from collections.abc import Callable, Iterable
from typing import Any

import msgpack
import msgspec

ExtType = msgpack.ExtType
UNDEFINED, DATE, BIGINT, MAP, SET = range(5)
MAX_DEPTH = 200
MAX_SAFE_INTEGER = 2**53 - 1
UNDEFINED_VALUE = ExtType(UNDEFINED, b"")
PACKED_UNDEFINED: bytes = msgpack.packb(UNDEFINED_VALUE)
PACKED_NULL: bytes = msgpack.packb(None)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MILLISECOND = datetime.timedelta(milliseconds=1)


def pack(value: object) -> bytes:
    packed: bytes = msgpack.Packer(unicode_errors="surrogatepass", buf_size=256).pack(value)
    return packed


def unpack(packed: bytes) -> Any:
    """Raises ValueError for anything but one well-formed value."""
    return msgpack.unpackb(packed, unicode_errors="surrogatepass")


def extensions(code: int, contents: Iterable[object]) -> list[Any]:
    """A date, a map or a set for each of those contents."""
    packer = msgpack.Packer(unicode_errors="surrogatepass", buf_size=256)
    return [ExtType._make((code, packer.pack(content))) for content in contents]


def bigint(number: int) -> Any:
    return ExtType(BIGINT, f"{number:x}".encode())


class Map(dict[Any, Any]):
    """A JavaScript Map."""


class Pairs(list[tuple[Any, Any]]):
    """A JavaScript Map whose keys a dict cannot hold apart."""


class Members(list[Any]):
    """A JavaScript Set whose members a set cannot hold apart."""


def to_python(packed: bytes) -> Any:
    try:
        return _decode_quickly(packed)
    except ValueError:  # msgspec is twice as quick as msgpack, but refuses a lone surrogate
        return _decode_any_text(packed)


def _extension(decode: Callable[[Any], Any], code: int, data: bytes | memoryview) -> Any:
    if code == UNDEFINED:
        return None
    if code == BIGINT:
        return int(bytes(data), 16)
    content = decode(data)
    if code == DATE:
        try:
            return _EPOCH + _MILLISECOND * content
        except (OverflowError, ValueError):
            return float(content)  # invalid, or outside the years 1 to 9999
    if code == MAP:
        return _hashed(Map, Pairs(zip(content[::2], content[1::2], strict=True)))
    return _hashed(set, Members(content))


_decode_quickly: Callable[[Any], Any] = msgspec.msgpack.Decoder(
    ext_hook=lambda code, data: _extension(_decode_quickly, code, data)
).decode


def _decode_any_text(packed: bytes) -> Any:
    """`unpackb` takes 40 KB of C stack, which maps within maps would overflow. An Unpacker takes none."""
    hook = functools.partial(_extension, _decode_any_text)
    unpacker = msgpack.Unpacker(unicode_errors="surrogatepass", ext_hook=hook, max_buffer_size=len(packed))
    unpacker.feed(packed)
    return unpacker.unpack()


def _hashed(kind: type, items: list[Any]) -> Any:
    try:
        hashed = kind(items)
    except TypeError:
        return items
    return hashed if len(hashed) == len(items) else items  # Python takes true for 1
