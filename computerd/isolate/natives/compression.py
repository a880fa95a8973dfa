"""Deflate in its three wrappings, with bounded output.

The system's zlib is not used: its builds compress to different bytes, and replay must see the same ones.
"""

from zlib_ng import zlib_ng

from computerd.errors import GuestError

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_OS_OFFSET = 9
_UNIX = b"\x03"
# Input is fed in pieces, because what follows each gzip member is copied.
_PIECE_BYTES = 1 << 14


def _window(wrapping: str, bits: int) -> int:
    return {"zlib": bits, "raw": -bits, "gzip": bits + 16}[wrapping]


def _too_large(limit: int) -> GuestError:
    return GuestError(
        f"Cannot create a Buffer larger than {limit} bytes", name="RangeError", code="ERR_BUFFER_TOO_LARGE"
    )


def compress(
    data: bytes,
    wrapping: str,
    bits: int,
    dictionary: bytes | None,
    limit: int,
    level: int,
    memory: int,
    strategy: int,
) -> bytes:
    preset = {"zdict": dictionary} if dictionary and wrapping != "gzip" else {}
    window = _window(wrapping, max(bits, 9))
    deflater = zlib_ng.compressobj(level, zlib_ng.DEFLATED, window, memory, strategy, **preset)
    packed = deflater.compress(data) + deflater.flush()
    if len(packed) > limit:
        raise _too_large(limit)
    if wrapping == "gzip":
        return packed[:_GZIP_OS_OFFSET] + _UNIX + packed[_GZIP_OS_OFFSET + 1 :]
    return packed


def decompress(
    data: bytes, wrapping: str, bits: int, dictionary: bytes | None, limit: int, allow_truncated: bool
) -> bytes:
    if wrapping == "auto":
        wrapping = "gzip" if data.startswith(_GZIP_MAGIC) else "zlib"
    output = bytearray()
    position = 0
    while True:
        inflater = zlib_ng.decompressobj(_window(wrapping, bits), dictionary or b"")
        while not inflater.eof and position < len(data):
            piece = data[position : position + _PIECE_BYTES]
            try:
                output += inflater.decompress(piece, limit + 1 - len(output))
            except zlib_ng.error as error:  # type: ignore[misc]  # its stub declares an instance
                raise _data_error(str(error), bool(dictionary)) from None
            if len(output) > limit:
                raise _too_large(limit)
            position += len(piece) - len(inflater.unused_data)
        if not inflater.eof and not allow_truncated:
            raise GuestError("unexpected end of file", code="Z_BUF_ERROR")
        # A gzip file may hold more members, and end in zeros.
        if wrapping != "gzip" or position == len(data) or data[position] == 0:
            return bytes(output)


def _data_error(message: str, has_dictionary: bool) -> GuestError:
    if message.startswith("Error 2 ") or "zdict" in message:
        return GuestError("Bad dictionary" if has_dictionary else "Missing dictionary", code="Z_NEED_DICT")
    return GuestError(message.rpartition(": ")[2], code="Z_DATA_ERROR")


def crc32(data: bytes, value: int) -> int:
    return zlib_ng.crc32(data, value)
