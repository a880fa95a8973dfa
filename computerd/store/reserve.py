"""The last part of the disk, into which no workspace grows.

Deleting is a write too, and so is shrinking the file afterwards. With no room at all, neither could be done.
"""

import math
import shutil
from pathlib import Path

MOST_BYTES = 64 << 20
MOST_SHARE = 1 / 8  # of a small disk


def room_above(path: Path, size: int) -> float:
    """The bytes left to grow into, once SQLite's log has been folded in and the file has reached `size`."""
    try:
        disk, owed = shutil.disk_usage(path), max(size - path.stat().st_size, 0)
    except OSError:
        return math.inf
    if not disk.total:  # some file systems do not say
        return math.inf
    return disk.free - owed - min(MOST_BYTES, MOST_SHARE * disk.total)
