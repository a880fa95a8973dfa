"""Reads the values that js/core/values.js prepared."""

import json
from collections.abc import Sequence
from typing import Any

from computerd.protocol import values
from computerd.protocol.values import ExtType

TAG = "\0"
_CONTAINERS = {"date": values.DATE, "map": values.MAP, "set": values.SET}


def read(prepared: Any, lists: Sequence[Any] = ()) -> Any:
    """`lists` are those that columns.py has read in its place."""
    if type(prepared) is not list:
        return prepared
    text, has_tags = prepared[:2]
    if not has_tags:
        return json.loads(text)

    def revive(fields: dict[str, Any]) -> Any:
        if TAG not in fields:
            return fields
        tag, content = fields[TAG]
        match tag:
            case "bytes" | "text":
                return prepared[content]
            case "list":
                return lists[content]
            case "undefined":
                return values.UNDEFINED_VALUE
            case "number":
                return float(content)
            case "integer":
                return int(content, 16)
            case "bigint":
                return ExtType(values.BIGINT, content.encode())
            case "fields":
                return dict(zip(*content, strict=True))
            case "object":  # up to runtime 3
                return dict(content)
        return ExtType(_CONTAINERS[tag], values.pack(content))

    return json.loads(text, object_hook=revive)
