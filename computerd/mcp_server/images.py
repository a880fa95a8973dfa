"""The images that models accept."""

import base64
import re
from dataclasses import dataclass

from mcp import types

MAX_BYTES = 3_750_000  # 5 MB as base64. A larger one can make a model's API refuse the whole conversation.
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}


@dataclass(frozen=True, slots=True)
class Image:
    mime_type: str
    data: bytes

    def content(self) -> types.ImageContent:
        return types.ImageContent(data=base64.b64encode(self.data).decode(), mime_type=self.mime_type)


def recognize(data: bytes) -> Image | None:
    return next((Image(kind, data) for kind, signature in _SIGNATURES.items() if signature.match(data)), None)


def too_large(mime_type: str, size: int) -> str:
    return f"[{mime_type}, {size:,} bytes: not shown, as an image may have {MAX_BYTES:,} bytes]"
