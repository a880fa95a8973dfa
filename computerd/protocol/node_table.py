"""Lays out a packed value as the schema's `Value.nodes`, in Cap'n Proto's wire format.

Setting a node through pycapnp takes a microsecond, on the event loop. These bytes can be made on any thread,
and the library then copies them in one call.
"""

import itertools
import struct
from collections.abc import Iterator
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
_LIST, _FAR = 1, 2  # kinds of pointer
_OF_BYTES, _OF_STRUCTS = 2, 7  # kinds of list
_CONSTANTS = {None: _simple(NULL, False), False: _simple(BOOLEAN, False), True: _simple(BOOLEAN, True)}
_PADDING = [bytes(8 - size % 8) for size in range(8)]  # to a whole word, and at least a text's closing NUL


class _Contents(dict[str, bytes]):
    """The second segment, which holds all text and bytes. As a dict, it gives the node for a string.

    A pointer into another segment is absolute, so equal strings have equal nodes, which are made once.
    """

    def __init__(self) -> None:
        self.segment = bytearray()

    def __missing__(self, text: str) -> bytes:
        try:
            node = self.node(TEXT, text.encode(), 1)
        except UnicodeEncodeError:
            node = self.node(UTF16, text.encode("utf-16-le", "surrogatepass"))
        self[text] = node
        return node

    def node(self, kind: int, content: bytes, closing_nuls: int = 0) -> bytes:
        node, size = _pointing(kind, len(self.segment) | _FAR, 1), len(content)
        self.segment += _pointer(_LIST, (size + closing_nuls) << 3 | _OF_BYTES) + content + _PADDING[size & 7]
        return node


def segments(packed: bytes) -> list[bytes] | None:
    """A message whose root is the `Value`, or None if it is too large. Raises ValueError for a bad value."""
    room = min(MAX_NODES, (MAX_NODE_BYTES - len(packed)) // NODE_BYTES) - 1
    nodes: list[bytes] = []
    contents = _Contents()
    stack: list[Iterator[Any]] = [iter((values.unpack(packed),))]
    copied = 0  # each Map or Set around some content takes another copy of it to unpack
    while stack:
        if room < 0 or copied > 2 * MAX_NODE_BYTES:
            return None
        for value in stack[-1]:
            kind = type(value)
            if kind is str:
                nodes.append(contents[value])
            elif kind is int or kind is float:
                nodes.append(_number(NUMBER, value))
            elif kind is dict:
                nodes.append(_container(OBJECT, len(value)))
                room -= 2 * len(value)
                stack.append(itertools.chain.from_iterable(value.items()))
                break
            elif kind is list:
                nodes.append(_container(ARRAY, len(value)))
                room -= len(value)
                stack.append(iter(value))
                break
            elif kind is bool or value is None:
                nodes.append(_CONSTANTS[value])
            elif kind is bytes:
                nodes.append(contents.node(BYTES, value))
            else:
                node, members = _extension(value, contents)
                nodes.append(node)
                if members:
                    room, copied = room - len(members), copied + len(value.data)
                    stack.append(iter(members))
                    break
        else:
            stack.pop()
    return [_head(len(nodes)) + b"".join(nodes), bytes(contents.segment)]


def _extension(value: Any, contents: _Contents) -> tuple[bytes, list[Any]]:
    """Its node, and the values that follow."""
    if type(value) is not ExtType or value.code > values.SET:
        raise ValueError("the value holds an unknown type")
    if value.code == values.UNDEFINED:
        return _simple(UNDEFINED, False), []
    if value.code == values.BIGINT:
        return contents.node(BIGINT, b"%x" % int(value.data, 16), 1), []
    content = values.unpack(value.data)
    if value.code == values.DATE and isinstance(content, int | float):
        return _number(DATE, content), []
    if value.code == values.SET and isinstance(content, list):
        return _container(SET, len(content)), content
    if value.code == values.MAP and isinstance(content, list) and len(content) % 2 == 0:
        return _container(MAP, len(content) // 2), content
    raise ValueError("the value holds a malformed date, map or set")


def _head(count: int) -> bytes:
    """What comes before so many nodes."""
    root = _pointer(0, 1 | 1 << 16)  # to a struct with a word of data, and a pointer
    value = bytes(8) + _pointer(_LIST, 3 * count << 3 | _OF_STRUCTS)  # `nodes` is the union's member 0
    return root + value + _pointer(count << 2, 2 | 1 << 16)  # how many there are, and the size of each
