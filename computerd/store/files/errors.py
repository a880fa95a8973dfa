"""File errors, worded as Node words them."""

from types import TracebackType

from computerd.errors import GuestError

DESCRIPTIONS = {
    "E2BIG": "too many entries for one call",
    "EACCES": "permission denied",
    "EBADF": "bad file descriptor",
    "EBUSY": "resource busy or locked",
    "EEXIST": "file already exists",
    "EFBIG": "file too large",
    "EINVAL": "invalid argument",
    "EIO": "i/o error",
    "EISDIR": "illegal operation on a directory",
    "ELOOP": "too many symbolic links encountered",
    "ENAMETOOLONG": "name too long",
    "ENOENT": "no such file or directory",
    "ENOSPC": "no space left on device",
    "ENOTDIR": "not a directory",
    "ENOTEMPTY": "directory not empty",
    "EROFS": "read-only file system",
    "ESTALE": "the file was removed or replaced after it was opened",
    "EXDEV": "cross-device link not permitted",
}


class Errno(Exception):
    """A failure that does not yet know which call it belongs to."""

    def __init__(self, code: str) -> None:
        self.code = code


class FileError(GuestError):
    """A failed file operation. The guest reads `syscall` and `dest` back out of the message."""

    code: str


def failure(code: str, syscall: str, path: str | None = None, dest: str | None = None) -> FileError:
    paths = " ->".join(f" '{each}'" for each in (path, dest) if each is not None)
    return FileError(f"{code}: {DESCRIPTIONS[code]}, {syscall}{paths}", code=code, path=path)


def refusal(code: str, summary: str, syscall: str, errno: str, detail: str, path: str) -> FileError:
    """An error that Node raises by itself and not on a system call's word, such as ERR_FS_EISDIR."""
    return FileError(f"{summary}: {syscall} returned {errno} ({detail}) {path}", code=code, path=path)


class during:
    """Turns an Errno raised in its block into the failure of this call."""

    def __init__(self, syscall: str, path: str, dest: str | None = None) -> None:
        self.call = (syscall, path, dest)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, Errno):
            raise failure(error.code, *self.call) from None
