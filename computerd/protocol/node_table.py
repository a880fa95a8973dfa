"""Lays out a packed value as the schema's `Value.nodes`, in Cap'n Proto's wire format.

Setting a node through pycapnp takes a microsecond, on the event loop. These bytes can be made on any thread,
and the library then copies them in one call.
"""

import itertools
import struct
from collections.abc import Iterable
from typing import Any

from computerd.protocol import values
from computerd.protocol.values import ExtType

MAX_NODES = 500_000
MAX_NODE_BYTES = 44 << 20
NODE_BYTES = 24  # two words of data, and a pointer

# The members of the union, in the schema's order.
UNDEFINED, NULL, BOOLEAN, NUMBER, TEXT, UTF16, BYTES, BIGINT, DATE, ARRAY, OBJECT, MAP, SET = range(13)
_simple = struct.Struct("<H?21x").pack
_number = struct.Struct("<H6xd8x").pack
_container = struct.Struct("<H6xI12x").pack
_pointing = struct.Struct("<H14xII").pack
_pointer = struct.Struct("<II").pack
_flattened = itertools.chain.from_iterable
_LIST, _FAR = 1, 2  # kinds of pointer
_OF_BYTES, _OF_STRUCTS = 2, 7  # kinds of list
_CONSTANTS = {None: _simple(NULL, False), False: _simple(BOOLEAN, False), True: _simple(BOOLEAN, True)}
_PADDING = [bytes(8 - size % 8) for size in range(8)]  # to a whole word, and at least a text's closing NUL


class _TooLarge(Exception):
    pass


def segments(packed: bytes) -> list[bytes] | None:
    """A message whose root is the `Value`, or None if it is too large. Raises ValueError for a bad value."""
    table = _Table(min(MAX_NODES, (MAX_NODE_BYTES - len(packed)) // NODE_BYTES))
    try:
        table.add([values.unpack(packed)], 1)
    except _TooLarge:
        return None
    except RecursionError:
        raise ValueError("the value nests too deep") from None
    return [_head(len(table.nodes)) + b"".join(table.nodes), bytes(table.contents)]


class _Table:
    def __init__(self, most_nodes: int) -> None:
        self.nodes: list[bytes] = []
        self.contents = bytearray()  # the second segment, with all text and bytes
        self._texts: dict[str, bytes] = {}  # a pointer into another segment is absolute, so a node can repeat
        self._room = most_nodes
        self._copied = 0  # each Map or Set around some content takes another copy of it to unpack

    def add(self, items: Iterable[Any], count: int) -> None:
        self._room -= count
        if self._room < 0:
            raise _TooLarge
        append, texts = self.nodes.append, self._texts
        for item in items:
            kind = type(item)
            if kind is str:
                append(texts.get(item) or self._text(item))
            elif kind is int or kind is float:
                append(_number(NUMBER, item))
            elif kind is dict:
                append(_container(OBJECT, len(item)))
                self.add(_flattened(item.items()), 2 * len(item))
            elif kind is list:
                append(_container(ARRAY, len(item)))
                self.add(item, len(item))
            elif kind is bool or item is None:
                append(_CONSTANTS[item])
            elif kind is bytes:
                append(self._content(BYTES, item, len(item)))
            elif kind is ExtType and item.code <= values.SET:
                self._add_extension(*item)
            else:
                raise ValueError("the value holds an unknown type")

    def _add_extension(self, code: int, data: bytes) -> None:
        if code == values.UNDEFINED:
            self.nodes.append(_simple(UNDEFINED, False))
        elif code == values.BIGINT:
            digits = b"%x" % int(data, 16)
            self.nodes.append(self._content(BIGINT, digits, len(digits) + 1))
        else:
            self._copied += len(data)
            if self._copied > 2 * MAX_NODE_BYTES:
                raise _TooLarge
            self._add_unpacked(code, values.unpack(data))

    def _add_unpacked(self, code: int, content: Any) -> None:
        if code == values.DATE and isinstance(content, int | float):
            self.nodes.append(_number(DATE, content))
        elif code != values.DATE and type(content) is list and (code == values.SET or len(content) % 2 == 0):
            is_set = code == values.SET
            self.nodes.append(_container(SET, len(content)) if is_set else _container(MAP, len(content) // 2))
            self.add(content, len(content))
        else:
            raise ValueError("the value holds a malformed date, map or set")

    def _text(self, text: str) -> bytes:
        try:
            encoded = text.encode()
            node = self._content(TEXT, encoded, len(encoded) + 1)
        except UnicodeEncodeError:
            encoded = text.encode("utf-16-le", "surrogatepass")
            node = self._content(UTF16, encoded, len(encoded))
        self._texts[text] = node
        return node

    def _content(self, kind: int, content: bytes, size: int) -> bytes:
        """Stores it, and gives its node. The `size` of a text includes its closing NUL."""
        contents = self.contents
        node = _pointing(kind, len(contents) | _FAR, 1)
        contents += _pointer(_LIST, size << 3 | _OF_BYTES)
        contents += content
        contents += _PADDING[len(content) & 7]
        return node


def _head(count: int) -> bytes:
    """What comes before so many nodes."""
    root = _pointer(0, 1 | 1 << 16)  # to a struct with a word of data, and a pointer
    value = bytes(8) + _pointer(_LIST, 3 * count << 3 | _OF_STRUCTS)  # `nodes` is the union's member 0
    return root + value + _pointer(count << 2, 2 | 1 << 16)  # how many there are, and the size of each
