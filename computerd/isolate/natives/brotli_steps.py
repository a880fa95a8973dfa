"""Brotli in steps, by the C functions that its wheel exports. Its Python classes cover too little.

Compressing is pure: an encoder that is told how much came before it continues another's output.
A decoder cannot export its state, so live ones are a cache. Each is kept under a digest of all the
steps that it took, and the guest takes those steps again if it is gone.
"""

import hashlib
from typing import Any

import _brotli  # type: ignore[import-not-found]
import cffi

from computerd.errors import GuestError

_OUTPUT_BYTES = 1 << 18
_LIVE_DECODERS = 32  # each holds a window of at most 16 MiB
_QUALITY, _STREAM_OFFSET, _MAX_STREAM_OFFSET = 1, 9, 1 << 30
_FLUSH, _FINISH = 1, 2
_FAILED, _ENDED = 0, 1
_FIRST_ALLOCATION_ERROR, _LAST_ALLOCATION_ERROR = -30, -21

_ffi = cffi.FFI()
_ffi.cdef("""
    void *BrotliEncoderCreateInstance(void *, void *, void *);
    int BrotliEncoderSetParameter(void *, int, uint32_t);
    int BrotliEncoderCompressStream(void *, int, size_t *, const char **, size_t *, char **, size_t *);
    int BrotliEncoderHasMoreOutput(void *);
    void BrotliEncoderDestroyInstance(void *);
    void *BrotliDecoderCreateInstance(void *, void *, void *);
    int BrotliDecoderDecompressStream(void *, size_t *, const char **, size_t *, char **, size_t *);
    int BrotliDecoderGetErrorCode(void *);
    const char *BrotliDecoderErrorString(int);
    void BrotliDecoderDestroyInstance(void *);
""")
_c: Any = _ffi.dlopen(_brotli.__file__)
_output = _ffi.new("char[]", _OUTPUT_BYTES)
_decoders: dict[bytes, Any] = {}  # the least recently used first


def _create(create: Any, destroy: Any) -> Any:
    instance = create(_ffi.NULL, _ffi.NULL, _ffi.NULL)
    if not instance:
        raise MemoryError
    return _ffi.gc(instance, destroy)


def _run(function: Any, arguments: tuple[object, ...], data: bytes | memoryview) -> tuple[int, bytes, int]:
    """Its status, its output, and how much of `data` it took."""
    source = _ffi.from_buffer(data)
    left, room = _ffi.new("size_t *", len(data)), _ffi.new("size_t *", _OUTPUT_BYTES)
    status = function(
        *arguments, left, _ffi.new("const char **", source), room, _ffi.new("char **", _output), _ffi.NULL
    )
    return status, bytes(_ffi.buffer(_output, _OUTPUT_BYTES - room[0])), len(data) - left[0]


def compress(
    params: list[tuple[int, int]], offset: int | None, piece: bytes, flush: str
) -> tuple[bytes, int | None]:
    """The output, which ends on a byte, and the next offset. The first offset is None."""
    settings = dict(params)
    if offset is not None or flush != "finish":
        # Below this quality, the encoder ignores an offset.
        settings[_QUALITY] = max(settings.get(_QUALITY, 11), 2)
    if offset is not None:
        settings[_STREAM_OFFSET] = min(offset, _MAX_STREAM_OFFSET)
    if not piece and flush != "finish":
        return b"", offset  # an offset of 0 would repeat the header
    with _create(_c.BrotliEncoderCreateInstance, _c.BrotliEncoderDestroyInstance) as encoder:
        if not all(_c.BrotliEncoderSetParameter(encoder, *setting) for setting in settings.items()):
            raise GuestError("Initialization failed", code="ERR_ZLIB_INITIALIZATION_FAILED")
        output, rest = bytearray(), memoryview(piece)
        while True:
            operation = _FINISH if flush == "finish" else _FLUSH
            status, packed, used = _run(_c.BrotliEncoderCompressStream, (encoder, operation), rest)
            if status == _FAILED:
                raise MemoryError
            output += packed
            rest = rest[used:]
            if not rest and not _c.BrotliEncoderHasMoreOutput(encoder) and len(packed) < _OUTPUT_BYTES:
                return bytes(output), (offset or 0) + len(piece)


def isLive(digest: bytes) -> bool:
    """The one answer that depends on the cache. The guest may use it only to refill the cache."""
    return digest in _decoders


def decompress(name: str, digest: bytes | None, piece: bytes) -> tuple[bytes, int, bytes, bool]:
    """Some output, how much of `piece` it took, the next digest, and whether the data has ended."""
    if digest is None:
        decoder = _create(_c.BrotliDecoderCreateInstance, _c.BrotliDecoderDestroyInstance)
    else:
        decoder = _decoders.pop(digest)
    status, output, used = _run(_c.BrotliDecoderDecompressStream, (decoder,), piece)
    if status == _FAILED:
        code = _c.BrotliDecoderGetErrorCode(decoder)
        if _FIRST_ALLOCATION_ERROR <= code <= _LAST_ALLOCATION_ERROR:
            raise MemoryError
        reason = str(_ffi.string(_c.BrotliDecoderErrorString(code)), "ascii")  # type: ignore[arg-type]
        raise GuestError("Decompression failed", code=f"ERR_{reason}")
    digest = hashlib.sha256((digest or hashlib.sha256(name.encode()).digest()) + piece).digest()
    if status != _ENDED:
        _decoders[digest] = decoder
        if len(_decoders) > _LIVE_DECODERS:
            del _decoders[next(iter(_decoders))]
    return output, used, digest, status == _ENDED
