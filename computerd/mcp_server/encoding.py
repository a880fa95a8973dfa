"""How the file tools read bytes as text."""

import codecs
import encodings.aliases
import re
from dataclasses import dataclass
from typing import Annotated

import webencodings
from msgspec import Meta

from computerd.client import wording
from computerd.errors import ComputerdError

HEAD_BYTES = 8192  # what is looked at to tell text from other data
STRAY = "\ufffd"  # shown for each byte that the encoding cannot read
EncodingName = Annotated[
    str, Meta(description='Such as "latin1" or "shift_jis". Default: UTF-8, or what a BOM says.')
]
_BOMS = {  # UTF-32's begins as UTF-16's does
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-8": codecs.BOM_UTF8,
}
_WITHOUT_BOM = {"utf-16": "utf-16-le", "utf-32": "utf-32-le", "utf-8-sig": "utf-8"}
_ESCAPED = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x06\x0e-\x1a\x1c-\x1f]")


@dataclass(frozen=True, slots=True)
class Encoding:
    codec: str
    bom: bytes = b""

    @classmethod
    def of(cls, head: bytes, name: str = "") -> "Encoding":
        """A byte order mark overrules `name`, as it does in a browser."""
        named = codec_named(name)
        return next((cls(codec, bom) for codec, bom in _BOMS.items() if head.startswith(bom)), cls(named))

    @property
    def is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    def decoder(self) -> codecs.IncrementalDecoder:
        """For what follows the mark. Pass its output through `visible`."""
        return codecs.getincrementaldecoder(self.codec)("replace" if self.is_wide else "surrogateescape")

    def is_binary(self, head: bytes) -> bool:
        """A log with a stray null byte is still text."""
        text = head[:HEAD_BYTES].decode(self.codec, "replace")
        return "\0" in text and len(_CONTROL.findall(text)) > 1 + len(text) // 100


def codec_named(name: str) -> str:
    """Only names from fixed tables are looked up: Python remembers every name that it fails to find."""
    key = encodings.normalize_encoding(name.lower()[:40] or "utf-8")
    key = encodings.aliases.aliases.get(key, key)
    if key == "utf_8_sig" or (key in encodings.aliases.aliases.values() and _is_for_text(key)):
        codec = codecs.lookup(key).name
        return _WITHOUT_BOM.get(codec, codec)
    if (label := webencodings.lookup(name)) and label.name not in ("replacement", "x-user-defined"):
        return str(label.codec_info.name)
    known = "utf-8, utf-16le, latin1, windows-1252, shift_jis or gb18030"
    raise ComputerdError(
        "invalid", f"There is no encoding {wording.quote(name[:40])}. Try one such as {known}."
    )


def _is_for_text(codec: str) -> bool:
    try:
        "a".encode(codec)
    except LookupError:
        return False
    return True


def visible(text: str) -> str:
    """`text` at the same length, with `STRAY` for each byte that was escaped in decoding."""
    return text if text.isascii() else _ESCAPED.sub(STRAY, text)


def not_text() -> ComputerdError:
    advice = 'If it is UTF-16 without a BOM, pass "encoding": "utf-16le". Else read its bytes in a cell.'
    return ComputerdError("invalid", f"This is not text: it has null bytes. {advice}")


class ToUtf8:
    """Converts a file piece by piece, without its byte order mark."""

    def __init__(self, head: bytes, name: str) -> None:
        self.encoding = Encoding.of(head, name)
        self._decoder = self.encoding.decoder()
        self._skip = len(self.encoding.bom)
        self._ends_lines_in_cr = b"\r" in head and b"\n" not in head
        self.has_strays = False

    def convert(self, piece: bytes, *, final: bool = False) -> bytes:
        text = self._decoder.decode(piece[self._skip :], final)
        self._skip = 0
        if self._ends_lines_in_cr:
            text = text.replace("\r", "\n")
        try:
            return text.encode()
        except UnicodeEncodeError:
            self.has_strays = True
            return visible(text).encode()
