"""Between packed values and the schema's `Value`."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from computerd.protocol import values
from computerd.protocol.values import ExtType

MAX_NODES = 500_000
MAX_NODE_BYTES = 44 << 20
NODE_BYTES = 24  # a node, and the padding of what it points to
Fields = dict[str, Any]


def to_field(packed: bytes) -> Fields:
    """As nodes, unless those would be too many. Raises ValueError for what is not a value."""
    most_nodes = min(MAX_NODES, (MAX_NODE_BYTES - len(packed)) // NODE_BYTES)
    nodes: list[Fields] = []
    stack: list[Iterator[Any]] = [iter((values.unpack(packed),))]
    copied = 0  # each Map or Set around some content takes another copy of it to unpack
    while stack:
        for value in stack[-1]:
            copied += len(value.data) if type(value) is ExtType else 0
            if len(nodes) >= most_nodes or copied > 2 * MAX_NODE_BYTES:
                return {"packed": packed}
            kind, content, inner = _extension(value) if type(value) is ExtType else _node(value)
            nodes.append({kind: content})
            if inner:
                stack.append(iter(inner))
                break
        else:
            stack.pop()
    return {"nodes": nodes}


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


def _extension(value: Any) -> _Node:
    if value.code > values.SET:
        raise ValueError("the value holds an unknown type")
    if value.code == values.UNDEFINED:
        return "undefined", None, None
    if value.code == values.BIGINT:
        return "bigint", f"{int(value.data, 16):x}", None
    content = values.unpack(value.data)
    if value.code == values.DATE and isinstance(content, int | float):
        return "date", float(content), None
    if value.code == values.DATE or not isinstance(content, list):
        raise ValueError("the value holds a malformed date, map or set")
    return ("map", len(content) // 2, content) if value.code == values.MAP else ("set", len(content), content)


def size_of(field: Fields | None) -> int:
    return len(field.get("packed", b"")) + NODE_BYTES * len(field.get("nodes", ())) if field else 0


def from_field(field: Fields | None) -> Any:
    """The value, as `values.unpack` gives it. Raises ValueError for anything but one whole value."""
    if not field or not any(field.values()):
        return values.UNDEFINED_VALUE
    if "packed" in field:
        return values.unpack(field["packed"])
    nodes = iter(field["nodes"])
    value = _value(nodes, 0)
    if next(nodes, None) is not None:
        raise ValueError("nodes are left over after the value")
    return value


def _value(nodes: Iterator[Fields], depth: int) -> Any:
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
                key = _value(nodes, depth + 1)
                if not isinstance(key, str):
                    raise ValueError("an object's key is not a string")
                fields[key] = _value(nodes, depth + 1)
            return fields
        case "array" | "set" | "map":
            items = []
            for _ in range(content * (2 if kind == "map" else 1)):
                items.append(_value(nodes, depth + 1))
            if kind == "array":
                return items
            return ExtType(values.SET if kind == "set" else values.MAP, values.pack(items))
    return content
