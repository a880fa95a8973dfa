"""The stored forms of a workspace in a cluster: commits, runs of pages, manifests and blocks. No I/O.

Each starts with four bytes that say what it is, and a version. Whatever refers to one holds its checksum.
"""

import re
import threading
from typing import NamedTuple, TypeVar

import blake3
import msgspec
import zstandard

from computerd.errors import ComputerdError

VERSION = 1
BLOCK_PAGES = 128
COMPRESSION_LEVEL = 1
_OBJECT_NAME = re.compile(r"(?:pages|manifest|block)-(\d+)-(\d+)-([0-9a-f]{32})")


class Pages(msgspec.Struct, array_like=True):
    """Some of what a commit wrote. Where a number repeats, the later page counts."""

    numbers: list[int]  # from 1, as SQLite counts
    content: bytes


class Commit(msgspec.Struct, array_like=True):
    position: int
    epoch: int
    previous: bytes  # the stamp of the commit before. Its own stamp is its checksum
    file_pages: int
    inline: bytes  # encoded Pages, or empty
    objects: list[str]  # each holds Pages


class Manifest(msgspec.Struct, array_like=True):
    position: int
    stamp: bytes
    file_pages: int
    block_pages: int
    blocks: list[str]


class Block(msgspec.Struct, array_like=True):
    content: bytes


Form = TypeVar("Form", Pages, Commit, Manifest, Block)
_MARKS: dict[type, bytes] = {Pages: b"cmpP", Commit: b"cmpC", Manifest: b"cmpM", Block: b"cmpB"}


class Damaged(ComputerdError):
    def __init__(self, what: str) -> None:
        super().__init__("storage", f"the workspace cannot be recovered: {what}")


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(COMPRESSION_LEVEL)


_this_thread = _OfThread()


class Origin(NamedTuple):
    """What an object was uploaded for."""

    epoch: int
    position: int


def encode(form: Form) -> bytes:
    body = msgspec.msgpack.encode(form)
    if not isinstance(form, Commit):  # whose bulk is compressed already
        body = _this_thread.compressor.compress(body)
    return _MARKS[type(form)] + bytes([VERSION]) + body


def decode(kind: type[Form], data: bytes) -> Form:
    """For data that has passed its checksum."""
    if data[:4] != _MARKS[kind]:
        raise Damaged(f"something else is stored in place of its {kind.__name__.lower()}")
    if data[4] > VERSION:
        found = f"the workspace is stored in the cluster's form {data[4]}"
        raise ComputerdError("storage", f"{found}, and this computerd reads up to {VERSION}: upgrade it")
    body = memoryview(data)[5:]
    return msgspec.msgpack.decode(body if kind is Commit else zstandard.decompress(body), type=kind)


def checksum(data: bytes) -> bytes:
    return blake3.blake3(data).digest(16)


def object_name(kind: type, origin: Origin, data: bytes) -> str:
    return f"{kind.__name__.lower()}-{origin.epoch}-{origin.position}-{checksum(data).hex()}"


def is_named(data: bytes, name: str) -> bool:
    return name.endswith(checksum(data).hex())


def origin_of(name: str) -> Origin | None:
    """None for an object that is not one of these."""
    match = _OBJECT_NAME.fullmatch(name)
    return Origin(int(match[1]), int(match[2])) if match else None
