"""Reads the schema's `Value`, as a client sent it. node_table.py writes one."""

from collections.abc import Iterator
from typing import Any

from computerd.protocol import values
from computerd.protocol.node_table import NODE_BYTES
from computerd.protocol.values import ExtType

Fields = dict[str, Any]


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
