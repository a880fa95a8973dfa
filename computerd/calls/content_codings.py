"""Undoes a response's Content-Encoding, with bounded output."""

from collections.abc import Callable

import brotli
from zlib_ng import zlib_ng

from computerd.calls.http_messages import failure, too_large
from computerd.errors import GuestError

MAX_CODINGS = 5

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP, _ZLIB, _RAW = 31, 15, -15  # zlib's names for its wrappings
_PIECE_BYTES = 1 << 14  # of input, because what follows each gzip member is copied


def _listed(headers: list[tuple[str, str]]) -> list[str]:
    listed = ",".join(value for name, value in headers if name == "content-encoding")
    return [name for each in listed.lower().split(",") if (name := each.strip()) not in ("", "identity")]


def has_unknown(headers: list[tuple[str, str]]) -> bool:
    return not _DECODERS.keys() >= set(_listed(headers))


def named_in(headers: list[tuple[str, str]]) -> list[str]:
    """In the order in which they were applied. If one is unknown the body is left alone, as in Node."""
    if len(names := _listed(headers)) > MAX_CODINGS:
        raise _bad(f"it has more than {MAX_CODINGS} encodings")
    return [] if has_unknown(headers) else names


def decode(body: bytes, codings: list[str], max_bytes: int) -> bytes:
    for name in reversed(codings):
        try:
            body = body and _DECODERS[name](body, max_bytes)
        except (zlib_ng.error, brotli.error, EOFError) as error:  # type: ignore[misc]  # zlib_ng's stub
            raise _bad(f"its {name} encoding cannot be undone: {error}") from None
        if len(body) > max_bytes:
            raise too_large(max_bytes)
    return body


def _bad(reason: str) -> GuestError:
    return failure(f"bad response: {reason}", "ERR_FETCH_BAD_RESPONSE")


# Each of these may stop as soon as it has more than `limit` bytes.


def _inflate(data: bytes, wrapping: int, limit: int) -> bytes:
    output = bytearray()
    position = 0
    while True:
        inflater = zlib_ng.decompressobj(wrapping)
        while not inflater.eof:
            piece = data[position : position + _PIECE_BYTES]
            if not piece:
                raise EOFError("it is cut short")
            output += inflater.decompress(piece, limit + 1 - len(output))
            if len(output) > limit:
                return bytes(output)
            position += len(piece) - len(inflater.unused_data)
        if wrapping != _GZIP or not data.startswith(_GZIP_MAGIC, position):
            return bytes(output)


def _gunzip(data: bytes, limit: int) -> bytes:
    return _inflate(data, _GZIP, limit)


def _deflate(data: bytes, limit: int) -> bytes:
    """Some servers leave out the wrapping."""
    return _inflate(data, _ZLIB if data[0] & 0x0F == zlib_ng.DEFLATED else _RAW, limit)


def _brotli(data: bytes, limit: int) -> bytes:
    decoder = brotli.Decompressor()
    output: bytes = decoder.process(data, output_buffer_limit=limit + 1)
    if len(output) <= limit and not decoder.is_finished():
        raise EOFError("it is cut short")
    return output


_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": _gunzip,
    "x-gzip": _gunzip,
    "deflate": _deflate,
    "br": _brotli,
}
