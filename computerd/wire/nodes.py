"""Between packed values and the schema's `Value`."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from computerd.wire import values
from computerd.wire.rpc import Fields
from computerd.wire.values import ExtType

MAX_NODES = 500_000
MAX_NODE_BYTES = 44 << 20
NODE_BYTES = 24  # a node, and the padding of what it points to


class _TooCostly(Exception):
    """Each Map or Set around some content takes another copy of it to unpack."""


def to_field(packed: bytes, *, keep_packed: bool) -> Fields:
    if not keep_packed:
        with contextlib.suppress(_TooCostly):
            nodes = list(itertools.islice(_nodes(values.unpack(packed)), MAX_NODES + 1))
            if len(nodes) <= MAX_NODES and len(packed) + len(nodes) * NODE_BYTES <= MAX_NODE_BYTES:
                return {"nodes": nodes}
    return {"packed": packed}


def from_field(field: Fields | None) -> bytes:
    """Raises ValueError for a table that is not one whole value."""
    if not field or not any(field.values()):
        return values.PACKED_UNDEFINED
    if "packed" in field:
        return bytes(field["packed"])
    nodes = iter(field["nodes"])
    value = _value(nodes, 0)
    if next(nodes, None) is not None:
        raise ValueError("nodes are left over after the value")
    return values.pack(value)


def _nodes(root: Any) -> Iterator[Fields]:
    stack, copied = [iter((root,))], 0
    while stack:
        for value in stack[-1]:
            if type(value) is ExtType and (copied := copied + len(value.data)) > 2 * MAX_NODE_BYTES:
                raise _TooCostly
            node, contents = _node(value)
            yield node
            if contents:
                stack.append(iter(contents))
                break
        else:
            stack.pop()


def _node(value: Any) -> tuple[Fields, Any]:
    kind = type(value)
    if kind is str:
        try:
            value.encode()
        except UnicodeEncodeError:
            return {"utf16": value.encode("utf-16-le", "surrogatepass")}, None
        return {"text": value}, None
    if kind is int or kind is float:
        return {"number": float(value)}, None
    if kind is dict:
        return {"object": len(value)}, list(itertools.chain.from_iterable(value.items()))
    if kind is list:
        return {"array": len(value)}, value
    if kind is bool:
        return {"boolean": value}, None
    if kind is bytes:
        return {"bytes": value}, None
    if value is None:
        return {"null": None}, None
    if kind is not ExtType or value.code > values.SET:
        raise ValueError("the value holds an unknown type")
    if value.code == values.UNDEFINED:
        return {"undefined": None}, None
    if value.code == values.BIGINT:
        return {"bigint": f"{int(value.data, 16):x}"}, None
    content = values.unpack(value.data)
    if value.code == values.DATE and isinstance(content, int | float):
        return {"date": float(content)}, None
    if value.code == values.DATE or not isinstance(content, list):
        raise ValueError("the value holds a malformed date, map or set")
    return {"map": len(content) // 2} if value.code == values.MAP else {"set": len(content)}, content


def _value(nodes: Iterator[Fields], depth: int) -> Any:
    node = next(nodes, None)
    if node is None or len(node) != 1:
        raise ValueError("the nodes end before the value does")
    if depth > values.MAX_DEPTH:
        raise ValueError(f"the value nests deeper than {values.MAX_DEPTH} levels")
    [(kind, content)] = node.items()
    match kind:
        case "undefined":
            return values.UNDEFINED_VALUE
        case "utf16":
            return bytes(content).decode("utf-16-le", "surrogatepass")
        case "bigint":
            return values.bigint(int(content, 16))
        case "date":
            return ExtType(values.DATE, values.pack(content))
        case "array" | "set" | "object" | "map":
            items = [
                _value(nodes, depth + 1) for _ in range(content * (2 if kind in ("object", "map") else 1))
            ]
            if kind == "object":
                if not all(isinstance(key, str) for key in items[::2]):
                    raise ValueError("an object's key is not a string")
                return dict(zip(items[::2], items[1::2], strict=True))
            return (
                items
                if kind == "array"
                else ExtType(values.SET if kind == "set" else values.MAP, values.pack(items))
            )
    return content
