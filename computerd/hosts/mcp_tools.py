"""An MCP tool as a JavaScript function: its names, its signature and its arguments."""

import collections
import json
import re
import sys
from collections.abc import Sequence
from typing import Any

from mcp import types

from computerd.errors import GuestError
from computerd.hosts.module import HostFunction
from computerd.protocol import records

MAX_TYPE_DEPTH = 6
MAX_TYPE_NODES = 300  # references can make a short schema stand for a vast one
_IDENTIFIER = re.compile(r"[A-Za-z_$][A-Za-z0-9_$]*\Z")
_RESERVED = re.compile(
    "arguments|await|break|case|catch|class|const|continue|debugger|default|delete|do|else|enum|eval|export|"
    "extends|false|finally|for|function|if|implements|import|in|instanceof|interface|let|new|null|package|"
    "private|protected|public|return|static|super|switch|this|throw|true|try|typeof|var|void|while|with|yield"
)
_SCALARS = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean", "null": "null"}


def by_function_name(tools: Sequence[types.Tool]) -> dict[str, types.Tool]:
    """Each under its own name, and under an identifier that no other tool has a claim to."""
    exact = {tool.name: tool for tool in tools if tool.name == records.well_formed(tool.name)}
    claims = collections.Counter(map(_identifier, exact))
    return {_identifier(name): tool for name, tool in exact.items() if claims[_identifier(name)] == 1} | exact


def is_among(function: str, names: Sequence[str]) -> bool:
    """Under either of its tool's names."""
    return _identifier(function) in map(_identifier, names)


def _identifier(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_$]", "_", name)
    if _RESERVED.fullmatch(name):
        return f"{name}_"
    return name if _IDENTIFIER.match(name) else f"_{name}"


def function(name: str, tool: types.Tool) -> HostFunction:
    schema = tool.input_schema
    takes = _TypeWriter(schema).write(schema)
    if takes == "{}":
        takes = "" if schema.keys() & {"properties", "additionalProperties"} else "args?: object"
    signature = f"({takes})"
    if tool.output_schema:
        signature += f" -> {_TypeWriter(tool.output_schema).write(tool.output_schema)}"
    lines = [(tool.description or tool.title or "").strip()]
    for key, field in _part(schema, "properties", dict).items():
        if description := _part(field, "description", str).strip():
            lines.append(f"{key}: {description}")
    texts = name, signature, "\n".join(filter(None, lines))
    # With a server for each workspace, many lists have the same texts.
    name, signature, doc = (sys.intern(records.well_formed(each)) for each in texts)
    return HostFunction(name, signature, doc)


def _part(schema: Any, key: str, kind: type) -> Any:
    """A schema comes from outside: a part of the wrong kind counts as empty."""
    part = schema.get(key) if isinstance(schema, dict) else None
    return part if isinstance(part, kind) else kind()


class _TypeWriter:
    """JSON Schema in TypeScript's notation."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._nodes_left = MAX_TYPE_NODES

    def write(self, schema: Any, depth: int = 0, within: tuple[str, ...] = ()) -> str:
        self._nodes_left -= 1
        if not isinstance(schema, dict) or depth > MAX_TYPE_DEPTH or self._nodes_left < 0:
            return "any"
        if reference := _part(schema, "$ref", str):
            if reference in within:
                return "object"
            return self.write(self._resolve(reference), depth, (*within, reference))
        if choices := [schema["const"]] if "const" in schema else _part(schema, "enum", list):
            return " | ".join(map(_literal, choices))
        if "properties" not in schema:
            for key, link in ("anyOf", " | "), ("oneOf", " | "), ("allOf", " & "):
                if parts := _part(schema, key, list):
                    return link.join(dict.fromkeys(self.write(part, depth + 1, within) for part in parts))
        kinds = _part(schema, "type", list) or [schema.get("type", "properties" in schema and "object")]
        return " | ".join(self._of_kind(str(kind), schema, depth + 1, within) for kind in kinds)

    def _resolve(self, reference: str) -> Any:
        document, _, pointer = reference.partition("#")
        found = {} if document else self._root
        for step in pointer.split("/")[1:]:
            found = _part(found, step.replace("~1", "/").replace("~0", "~"), dict)
        return found

    def _of_kind(self, kind: str, schema: dict[str, Any], depth: int, within: tuple[str, ...]) -> str:
        if kind == "array":
            if places := _part(schema, "prefixItems", list) or _part(schema, "items", list):
                return f"[{', '.join(self.write(each, depth, within) for each in places)}]"
            item = self.write(schema.get("items"), depth, within)
            return f"({item})[]" if " | " in item or " & " in item else f"{item}[]"
        if kind != "object":
            return _SCALARS.get(kind, "any")
        required = set(map(str, _part(schema, "required", list)))
        fields = []
        for key, field in _part(schema, "properties", dict).items():
            text = key if _IDENTIFIER.match(key) else _literal(key)
            text += f"{'' if key in required else '?'}: {self.write(field, depth, within)}"
            default = field.get("default") if isinstance(field, dict) else None
            fields.append(text if default is None else f"{text} = {_literal(default)}")
        if others := schema.get("additionalProperties"):
            fields.append(f"[key: string]: {self.write(others, depth, within)}")
        return f"{{{', '.join(fields)}}}" if fields or depth == 1 else "object"


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def arguments(label: str, args: list[Any]) -> tuple[dict[str, Any], bool]:
    """What JSON can carry to the tool, and whether the result is wanted raw."""
    mapped = len(args) == 3 and type(args[1]) is int and isinstance(args[2], list)  # by `items.map(tool)`
    options = args[1:] in ([{"raw": True}], [{"raw": False}])
    fields = {} if not args or args[0] is None else args[0]
    if not isinstance(fields, dict) or (len(args) > 1 and not mapped and not options):
        message = f"{label} takes one object of named arguments, and optionally {{ raw: true }}"
        raise GuestError(message, name="TypeError")
    try:
        json.dumps(fields, ensure_ascii=False).encode()
    except TypeError:
        advice = 'send text, such as Buffer.from(bytes).toString("base64")'
        raise GuestError(f"{label} cannot take bytes: {advice}", name="TypeError") from None
    except UnicodeEncodeError:
        raise GuestError(
            f"{label} cannot take a lone surrogate: see toWellFormed()", name="TypeError"
        ) from None
    return fields, options and bool(args[1]["raw"])
