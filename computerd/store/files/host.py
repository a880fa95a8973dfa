"""Reads the host's folders for mounts.

The kernel is given one name at a time, never "..", and follows no link. So whatever changes on the host
meanwhile, a path leads to what lies at that very path or to nothing. Only regular files are ever opened.
"""

import contextlib
import ctypes
import errno
import os
import stat
from collections.abc import Iterator

from computerd.store.files.errors import Errno

MAX_OPEN_FOLDERS = 4  # for each call that is under way
_HANDLE = os.O_PATH | os.O_NOFOLLOW  # names a file and does not open it, so no FIFO or device notices
_ABSENT = errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG
_AT_EMPTY_PATH, _STATX_BTIME, _STATX_BYTES, _BTIME_FIELD = 0x1000, 0x800, 256, slice(80, 92)
_statx = getattr(ctypes.CDLL(None), "statx", None)


def _errno(error: OSError) -> Errno:
    if error.errno in _ABSENT:
        return Errno("ENOENT")
    return Errno("EACCES" if isinstance(error, PermissionError) else "EIO")


def _is_name(name: str) -> bool:
    return name not in ("", ".", "..") and "/" not in name and "\0" not in name


def _as_text(name: str | bytes) -> str | None:
    try:
        return os.fsencode(name).decode()
    except UnicodeDecodeError:
        return None


class HostFile:
    def __init__(self, descriptor: int, status: os.stat_result) -> None:
        self._descriptor = descriptor
        self.status = status

    def read(self, start: int, size: int) -> bytes:
        pieces = []
        while size > 0 and (piece := os.pread(self._descriptor, size, start)):
            pieces.append(piece)
            start, size = start + len(piece), size - len(piece)
        return b"".join(pieces)

    def identity(self) -> str:
        """A new file may get the number of one that was removed, but it has another time of birth."""
        found = ctypes.create_string_buffer(_STATX_BYTES)
        if _statx:
            _statx(self._descriptor, b"", _AT_EMPTY_PATH, _STATX_BTIME, found)
        return f"{self.status.st_ino}-{found.raw[_BTIME_FIELD].hex()}"


class HostFolders:
    """For one call. A folder is named by its absolute path, which ends in "/". Failures are `Errno`s."""

    def __init__(self) -> None:
        self._handles: dict[str, int] = {}  # the least recently used first

    def close(self) -> None:
        while self._handles:
            os.close(self._handles.popitem()[1])

    def look(self, folder: str, name: str) -> tuple[os.stat_result, str] | None:
        """With a link's target. Whatever a workspace could not hold is not there."""
        if not _is_name(name):
            return None
        try:
            handle = self._handle(folder)
            status = os.stat(name.encode(), dir_fd=handle, follow_symlinks=False)
            if stat.S_ISLNK(status.st_mode):
                target = _as_text(os.readlink(name.encode(), dir_fd=handle))
                return (status, target) if target else None
        except OSError as error:
            if error.errno in (*_ABSENT, errno.EINVAL):  # the last if it has just ceased to be a link
                return None
            raise _errno(error) from None
        return (status, "") if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode) else None

    def names(self, folder: str) -> Iterator[tuple[str, bool]]:
        """In no order, each with whether it is a folder."""
        try:
            listed = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._handle(folder))
            try:
                with os.scandir(listed) as entries:
                    for entry in entries:
                        if name := _as_text(entry.name):
                            yield name, entry.is_dir(follow_symlinks=False)
            finally:
                os.close(listed)
        except OSError as error:
            if error.errno not in _ABSENT:
                raise _errno(error) from None

    @contextlib.contextmanager
    def opened(self, folder: str, name: str) -> Iterator[HostFile]:
        try:
            handle = os.open(name.encode(), _HANDLE, dir_fd=self._handle(folder))
            try:
                status = os.fstat(handle)
                if not stat.S_ISREG(status.st_mode):
                    raise Errno("ENOENT")
                descriptor = os.open(f"/proc/self/fd/{handle}", os.O_RDONLY | os.O_NONBLOCK)
            finally:
                os.close(handle)
            try:
                yield HostFile(descriptor, status)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise _errno(error) from None

    def _handle(self, folder: str) -> int:
        handles = self._handles
        if folder in handles:
            handles[folder] = handles.pop(folder)
            return handles[folder]
        above = max((each for each in handles if folder.startswith(each)), key=len, default="/")
        if above not in handles:
            handles[above] = os.open("/", _HANDLE)
        handle = handles[above] = handles.pop(above)
        for name in folder[len(above) :].split("/")[:-1]:
            if not _is_name(name):
                raise FileNotFoundError(errno.ENOENT, name)
            above += name + "/"
            handle = handles[above] = os.open(name.encode(), _HANDLE | os.O_DIRECTORY, dir_fd=handle)
            while len(handles) > MAX_OPEN_FOLDERS:
                os.close(handles.pop(next(iter(handles))))
        return handle
