"""Deflate and inflate for streams, as pure steps from one small state to the next. The guest keeps the state.

Deflate data refers only to the last 32 KiB of plain bytes, its *window*. So each piece can be compressed
by a new compressor that is given the window, and a new inflater can go on from the start of any code
if it is given the window and the header of that code's block. zlib-ng's Python classes cannot tell
where a code starts, so inflating uses the C functions that its wheel exports.
"""

import struct
from dataclasses import dataclass
from typing import Any

import cffi
import msgspec
from zlib_ng import zlib_ng

from computerd.errors import GuestError
from computerd.isolate.natives import compression

_WINDOW_BYTES = 1 << 15
_OUTPUT_BYTES = 1 << 18
_MAX_HEADER_BYTES = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_FLUSHES = {"sync": zlib_ng.Z_SYNC_FLUSH, "full": zlib_ng.Z_SYNC_FLUSH, "finish": zlib_ng.Z_FINISH}
_STREAM_END, _NEED_DICT, _DATA_ERROR, _MEMORY_ERROR = 1, 2, -3, -4
# What `data_type` says of where an inflater has stopped.
_UNUSED_BITS, _IN_LAST_BLOCK, _BEFORE_BLOCK, _AFTER_BLOCK_HEADER = 63, 64, 128, 256

_ffi: Any = cffi.FFI()
_ffi.cdef("""
    typedef struct {
        const char *next_in; uint32_t avail_in; size_t total_in;
        char *next_out; uint32_t avail_out; size_t total_out;
        const char *msg; void *state, *zalloc, *zfree, *opaque;
        int data_type; uint32_t adler; unsigned long reserved;
    } zng_stream;
    int zng_inflateInit2(zng_stream *, int);
    int zng_inflateSetDictionary(zng_stream *, const char *, uint32_t);
    int zng_inflatePrime(zng_stream *, int, int);
    int zng_inflate(zng_stream *, int);
    long zng_inflateMark(zng_stream *);
    int zng_inflateEnd(zng_stream *);
""")
_c: Any = _ffi.dlopen(zlib_ng.__file__)
_output = _ffi.new("char[]", _OUTPUT_BYTES)


@dataclass
class _State:
    wrapping: str
    window: bytes = b""
    checksum: int = 0
    size: int = 0
    # Only for inflating.
    part: str = "header"  # then "blocks", "trailer", and "next" or "ended"
    pending: bytes = b""  # input that is too short to act on
    bit: int = 0  # where the next code or block starts, in the first byte of what follows
    block_header: bytes = b""  # if that is inside a block
    block_header_bit: int = 0

    def begin(self, dictionary: bytes | None) -> None:
        self.window = (dictionary or b"")[-_WINDOW_BYTES:] if self.wrapping != "gzip" else b""
        self.checksum, self.size = int(self.wrapping == "zlib"), 0

    def add(self, plain: bytes) -> None:
        check = zlib_ng.crc32 if self.wrapping == "gzip" else zlib_ng.adler32
        self.checksum, self.size = check(plain, self.checksum), self.size + len(plain)
        self.window = (self.window + plain[-_WINDOW_BYTES:])[-_WINDOW_BYTES:]

    def trailer(self) -> bytes:
        if self.wrapping == "gzip":
            return struct.pack("<II", self.checksum, self.size & 0xFFFFFFFF)
        return self.checksum.to_bytes(4) if self.wrapping == "zlib" else b""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_State).decode


def deflate(
    wrapping: str,
    bits: int,
    dictionary: bytes | None,
    level: int,
    memory: int,
    strategy: int,
    saved: bytes | None,
    piece: bytes,
    flush: str,
) -> tuple[bytes, bytes]:
    """The output, which ends on a byte, and the next state."""
    state, output = _decode(saved) if saved else _State(wrapping), b""
    if not saved:
        state.begin(dictionary)
        empty = compression.compress(b"", wrapping, bits, dictionary, _OUTPUT_BYTES, level, memory, strategy)
        output = empty[: {"raw": 0, "gzip": 10, "zlib": 6 if dictionary else 2}[wrapping]]
    preset = {"zdict": state.window} if state.window else {}
    deflater = zlib_ng.compressobj(level, zlib_ng.DEFLATED, -max(bits, 9), memory, strategy, **preset)
    output += deflater.compress(piece) + deflater.flush(_FLUSHES[flush])
    state.add(piece)
    if flush == "full":
        state.window = b""
    return output + state.trailer() if flush == "finish" else output, _encode(state)


class _Inflater:
    """Positions are in bits, from the start of what it was last fed."""

    def __init__(self, window_bits: int) -> None:
        self.stream = _ffi.new("zng_stream *")
        if _c.zng_inflateInit2(self.stream, window_bits):
            raise MemoryError
        self.stream.next_out, self.stream.avail_out = _output, _OUTPUT_BYTES

    def __enter__(self) -> "_Inflater":
        return self

    def __exit__(self, *_: object) -> None:
        _c.zng_inflateEnd(self.stream)

    def feed(self, data: bytes, bit: int = 0) -> None:
        self._data = _ffi.from_buffer(data)
        _c.zng_inflatePrime(self.stream, -1, 0)  # forgets the bits that it holds
        if bit:
            _c.zng_inflatePrime(self.stream, 8 - bit, data[0] >> bit)
        self.stream.next_in, self.stream.avail_in = self._data + bool(bit), len(data) - bool(bit)

    def run(self) -> int:
        """Until it needs input or room, or a block or its header ends."""
        status: int = _c.zng_inflate(self.stream, zlib_ng.Z_TREES)
        if status == _MEMORY_ERROR:
            raise MemoryError
        if status == _DATA_ERROR:
            raise _data_error(str(_ffi.string(self.stream.msg), "ascii"))
        return status

    def position(self) -> int:
        return int(8 * (len(self._data) - self.stream.avail_in) - (self.stream.data_type & _UNUSED_BITS))

    def output(self, less: int) -> bytes:
        return bytes(_ffi.buffer(_output, _OUTPUT_BYTES - self.stream.avail_out - less))


