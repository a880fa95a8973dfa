"""Changing part of a file, unless somebody else has changed the file first."""

import hashlib

from computerd.store.files import content, io
from computerd.store.files.errors import FileError, during
from computerd.store.files.nodes import Volume

MAX_BYTES = 64 << 20


def splice(volume: Volume, path: str, sha256: bytes, start: int, end: int, data: bytes) -> None:
    file = io.readable(volume, path)
    if file.size > MAX_BYTES:
        raise FileError(f"EFBIG: a file of over {MAX_BYTES} bytes cannot be spliced", code="EFBIG", path=path)
    old = content.read(volume, file)
    if hashlib.sha256(old).digest() != sha256:
        raise FileError("ESTALE: the file has changed since it was read", code="ESTALE", path=path)
    if not start <= end <= len(old):
        raise FileError("EINVAL: the range is not within the file", code="EINVAL", path=path)
    with during("write", path):
        content.replace(volume, file, b"".join([old[:start], data, old[end:]]))
