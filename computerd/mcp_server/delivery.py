"""An answer as the protocol's result, within the size that clients accept."""

from mcp import types

from computerd.mcp_server import images
from computerd.mcp_server.images import Image
from computerd.mcp_server.pager import Pager, call_text
from computerd.mcp_server.tool import Answer, Context

MAX_MESSAGE_BYTES = 9_000_000  # the TypeScript SDK closes the connection at 10 MiB
MAX_CHARACTERS = 250_000  # a character may take 6 bytes in JSON, and a result may hold its text three times
MAX_IMAGES = 8
_BYTES_PER_CHARACTER = 6


async def result_of(answer: Answer, context: Context) -> types.CallToolResult:
    parts: list[str | Image] = [*answer.texts]
    if answer.images:
        text_bytes = _BYTES_PER_CHARACTER * sum(map(len, answer.texts)) * (1 + context.structured)
        async with context.turns.drawing:
            parts += await _fitting(answer.images, MAX_MESSAGE_BYTES - text_bytes, context.pager)
    failed = answer.failed or (not answer.texts and not any(isinstance(part, Image) for part in parts))
    content: list[types.ContentBlock] = [
        part.content() if isinstance(part, Image) else types.TextContent(text=part) for part in parts
    ]
    if not context.structured:
        return types.CallToolResult(content=content, is_error=failed)
    # Some clients show the model only the structured content, so that has all the text too.
    fields = {"text": "\n".join(part for part in parts if isinstance(part, str)), **answer.fields}
    return types.CallToolResult(content=content, is_error=failed, structured_content=fields)


async def _fitting(wanted: list[Image], room: int, pager: Pager) -> list[str | Image]:
    parts: list[str | Image] = []
    taken = 0
    for prepared in await images.prepare(wanted[:MAX_IMAGES]):
        room -= len(prepared.image.data) * 4 // 3 if prepared.image else 0
        if room < 0:
            break
        parts += [each for each in (prepared.note, prepared.image) if each]
        taken += 1
    if rest := wanted[taken:]:
        key = pager.keep(rest, sum(len(image.data) for image in rest))
        parts.append(f"[images cut, {len(rest):,} more: {call_text('read_output', id=key)}]")
    return parts
