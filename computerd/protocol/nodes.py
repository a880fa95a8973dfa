"""Between packed values and the schema's `Value`."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from computerd.protocol import values
from computerd.protocol.steps import Steps
from computerd.protocol.values import ExtType
from computerd.rpc.structs import Fields, Rows

MAX_NODES = 500_000
MAX_NODE_BYTES = 44 << 20
NODE_BYTES = 24  # a node, and the padding of what it points to
NODES_PER_STEP = 128


def to_field(packed: bytes, *, keep_packed: bool) -> Steps[Fields]:
    """Raises ValueError for what is not a value, unless it is kept packed."""
    if keep_packed:
        return {"packed": packed}
    most_nodes = min(MAX_NODES, (MAX_NODE_BYTES - len(packed)) // NODE_BYTES)
    kinds: list[str] = []
    contents: list[Any] = []
    stack: list[Iterator[Any]] = [iter(((yield from values.unpack_in_steps(packed)),))]
    copied = 0  # each Map or Set around some content takes another copy of it to unpack
    while stack:
        for value in stack[-1]:
            if len(kinds) % NODES_PER_STEP == 0:
                yield
            copied += len(value.data) if type(value) is ExtType else 0
            if len(kinds) >= most_nodes or copied > 2 * MAX_NODE_BYTES:
                return {"packed": packed}
            kind, content, inner = (yield from _extension(value)) if type(value) is ExtType else _node(value)
            kinds.append(kind)
            contents.append(content)
            if inner:
                stack.append(iter(inner))
                break
        else:
            stack.pop()
    return {"nodes": Rows(range(len(kinds)), lambda index: {kinds[index]: contents[index]})}


_Node = tuple[str, Any, Iterable[Any] | None]  # the union's field, its content, and the values that follow


def _node(value: Any) -> _Node:
    kind = type(value)
    if kind is str:
        try:
            value.isascii() or value.encode()
        except UnicodeEncodeError:
            return "utf16", value.encode("utf-16-le", "surrogatepass"), None
        return "text", value, None
    if kind is int or kind is float:
        return "number", float(value), None
    if kind is dict:
        return "object", len(value), itertools.chain.from_iterable(value.items())
    if kind is list:
        return "array", len(value), value
    if kind is bool:
        return "boolean", value, None
    if kind is bytes:
        return "bytes", value, None
    if value is None:
        return "null", None, None
    raise ValueError("the value holds an unknown type")


def _extension(value: Any) -> Steps[_Node]:
    if value.code > values.SET:
        raise ValueError("the value holds an unknown type")
    if value.code == values.UNDEFINED:
        return "undefined", None, None
    if value.code == values.BIGINT:
        return "bigint", f"{int(value.data, 16):x}", None
    content = yield from values.unpack_in_steps(value.data)
    if value.code == values.DATE and isinstance(content, int | float):
        return "date", float(content), None
    if value.code == values.DATE or not isinstance(content, list):
        raise ValueError("the value holds a malformed date, map or set")
    return ("map", len(content) // 2, content) if value.code == values.MAP else ("set", len(content), content)


def from_field(field: Fields | None) -> Steps[Any]:
    """The value, as `values.unpack` gives it. Raises ValueError for anything but one whole value."""
    if not field or not any(field.values()):
        return values.UNDEFINED_VALUE
    if "packed" in field:
        return (yield from values.unpack_in_steps(field["packed"]))
    nodes = iter(field["nodes"])
    value = yield from _value(nodes, 0)
    if next(nodes, None) is not None:
        raise ValueError("nodes are left over after the value")
    return value


def _value(nodes: Iterator[Fields], depth: int) -> Steps[Any]:
    node = next(nodes, None)
    if node is None or len(node) != 1:
        raise ValueError("the nodes end before the value does")
    if depth > values.MAX_DEPTH:
        raise ValueError(f"the value nests deeper than {values.MAX_DEPTH} levels")
    kind, content = node.popitem()
    match kind:
        case "undefined":
            return values.UNDEFINED_VALUE
        case "utf16":
            return bytes(content).decode("utf-16-le", "surrogatepass")
        case "bigint":
            return values.bigint(int(content, 16))
        case "date":
            return ExtType(values.DATE, values.pack(content))
        case "object":
            fields = {}
            for _ in range(content):
                key = yield from _value(nodes, depth + 1)
                if not isinstance(key, str):
                    raise ValueError("an object's key is not a string")
                fields[key] = yield from _value(nodes, depth + 1)
                yield
            return fields
        case "array" | "set" | "map":
            items = []
            for _ in range(content * (2 if kind == "map" else 1)):
                items.append((yield from _value(nodes, depth + 1)))
                yield
            if kind == "array":
                return items
            return ExtType(values.SET if kind == "set" else values.MAP, values.pack(items))
    return content
