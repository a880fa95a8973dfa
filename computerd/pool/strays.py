"""Children that the daemon never heard from, because a fork went wrong. Nothing else would reap them."""

import contextlib
import os
import signal
from collections.abc import Container
from pathlib import Path


class Strays:
    def __init__(self) -> None:
        self.groups: set[int] = set()  # each zygote leads the process group of its descendants
        self._is_suspicious = False
        self._unknown: set[int] = set()  # at the last sweep

    def suspect(self) -> None:
        self._is_suspicious = True

    def sweep(self, known: Container[int]) -> None:
        """A child that is unknown may be about to say hello, so it is killed only at the next sweep."""
        if not self._is_suspicious:
            return
        unknown = {pid for pid in _children_in(self.groups) if pid not in known}
        for pid in unknown & self._unknown:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        self._unknown = unknown - self._unknown
        self._is_suspicious = bool(self._unknown)


def _children_in(groups: set[int]) -> list[int]:
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            _, parent, group = stat.read_bytes().rpartition(b")")[2].split()[:3]
            if int(parent) == os.getpid() and int(group) in groups:
                children.append(int(stat.parent.name))
    return children
