"""Reading and writing whole files."""

from computerd.store.files import content, nodes
from computerd.store.files.errors import Errno, FileError, during, failure
from computerd.store.files.nodes import Node, Volume
from computerd.store.files.paths import Place, locate, lookup

UMASK = 0o022

# These values are in logs, so they are Linux's on x86-64 whatever the host is.
O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC, O_APPEND = 0o1, 0o2, 0o100, 0o200, 0o1000, 0o2000
O_DIRECTORY, O_NOFOLLOW = 0o200000, 0o400000
REPLACE = O_WRONLY | O_CREAT | O_TRUNC


def open_place(volume: Volume, path: str, flags: int) -> Place:
    """Every check of open(2). If the place is empty, the caller creates the file."""
    exclusive = flags & O_CREAT and flags & O_EXCL
    if flags & O_CREAT:
        place = locate(volume, path, follow=not (exclusive or flags & O_NOFOLLOW), creating=True)
        if place.slash and not place.dots:
            raise Errno("EISDIR")
        if place.node is None:
            nodes.require_writable(volume, place.directory, place.name)
            return place
    else:
        place = locate(volume, path, follow=not flags & O_NOFOLLOW or path.endswith("/"))
    node = place.existing()
    if exclusive:
        raise Errno("EEXIST")
    if flags & O_DIRECTORY and not node.is_directory:
        raise Errno("ENOTDIR")
    if node.is_link:
        raise Errno("ELOOP")
    if node.is_directory and flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC):
        raise Errno("EISDIR")
    if flags & (O_WRONLY | O_RDWR | O_TRUNC):
        nodes.require_writable(volume, node.directory, node.name)
    return place


def readable(volume: Volume, path: str) -> Node:
    with during("open", path):
        file = lookup(volume, path)
    if file.is_directory:
        raise failure("EISDIR", "read")
    return file


def read_file(volume: Volume, path: str, max_bytes: int) -> bytes:
    file = readable(volume, path)
    if file.size > max_bytes:
        message = f"File size ({file.size}) is greater than the {max_bytes} bytes that one read may return"
        raise FileError(message, name="RangeError", code="ERR_FS_FILE_TOO_LARGE", path=path)
    with during("open", path):
        return content.read_for_log(volume, file)


def open_and_read(volume: Volume, path: str, flags: int, max_bytes: int) -> bytes:
    """A read with flags that may create or empty the file."""
    write_file(volume, path, b"", flags)
    if flags & O_WRONLY:
        raise failure("EBADF", "read")
    return read_file(volume, path, max_bytes)


def write_file(volume: Volume, path: str, data: bytes, flags: int = REPLACE, mode: int = 0o666) -> None:
    with during("open", path):
        place = open_place(volume, path, flags)
    if data and not flags & (O_WRONLY | O_RDWR):
        raise failure("EBADF", "write")
    with during("write", path):
        if place.node is None:
            content.create(volume, place.directory, place.name, mode & 0o7777 & ~UMASK, data)
        elif flags & O_TRUNC:
            content.replace(volume, place.node, data)
        elif flags & O_APPEND:
            content.append(volume, place.node, data)
        elif data:
            content.write_at(volume, place.node, 0, data)


def truncate(volume: Volume, path: str, size: int) -> None:
    with during("open", path):
        file = open_place(volume, path, O_RDWR).existing()
    with during("ftruncate", path):
        content.resize(volume, file, size)
