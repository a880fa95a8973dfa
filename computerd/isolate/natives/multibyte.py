"""The Chinese, Japanese and Korean decoders. They are ICU's, as Node's are."""

from typing import Any

from computerd.isolate.natives import text
from computerd.isolate.natives.intl.icu import NULL, c, call, create, declare, ffi

declare("""
    void *ucnv_open(const char *, int *);
    void ucnv_close(void *);
    void ucnv_setSubstChars(void *, const char *, int8_t, int *);
    void ucnv_setToUCallBack(void *, void *, void *, void *, void *, int *);
    void UCNV_TO_U_CALLBACK_STOP(void);
    void ucnv_toUnicode(void *, char16_t **, char16_t *, const char **, const char *, int *, int8_t, int *);
    int ucnv_toUCountPending(void *, int *);
""")

# The escapes of ISO-2022-JP, by what each makes of the probe.
_PROBE = b"\\!"
_ESCAPES = {"\\!": b"\x1b(B", "\u00a5!": b"\x1b(J", "\uff9c\uff61": b"\x1b(I"}
_TWO_BYTE_ESCAPE = b"\x1b$B"


def _decode(encoding: str, data: bytes, *, fatal: bool = False, last: bool = False) -> tuple[str, int]:
    """The text, and how many bytes at the end begin a character."""
    with create(c.ucnv_open, c.ucnv_close, encoding.encode()) as converter:
        # Without this, some bad bytes would become U+001A and not U+FFFD.
        call(c.ucnv_setSubstChars, converter, b"?", 1)
        if fatal:
            call(c.ucnv_setToUCallBack, converter, c.UCNV_TO_U_CALLBACK_STOP, NULL, NULL, NULL)
        source, units = ffi.from_buffer(data), ffi.new("char16_t[]", 2 * len(data) + 1)
        start, end = ffi.new("const char **", source), ffi.new("char16_t **", units)
        status = ffi.new("int *")
        c.ucnv_toUnicode(converter, end, units + len(units), start, source + len(data), NULL, last, status)
        if status[0] > 0:
            raise text.invalid_data(encoding)
        decoded: Any = ffi.unpack(units, end[0] - units)
        return decoded, call(c.ucnv_toUCountPending, converter)


def _same_mode(data: bytes) -> bytes:
    """A few bytes that leave a decoder of ISO-2022-JP as `data` does."""
    probed = _decode("iso-2022-jp", data + _PROBE, last=True)[0]
    escape = _ESCAPES.get(probed[-2:], _TWO_BYTE_ESCAPE)
    # An escape straight after another is an error, so it matters whether text has followed the last.
    escaped = _decode("iso-2022-jp", data + escape + _PROBE, last=True)[0]
    return escape + _PROBE if len(escaped) == len(probed) else escape


def decodeChunk(encoding: str, carried: bytes, data: bytes, fatal: bool, last: bool) -> tuple[str, bytes]:
    """The text, and what to carry to the next chunk: bytes that bring a new decoder to this one's state."""
    data = carried + data
    decoded, pending = _decode(encoding, data, fatal=fatal, last=last)
    if carried:
        decoded = decoded[len(_decode(encoding, carried)[0]) :]
    if last:
        return decoded, b""
    whole = len(data) - pending
    return decoded, (_same_mode(data[:whole]) if encoding == "iso-2022-jp" else b"") + data[whole:]
