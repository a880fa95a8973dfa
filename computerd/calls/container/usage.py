"""Watches a command's memory and disk. The kernel would bound them only with privileges that we lack."""

import asyncio
import contextlib
import os
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from computerd.calls.container.checkout import BLOCK_BYTES, Checkout
from computerd.store import reserve

CHECK_SECONDS = 0.05
RESERVED_FILES = 1000
_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap|VmPTE):\s*(\d+)", re.MULTILINE)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)", re.MULTILINE)


_threads = ThreadPoolExecutor(64, "computerd-usage")  # its own, so that no other work delays a check


async def check(measure: Callable[..., bool], *args: Any) -> bool:
    return await asyncio.get_running_loop().run_in_executor(_threads, measure, *args)


async def repeat(look: Callable[[], Awaitable[None]], ended: asyncio.Event) -> None:
    while True:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CHECK_SECONDS):
                await ended.wait()
                return
        with contextlib.suppress(OSError):  # it has just ended
            await look()


def _pids(processes: int) -> list[str]:
    return [name for name in os.listdir(processes) if name.isdecimal()]


def _bytes_in(processes: int, path: str, fields: re.Pattern[bytes]) -> int:
    with contextlib.suppress(OSError), open(os.open(path, os.O_RDONLY, dir_fd=processes), "rb") as file:
        return 1024 * sum(map(int, fields.findall(file.read())))
    return 0


def exceeds_memory(processes: int, scratch: int, limit: int) -> bool:
    """`processes` is the command's /proc. Files in /run count, and pages that forks share count once."""
    files = os.fstatvfs(scratch)
    room = limit - (files.f_blocks - files.f_bfree) * files.f_frsize
    # A process whose first thread has ended shows its memory only in the others.
    sizes = {}
    for pid in _pids(processes):
        for path in pid, *_tasks(processes, pid):
            if size := _bytes_in(processes, f"{path}/status", _RESIDENT):
                sizes[path] = size
                break
    if sum(sizes.values()) <= room:
        return False
    shares = (_bytes_in(processes, f"{path}/smaps_rollup", _PROPORTIONAL) or sizes[path] for path in sizes)
    return sum(shares) > room


def _tasks(processes: int, pid: str) -> list[str]:
    with contextlib.suppress(OSError):
        return [f"{pid}/task/{each}" for each in os.listdir(f"/proc/self/fd/{processes}/{pid}/task")]
    return []


class DiskUse:
    """Measuring a tree is slow, so it waits until the disk has lost as much as the command may write."""

    def __init__(self, checkout: Checkout, limit: int) -> None:
        self._path = checkout.path
        self._most = checkout.disk_bytes + limit
        self._at_start = self._room()
        self._measure_below = sum(self._at_start) - limit

    def _room(self) -> tuple[float, float]:
        """The free bytes, and the free inodes. An inode counts as one block of bytes."""
        disk = os.statvfs(self._path)
        files = BLOCK_BYTES * (disk.f_favail - RESERVED_FILES) if disk.f_files else 0
        return reserve.room_above(self._path, 0), files

    def is_full(self) -> bool:
        return any(now < min(0, then) for now, then in zip(self._room(), self._at_start, strict=True))

    def is_suspect(self) -> bool:
        return sum(self._room()) < self._measure_below

    def exceeds_limit(self, processes: int) -> bool:
        room = sum(self._room())
        left = self._most - _tree_bytes(self._path) - _removed_bytes(processes, self._path)
        self._measure_below = room - left
        return left < 0


def _tree_bytes(root: Path) -> float:
    """The command is still running. If it keeps a part from being measured, that counts as too much."""
    total = 0
    hidden: list[OSError] = []
    try:
        for _, directories, files, directory in os.fwalk(root, onerror=hidden.append):
            total += BLOCK_BYTES * (len(directories) + len(files))
            for name in files:
                with contextlib.suppress(FileNotFoundError):
                    total += max(512 * os.lstat(name, dir_fd=directory).st_blocks - BLOCK_BYTES, 0)
    except (RecursionError, PermissionError):
        return float("inf")
    return float("inf") if any(isinstance(each, PermissionError) for each in hidden) else total


def _removed_bytes(processes: int, root: Path) -> int:
    """The size of the files that the command has removed but still has open."""
    device, sizes = root.stat().st_dev, {}
    for pid in _pids(processes):
        with contextlib.suppress(OSError), os.scandir(f"/proc/self/fd/{processes}/{pid}/fd") as descriptors:
            for found in (each.stat() for each in descriptors):
                if found.st_dev == device and not found.st_nlink:
                    sizes[found.st_ino] = 512 * found.st_blocks
    return sum(sizes.values())
