"""A cell's result as text, images and fields for a model."""

import dataclasses
import json
from typing import Any

from computerd import fairness
from computerd.client import notation, render, wording
from computerd.client.results import Display, Result
from computerd.mcp_server import images
from computerd.mcp_server.images import Image
from computerd.mcp_server.pager import Pager, call_text
from computerd.mcp_server.tool import Answer, Context

FIELDS = {"value": None, "value_json_id": "string", "error": "object", "execution_count": "integer"}
MAX_VALUE_JSON = 64_000  # characters, in a structured result
_BETTER_THAN_PLAIN = ("text/markdown", "application/json")
_MAX_PACKED_PER_CHARACTER = 10
_MAX_ERROR_CHARACTERS = 1000


async def answer(result: Result, context: Context, advice: str = "") -> Answer:
    text, fields = await fairness.run(size_of(result), _told, result, context.pager, context.structured)
    failed = result.error is not None and not result.is_waiting
    return Answer(["\n".join(filter(None, [text, advice]))], failed, images_of(result), fields)


def size_of(result: Result) -> int:
    texts = (each.text for each in result.logs.entries)
    contents = (content for each in result.results for content in each.data.values())
    return len(result.packed) + sum(map(len, texts)) + sum(map(len, contents))


def _told(result: Result, pager: Pager, structured: bool) -> tuple[str, dict[str, Any]]:
    return _text(result, pager), _fields(result, pager) if structured else {}


def _text(result: Result, pager: Pager) -> str:
    """Logs, displays, and the value or error, which share the pager's room."""
    texts, packed = _sections(result, pager)
    texts += filter(None, [wording.printable(render.calls_text(result))])
    value = notation.value_text(packed, pager.max_characters) if packed else ""
    room = share([*map(len, texts), len(value)], pager.max_characters)
    texts = [pager.fit(text, room) for text in texts]
    if value:
        shown = value if len(value) <= room else notation.value_text(packed, room)
        texts.append(f"=> {shown}{_rest_of_value(packed, shown, pager)}")
    return "\n".join(texts) or "=> undefined"


def _fields(result: Result, pager: Pager) -> dict[str, Any]:
    """For programs. The text beside them has the logs, the displays and the stack."""
    fields: dict[str, Any] = {"execution_count": result.execution_count}
    if result.error:
        parts = dataclasses.asdict(result.error).items()
        fields["error"] = {
            name: wording.clip(part, _MAX_ERROR_CHARACTERS) if isinstance(part, str) else part
            for name, part in parts
            if part and name != "stack"
        }
    if packed := result.packed:
        value = notation.value_json(packed) if len(packed) <= MAX_VALUE_JSON else None
        if len(packed) <= MAX_VALUE_JSON and _can_travel(value):
            fields["value"] = value
        else:
            fields["value_json_id"] = pager.keep(lambda: json.dumps(notation.value_json(packed)), len(packed))
    return fields


def _can_travel(value: Any) -> bool:
    """The SDKs refuse half of a surrogate pair, and deep nesting."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return (
        len(text) <= MAX_VALUE_JSON
        and text.encode(errors="replace").decode() == text
        and _is_within(value, 60)
    )


def _is_within(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    members = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_is_within(each, levels - 1) for each in members)


def whole_text(result: Result, pager: Pager) -> str:
    texts, packed = _sections(result, pager)
    return "\n".join([*texts, f"=> {notation.value_text(packed)}"] if packed else texts)


def images_of(result: Result) -> list[Image]:
    return list(filter(None, map(_image, result.results)))


def _sections(result: Result, pager: Pager) -> tuple[list[str], bytes]:
    """The texts to show, and the packed value. A string of several lines is shown unescaped, as a text."""
    has_lines = isinstance(result.value, str) and "\n" in result.value
    texts = [
        _logs(result),
        "\n".join(_display(each, pager) for each in result.results),
        render.error_text(result.error) if result.error else "",
        f"=> (string)\n{result.value}" if has_lines else "",
    ]
    return [wording.printable(text) for text in texts if text], b"" if has_lines else result.packed


def share(lengths: list[int], room: int) -> int:
    """The most characters that one part may have. The room that short parts leave goes to long ones."""
    for others, length in zip(range(len(lengths), 0, -1), sorted(lengths), strict=True):
        if length > room // others or others == 1:
            return room // others
        room -= length
    return room


def _logs(result: Result) -> str:
    lines = [
        f"[{entry.level}] {entry.text}" if render.is_warning(entry) else entry.text
        for entry in result.logs.entries
    ]
    if result.logs.dropped:
        lines.append(render.dropped_text(result.logs.dropped))
    return "\n".join(lines)


def _rest_of_value(packed: bytes, shown: str, pager: Pager) -> str:
    """A note, if `shown` is not the whole value. A far larger value is not rendered just to compare."""
    if len(packed) < _MAX_PACKED_PER_CHARACTER * len(shown) and (
        " more " not in shown or shown == notation.value_text(packed)
    ):
        return ""
    key = pager.keep(lambda: notation.value_text(packed), len(packed))
    return f"\n[value cut; all of it: {call_text('read_output', id=key)}]"


def _image(display: Display) -> Image | None:
    """A raster form is preferred to an SVG."""
    forms = [
        Image(kind, content.encode() if isinstance(content, str) else content)
        for kind, content in display.data.items()
        if kind.startswith("image/")
    ]
    return min(forms, key=lambda each: each.mime_type == images.SVG, default=None)


def _display(display: Display, pager: Pager) -> str:
    """`Display.text` may be only the start of another form, which is then shown in its place."""
    if isinstance(source := display.data.get(images.SVG), str):
        key = pager.keep(source, len(source))
        return f"{display.text} [its source: {call_text('read_output', id=key)}]"
    for kind, content in display.data.items():
        if kind == "text/plain" or not isinstance(content, str):
            continue
        if kind in _BETTER_THAN_PLAIN or content.startswith(display.text[:200]):
            return content
    return render.display_text(display)
