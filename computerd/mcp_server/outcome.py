"""A cell's result as text and images for a model."""

from computerd.client import render
from computerd.client.results import Display, Result
from computerd.mcp_server import images
from computerd.mcp_server.images import Image
from computerd.mcp_server.pager import Pager, call_text

_BETTER_THAN_PLAIN = ("text/markdown", "application/json", "image/svg+xml")
_MAX_PACKED_PER_CHARACTER = 10


def parts(result: Result, pager: Pager) -> list[str | Image]:
    """Logs, displays, and the value or error, which share the pager's room. Then the images."""
    texts, packed = _sections(result)
    texts += filter(None, [render.printable(render.calls_text(result))])
    value = render.value_text(packed, pager.max_characters) if packed else ""
    room = _share([*map(len, texts), len(value)], pager.max_characters)
    texts = [pager.fit(text, room) for text in texts]
    if value:
        shown = value if len(value) <= room else render.value_text(packed, room)
        texts.append(f"=> {shown}{_rest_of_value(packed, shown, pager)}")
    return ["\n".join(texts) or "=> undefined", *pager.fit_images(images_of(result))]


def whole_text(result: Result) -> str:
    texts, packed = _sections(result)
    return "\n".join([*texts, f"=> {render.value_text(packed)}"] if packed else texts)


def images_of(result: Result) -> list[Image]:
    return [image for image in map(_image, result.results) if image and len(image.data) <= images.MAX_BYTES]


def _sections(result: Result) -> tuple[list[str], bytes]:
    """What is text already, and the value unless it is among that: lines of text read best unescaped."""
    has_lines = isinstance(result.value, str) and "\n" in result.value
    texts = [
        _logs(result),
        "\n".join(map(_display, result.results)),
        render.error_text(result.error) if result.error else "",
        f"=> (string)\n{result.value}" if has_lines else "",
    ]
    return [render.printable(text) for text in texts if text], b"" if has_lines else result.packed


def _share(lengths: list[int], room: int) -> int:
    """The most that one part may have. What short parts leave goes to the long."""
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
    if len(packed) < _MAX_PACKED_PER_CHARACTER * len(shown) and (
        " more " not in shown or shown == render.value_text(packed)
    ):
        return ""
    key = pager.keep(lambda: render.value_text(packed), len(packed))
    return f"\n[value cut; all of it: {call_text('read_output', id=key)}]"


def _image(display: Display) -> Image | None:
    contents = (content for kind, content in display.data.items() if kind.startswith("image/"))
    found = (images.recognize(content) for content in contents if isinstance(content, bytes))
    return next(filter(None, found), None)


def _display(display: Display) -> str:
    """`Display.text` may be only the start of another form, which is then shown in its place."""
    image = _image(display)
    if image and len(image.data) > images.MAX_BYTES:
        return images.too_large(image.mime_type, len(image.data))
    for kind, content in display.data.items():
        if image or kind == "text/plain" or not isinstance(content, str):
            continue
        if kind in _BETTER_THAN_PLAIN or content.startswith(display.text[:200]):
            return content
    return render.display_text(display)
