"""MD5, SHA-1 and SHA-2 in steps, with a state that the guest keeps as bytes.

hashlib cannot export a state. But between blocks these hashes remember only a chaining value, which
is the first field of the contexts in OpenSSL's low-level functions. Those are reached through the
libcrypto that hashlib uses. Where it does not export them, the guest keeps its input instead.

A state is the chaining value, the number of bytes so far, and the start of an unfinished block.
"""

import functools
import hashlib
import struct
from typing import Any, NamedTuple

import cffi


class _Hash(NamedTuple):
    prefix: str  # of its functions
    words: str  # its chaining value, in the notation of `struct`
    order: str = ">"


_HASHES = {
    "md5": _Hash("MD5", "4I", "<"),
    "sha1": _Hash("SHA1", "5I"),
    "sha224": _Hash("SHA224", "8I"),
    "sha256": _Hash("SHA256", "8I"),
    "sha384": _Hash("SHA384", "8Q"),
    "sha512": _Hash("SHA512", "8Q"),
}
_CONTEXT_WORDS = 64  # more than any of the contexts takes
_INNER_PAD, _OUTER_PAD = 0x36, 0x5C

_ffi = cffi.FFI()


@functools.cache
def _functions(prefix: str) -> tuple[Any, Any] | None:
    _ffi.cdef(f"int {prefix}_Init(void *); int {prefix}_Update(void *, const char *, size_t);")
    try:
        import _hashlib

        library = _ffi.dlopen(getattr(_hashlib, "__file__", None))
        return getattr(library, f"{prefix}_Init"), getattr(library, f"{prefix}_Update")
    except (ImportError, OSError, AttributeError):
        return None


def _hasher(algorithm: str, data: bytes = b"") -> Any:
    return hashlib.new(algorithm, data, usedforsecurity=False)


def _padded_key(algorithm: str, key: bytes, pad: int) -> bytes:
    size = _hasher(algorithm).block_size
    short = key if len(key) <= size else _hasher(algorithm, key).digest()
    return bytes(byte ^ pad for byte in short.ljust(size, b"\0"))


def _split(algorithm: str, state: bytes) -> tuple[bytes, int, bytes]:
    size = struct.calcsize(_HASHES[algorithm].words)
    return state[:size], int.from_bytes(state[size : size + 8]), state[size + 8 :]


def absorb(algorithm: str, key: bytes | None, state: bytes | None, data: bytes) -> bytes | None:
    """The state after `data`, or None if this algorithm has none. With a key, it is an HMAC's."""
    functions = _functions(_HASHES[algorithm].prefix) if algorithm in _HASHES else None
    if functions is None:
        assert state is None, "this host cannot go on with a hash that another began"
        return None
    initialize, update = functions
    context = _ffi.new("uint64_t[]", _CONTEXT_WORDS)
    initialize(context)
    chaining = _ffi.buffer(context, struct.calcsize(_HASHES[algorithm].words))
    if state is None:
        rest = b"" if key is None else _padded_key(algorithm, key, _INNER_PAD)
        count = len(rest)
    else:
        chaining[:], count, rest = _split(algorithm, state)
    rest += data
    whole = len(rest) - len(rest) % _hasher(algorithm).block_size
    update(context, rest, whole)
    return bytes(chaining) + (count + len(data)).to_bytes(8) + rest[whole:]


def finish(algorithm: str, key: bytes | None, state: bytes, data: bytes) -> bytes:
    _, words, order = _HASHES[algorithm]
    block, size = _hasher(algorithm).block_size, _hasher(algorithm).digest_size
    count = _split(algorithm, state)[1] + len(data)
    length = struct.pack(f"{order}Q", count * 8).rjust(block // 8, b"\0")
    padding = b"\x80" + bytes(-(count + 1 + len(length)) % block) + length
    last = absorb(algorithm, key, state, data + padding)
    assert last is not None
    digest = struct.pack(order + words, *struct.unpack_from(words, last))[:size]
    if key is None:
        return digest
    return bytes(_hasher(algorithm, _padded_key(algorithm, key, _OUTER_PAD) + digest).digest())
