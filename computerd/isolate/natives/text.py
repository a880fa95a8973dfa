"""Between bytes and text, for Buffer, TextEncoder and TextDecoder."""

import codecs
import functools
from typing import TYPE_CHECKING

from computerd.errors import GuestError

if TYPE_CHECKING:
    from webencodings import Encoding

_UNICODE_DECODERS = {
    "utf-8": codecs.utf_8_decode,
    "utf-16le": codecs.utf_16_le_decode,
    "utf-16be": codecs.utf_16_be_decode,
}
# Python's codecs for these disagree with the Encoding Standard, so they are left to multibyte.py.
_MULTIBYTE = {"big5", "euc-jp", "euc-kr", "gb18030", "gbk", "iso-2022-jp", "shift_jis"}
_NOT_TEXT = {"replacement", "x-user-defined"}
# Where the Encoding Standard's single-byte tables differ from Python's, beyond the C1 controls.
_CORRECTIONS = {"koi8-u": {0xAE: "\u045e", 0xBE: "\u040e"}, "windows-1255": {0xCA: "\u05ba"}}
_UNMAPPED = "\ufffe"
_SEVEN_BITS = bytes(byte & 0x7F for byte in range(256))


def encodeUtf8(text: str) -> bytes:
    """A lone surrogate becomes U+FFFD."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return encodeUtf16(text).decode("utf-16-le", "replace").encode()


def decodeUtf8(data: bytes) -> str:
    """Malformed bytes become U+FFFD. A byte order mark stays."""
    return data.decode("utf-8", "replace")


def encodeUtf16(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")


def decodeUtf16(data: bytes) -> str:
    """Code units as they are: lone surrogates stay, an odd last byte goes."""
    return data[: len(data) & ~1].decode("utf-16-le", "surrogatepass")


def encodeLatin1(text: str) -> bytes:
    """The low byte of each code unit."""
    return encodeUtf16(text)[::2]


def decodeLatin1(data: bytes) -> str:
    return data.decode("latin-1")


def decodeAscii(data: bytes) -> str:
    return data.translate(_SEVEN_BITS).decode("ascii")


def isAscii(data: bytes) -> bool:
    return data.isascii()


def isUtf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def encodingName(label: str) -> str:
    """The Encoding Standard's name for a label. Runtime 1 calls this, and later ones `anyEncodingName`."""
    return _lookup(label).name


def anyEncodingName(label: str) -> tuple[str, bool]:
    """As `encodingName`, but it also takes those of multibyte.py, and says whether this is one."""
    import webencodings

    encoding = webencodings.lookup(label) if label.isascii() else None
    if encoding is not None and encoding.name in _MULTIBYTE:
        return encoding.name, True
    return encodingName(label), False


def _lookup(label: str) -> "Encoding":
    import webencodings

    encoding = webencodings.lookup(label) if label.isascii() else None
    if encoding is None or encoding.name in _MULTIBYTE | _NOT_TEXT:
        raise GuestError(
            f'The "{label}" encoding is not supported', name="RangeError", code="ERR_ENCODING_NOT_SUPPORTED"
        )
    return encoding


def decodeChunk(encoding: str, data: bytes, fatal: bool, last: bool) -> tuple[str, int]:
    """The text, and how many bytes it took. The rest begin a character that the next chunk may finish."""
    errors = "strict" if fatal else "replace"
    try:
        if encoding not in _UNICODE_DECODERS:
            return codecs.charmap_decode(data, errors, _single_byte_table(encoding))
        # Python would hold back the start of an encoded surrogate, which no further byte can make valid.
        hopeless = encoding == "utf-8" and data[-2:-1] == b"\xed" and 0xA0 <= data[-1] <= 0xBF
        return _UNICODE_DECODERS[encoding](data, errors, last or hopeless)
    except UnicodeDecodeError:
        raise invalid_data(encoding) from None


def invalid_data(encoding: str) -> GuestError:
    return GuestError(
        f"The encoded data was not valid for encoding {encoding}",
        name="TypeError",
        code="ERR_ENCODING_INVALID_ENCODED_DATA",
    )


@functools.cache
def _single_byte_table(encoding: str) -> str:
    decode = _lookup(encoding).codec_info.decode
    table = [
        decode(bytes([byte]), "ignore")[0] or (chr(byte) if byte < 0xA0 else _UNMAPPED) for byte in range(256)
    ]
    for byte, character in _CORRECTIONS.get(encoding, {}).items():
        table[byte] = character
    return "".join(table)
