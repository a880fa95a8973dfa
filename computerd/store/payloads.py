"""Long packed values in the log.

A payload is a list of parts that join to the packed value. Cutting it around each run of bytes gives
that run the same chunks as a file with that content, so the two are stored once.
"""

import sqlite3
from collections.abc import Iterable

import msgspec

from computerd.protocol import records
from computerd.store import chunks

VALUE = -1  # the key of the cell's own value; the others are calls
MIN_CHUNKED_BYTES = 1024
Parts = list[bytes | memoryview]
Stored = list[tuple[bool, bytes]]  # each part, and whether it is a reference
# Each part with its reference, which is empty for a part that is too short to be stored as chunks.
Hashed = dict[int, list[tuple[bytes | memoryview, bytes]]]
_HEADER_BYTES = {0xC5: 3, 0xC6: 5, 0xDA: 3, 0xDB: 5}  # MessagePack's longer bytes and strings
_decode = msgspec.msgpack.Decoder(dict[int, Stored]).decode


def split(packed: bytes, blobs: Iterable[bytes] = ()) -> Parts:
    """`blobs` are the byte arrays inside the value, in order."""
    whole = memoryview(packed)
    parts: Parts = []
    at = 0
    for blob in blobs:
        if len(blob) >= MIN_CHUNKED_BYTES:
            header = (
                b"\xc5" + len(blob).to_bytes(2) if len(blob) < 1 << 16 else b"\xc6" + len(blob).to_bytes(4)
            )
            start = packed.find(header, at) + len(header)
            if start >= len(header) and packed.startswith(blob, start):  # else the blob is only not shared
                parts += whole[at:start], blob
                at = start + len(blob)
    if not parts:
        at = _HEADER_BYTES.get(packed[0], 0)
        parts.append(whole[:at])
    return [part for part in (*parts, whole[at:]) if part]


def by_reference(packed: bytes, content: chunks.Content) -> Parts:
    """The parts of a value that is only `content`, with its reference in its place to save memory."""
    return [packed[: -len(content)], chunks.Held(content.ref)]


def held(parts: Stored) -> Parts:
    """To store them again, while their chunks are still held."""
    return [chunks.Held(part) if is_reference else part for is_reference, part in parts]


def size(payloads: dict[int, Parts]) -> int:
    return sum(len(part) for parts in payloads.values() for part in parts)


def hashed(payloads: dict[int, Parts]) -> Hashed:
    def reference(part: bytes | memoryview) -> bytes:
        if isinstance(part, chunks.Held):
            return bytes(part)
        return chunks.reference(part) if len(part) >= MIN_CHUNKED_BYTES else b""

    return {key: [(part, reference(part)) for part in parts] for key, parts in payloads.items()}


def added_bytes(db: sqlite3.Connection, payloads: Hashed) -> int:
    """How much storing these would add to the workspace's logs.

    A chunk costs only its hash if a log has it already, or if it is `Held` and its file still has it.
    """
    own, new, held = 0, {}, []
    for parts in payloads.values():
        for part, ref in parts:
            own += len(ref or part)
            if isinstance(part, chunks.Held):
                held.append(ref)
            elif ref:
                new.update(chunks.unlogged(db, part, ref))
    return own + sum(new.values()) + chunks.bytes_held_only_by(db, b"".join(held))


def store(db: sqlite3.Connection, payloads: Hashed, *, logged: bool) -> bytes:
    def stored(part: bytes | memoryview, ref: bytes) -> tuple[bool, bytes]:
        if isinstance(part, chunks.Held):
            chunks.share(db, ref, logged=logged)
            return True, ref
        return (True, chunks.retain(db, part, ref, logged=logged)) if ref else (False, bytes(part))

    return records.encode({key: [stored(*part) for part in parts] for key, parts in payloads.items()})


def join(db: sqlite3.Connection, parts: Stored) -> bytes:
    return b"".join([chunks.read(db, part) if is_reference else part for is_reference, part in parts])


def replies(stored: bytes) -> dict[int, Stored]:
    """In the order in which they came."""
    return {key: parts for key, parts in _decode(stored).items() if key != VALUE}


def most_bytes(parts: Stored) -> int:
    """What they join to, or a little more."""
    scale = chunks.CHUNK_BYTES // chunks.HASH_BYTES
    return sum(len(part) * (scale if is_reference else 1) for is_reference, part in parts)


def value(db: sqlite3.Connection, stored: bytes) -> bytes:
    return join(db, _decode(stored).get(VALUE, []))


def references(stored: bytes) -> bytes:
    return b"".join(
        [part for parts in _decode(stored).values() for is_reference, part in parts if is_reference]
    )
