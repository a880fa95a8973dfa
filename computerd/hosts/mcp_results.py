"""What an MCP tool sent, as a cell's value or error. Only what repeats another part is left out."""

import base64
import json
import operator
from collections.abc import Callable, Iterator
from typing import Any

from mcp import types
from mcp.shared.exceptions import MCPError

from computerd import fairness
from computerd.errors import GuestError
from computerd.protocol import records
from computerd.protocol.values import MAX_SAFE_INTEGER

TEXT_KEY = "$text"
MAX_QUOTED_DATA = 1000  # characters of base64 in an error's message


def size_of(result: types.CallToolResult) -> int:
    """Roughly. Structured content is measured by the text that repeats it. Alone, it counts as large."""
    if result.structured_content and not result.content:
        return fairness.LARGE_BYTES
    return sum(len(getattr(block, "text", None) or getattr(block, "data", "")) for block in result.content)


def whole(result: types.CallToolResult) -> Any:
    """In MCP's own form, whether or not the tool failed."""
    return _exact(result.model_dump(by_alias=True, exclude_unset=True))


def value(label: str, result: types.CallToolResult) -> Any:
    """Structured content, or else the text; with other content, a list of the parts."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    others = [block for block in result.content if not isinstance(block, types.TextContent)]
    structured = result.structured_content
    if result.is_error:
        raise _failure(label, texts, structured, others)
    if structured is not None:
        parts = [_exact(structured), *map(_block, others)]
        if text := "\n".join(_unrepeated(texts, structured)):
            if isinstance(structured, dict) and TEXT_KEY not in structured:
                parts[0][TEXT_KEY] = text
            else:
                parts.append(text)
    elif others:
        parts = [*map(_block, result.content)]
    else:
        return "\n".join(texts) if texts else None
    return parts[0] if len(parts) == 1 else parts


def refusal(label: str, error: MCPError) -> GuestError:
    details = [] if error.error.data is None else [_json(error.error.data)]
    return _error([f"{label}: {error.message} ({error.code})", *details])


def _failure(label: str, texts: list[str], structured: Any, others: list[Any]) -> GuestError:
    """Its text, then a line of JSON for each other part."""
    lines = [*filter(None, texts)]
    if structured not in (None, {}) and not any(_says(text, structured, operator.eq) for text in texts):
        lines.append(_json(structured))
    for block in others:
        fields = block.model_dump(by_alias=True, exclude_none=True)
        for holder, key in (fields, "data"), (fields.get("resource", {}), "blob"):
            if len(holder.get(key, "")) > MAX_QUOTED_DATA:
                holder[key] = "[left out: a call with { raw: true } as its second argument returns it]"
        lines.append(_json(fields))
    return _error(lines or [f"{label} failed, and did not say why"])


def _error(lines: list[str]) -> GuestError:
    return GuestError(records.well_formed("\n".join(lines)), code="ERR_TOOL_FAILED")


def _json(data: Any) -> str:
    return json.dumps(_exact(data), ensure_ascii=False)


def _unrepeated(texts: list[str], structured: Any) -> list[str]:
    """The texts that do not merely repeat the structured content."""
    forms = [structured]
    if isinstance(structured, dict) and len(structured) == 1:  # SDKs wrap what is no object
        forms += structured.values()
    items = list(_items(forms[-1]))  # and send a block for each item of a list
    if len(items) == len(texts) and all(map(_says, texts, items)):
        return []
    fields = structured.values() if isinstance(structured, dict) else ()
    known = {field for field in fields if isinstance(field, str)}
    return [text for text in texts if text not in known and not any(_says(text, form) for form in forms)]


def _items(data: Any) -> Iterator[Any]:
    if isinstance(data, list):
        for item in data:
            yield from _items(item)
    elif data is not None:
        yield data


def _is_within(said: Any, data: Any) -> bool:
    """The structured form may have more fields, such as a schema's defaults."""
    if said == data:
        return True
    if isinstance(said, dict) and isinstance(data, dict):
        return all(key in data and _is_within(item, data[key]) for key, item in said.items())
    if isinstance(said, list) and isinstance(data, list):
        return len(said) == len(data) and all(map(_is_within, said, data))
    return False


def _says(text: str, data: Any, agrees: Callable[[Any, Any], bool] = _is_within) -> bool:
    try:
        return text == data or agrees(json.loads(text), data)
    except (ValueError, RecursionError):
        return False


def _block(block: types.ContentBlock) -> Any:
    if isinstance(block, types.TextContent):
        return block.text
    source = block.resource if isinstance(block, types.EmbeddedResource) else block
    fields = source.model_dump(by_alias=True, exclude_none=True, exclude={"meta", "annotations"})
    if (encoded := fields.pop("data", fields.pop("blob", None))) is not None:
        fields["data"] = base64.b64decode(encoded)
    return {"type": block.type, **fields}


def _exact(data: Any) -> Any:
    """An integer that JavaScript would round, such as a 64-bit id, becomes its digits."""
    kind = type(data)
    if kind is dict:
        return {key: _exact(item) for key, item in data.items()}
    if kind is list:
        return [_exact(item) for item in data]
    return str(data) if kind is int and abs(data) > MAX_SAFE_INTEGER else data