def _data_error(message: str) -> GuestError:
    return GuestError(message, code="Z_DATA_ERROR")


def _read_header(state: _State, data: bytes, bits: int, dictionary: bytes | None) -> int:
    """How many bytes it took. None are taken until all are there."""
    if state.wrapping == "auto":
        if len(data) < len(_GZIP_MAGIC):
            return 0
        state.wrapping = "gzip" if data.startswith(_GZIP_MAGIC) else "zlib"
    used = 0
    if state.wrapping != "raw":
        with _Inflater(bits + 16 * (state.wrapping == "gzip")) as inflater:
            inflater.feed(data)
            if inflater.run() == _NEED_DICT:
                if not dictionary or zlib_ng.adler32(dictionary) != inflater.stream.adler:
                    reason = "Bad dictionary" if dictionary else "Missing dictionary"
                    raise GuestError(reason, code="Z_NEED_DICT")
            elif not inflater.stream.data_type & _BEFORE_BLOCK:
                if len(data) > _MAX_HEADER_BYTES:
                    raise _data_error("the gzip header is over 1 MiB long")
                return 0
            used = len(data) - inflater.stream.avail_in
    state.begin(dictionary)
    state.part = "blocks"
    return used


def _read_blocks(state: _State, data: bytes) -> tuple[bytes, int]:
    """The output, and how many whole bytes it took."""
    with _Inflater(-15) as inflater:
        stream = inflater.stream
        _c.zng_inflateSetDictionary(stream, state.window, len(state.window))
        if state.block_header:
            inflater.feed(state.block_header, state.block_header_bit)
            inflater.run()
        inflater.feed(data, state.bit)
        position, unfinished = state.bit, 0
        while inflater.run() != _STREAM_END:
            if stream.data_type & _BEFORE_BLOCK:
                position, state.block_header = inflater.position(), b""
            elif stream.data_type & _AFTER_BLOCK_HEADER:
                state.block_header = data[position // 8 : -(-inflater.position() // 8)]
                state.block_header_bit = position % 8
            else:
                if state.block_header:
                    position, unfinished = _stop_inside_block(state, inflater)
                break
        else:
            position, state.part = inflater.position(), "trailer"
        state.bit = position % 8
        return inflater.output(unfinished), position // 8


def _stop_inside_block(state: _State, inflater: _Inflater) -> tuple[int, int]:
    """Where the current code starts, and how many bytes it has already given."""
    bits_back, count = divmod(_c.zng_inflateMark(inflater.stream), 1 << 16)
    if bits_back >= 0:
        return inflater.position() - bits_back, count
    # A stored block has no codes. Its last `count` bytes become a block of their own.
    is_last = bool(inflater.stream.data_type & _IN_LAST_BLOCK)
    state.block_header, state.block_header_bit = struct.pack("<BHH", is_last, count, count ^ 0xFFFF), 0
    return inflater.position(), 0


def _read_trailer(state: _State, data: bytes) -> int:
    expected = state.trailer()
    if len(data) < len(expected):
        return 0
    if not data.startswith(expected):
        raise _data_error(f"incorrect {'length' if data[:4] == expected[:4] else 'data'} check")
    state.part = "next" if state.wrapping == "gzip" else "ended"
    return len(expected)


def inflate(
    wrapping: str, bits: int, dictionary: bytes | None, saved: bytes | None, piece: bytes
) -> tuple[bytes, int, bytes, str]:
    """Some output, how much of `piece` it took, the next state, and whether the data could or did end."""
    state = _decode(saved) if saved else _State(wrapping)
    data, output, at, is_full = state.pending + piece, bytearray(), 0, False
    while not is_full:
        part = state.part
        if part == "header":
            at += _read_header(state, data[at:], bits, dictionary)
        elif part == "blocks" and at < len(data):
            plain, used = _read_blocks(state, data[at:])
            state.add(plain)
            output += plain
            at, is_full = at + used, len(output) > _OUTPUT_BYTES // 2 and state.part == "blocks"
        elif part == "trailer":
            at += _read_trailer(state, data[at:])
        elif part == "next" and at < len(data):
            # A gzip file may hold more members, and end in zeros.
            state.part = "header" if data[at] else "ended"
        if state.part == part:
            break
    # It keeps what it could not act on, and leaves what it had no room or no use for.
    kept = max(at, len(state.pending)) if is_full or state.part == "ended" else len(data)
    taken, state.pending = kept - len(state.pending), data[at:kept]
    status = {"ended": "ended", "next": "complete"}.get(state.part, "unfinished")
    return bytes(output), taken, _encode(state), status
