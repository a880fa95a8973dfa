"""When a workspace's local file may be used again.

The file is never synced, and while it is open it may be ahead of PostgreSQL. So it counts only with a seal,
which is written when it is closed and removed before it is opened. A restart of the machine voids it.
"""

import contextlib
import functools
import json
from pathlib import Path


def seal(path: Path, position: int, stamp: bytes) -> None:
    """The file is closed, has no log, and is exactly as of that commit."""
    _seal_path(path).write_text(json.dumps([position, stamp.hex(), _fingerprint(path)]))


def break_seal(path: Path) -> tuple[int, bytes] | None:
    """Returns the file's position and stamp, if nothing can have changed it since it was sealed."""
    found = None
    with contextlib.suppress(OSError, ValueError, TypeError):
        position, stamp, fingerprint = json.loads(_seal_path(path).read_text())
        if fingerprint == _fingerprint(path) and not Path(f"{path}-wal").exists():
            found = int(position), bytes.fromhex(stamp)
    _seal_path(path).unlink(missing_ok=True)
    return found


def _seal_path(path: Path) -> Path:
    return Path(f"{path}-seal")


def _fingerprint(path: Path) -> list[object]:
    status = path.stat()
    return [_boot(), status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@functools.cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()
