"""What a failure of SQLite or the disk means to a client."""

import errno
import sqlite3

from computerd.errors import ComputerdError


def lacks_room(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


def disk_full() -> ComputerdError:
    return ComputerdError("full", "the daemon's disk is full")


def explained(error: Exception) -> Exception:
    if not isinstance(error, sqlite3.Error | OSError):
        return error
    if lacks_room(error):
        return disk_full()
    reason = error.strerror if isinstance(error, OSError) else error
    return ComputerdError("storage", f"the workspace's file is damaged or could not be written: {reason}")
