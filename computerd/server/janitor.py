"""Keeps the daemon within its budgets: idle time, isolates' memory, and descriptors."""

import asyncio
import contextlib
import gc
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from computerd import allocator
from computerd.session.heap import Heap
from computerd.session.workspace import Workspace
from computerd.session.workspaces import Workspaces

TICK_SECONDS = 0.25
CROWDED_SECONDS = 0.002  # between looks for an idle workspace, while others wait for its place
MIN_OPEN_SECONDS = 30  # for a database, even if isolates are not kept
DATABASE_DESCRIPTORS = 3  # the file, its log and its index
ISOLATE_DESCRIPTORS = 3
MEASURED_PER_TICK = 32
MEASURING_PAUSE_SECONDS = 0.003  # each measurement takes a processor for a millisecond or more
TICKS_PER_SURE_COLLECTION, TICKS_PER_FULL_COLLECTION = 20, 240
MANY_OBJECTS = 50_000  # so many new ones are a large value on its way through: slow to scan, and soon gone
UNUSED_SECONDS = 1


class Janitor:
    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces = workspaces
        self._settings = workspaces.config.isolates
        self._measurer = ThreadPoolExecutor(1)  # its own, so that long exports cannot hold it up
        self.memory = self._trimmed_at = 0.0
        workspaces.pool.make_room = self._fit_descriptors

    async def run(self) -> None:
        ticks = 0
        while True:
            await self._until_next_tick()
            ticks += 1
            await self._free_memory(ticks)
            self._evict_idle()
            self._fit_descriptors()
            await self._fit_memory()
            if ticks % 4 == 0:
                self._workspaces.pool.sweep()

    async def _free_memory(self, ticks: int) -> None:
        thoroughly = ticks % TICKS_PER_FULL_COLLECTION == 0
        # The collector is off, since on another thread it could free a capability and abort us.
        if ticks % TICKS_PER_SURE_COLLECTION == 0 or gc.get_count()[0] < MANY_OBJECTS:
            gc.collect(2 if thoroughly else 1)
        workspaces = self._workspaces
        used_at = max((each.last_used for each in workspaces.open.values()), default=0)
        if thoroughly or self._trimmed_at < used_at < time.monotonic() - UNUSED_SECONDS:
            self._trimmed_at = time.monotonic()
            await asyncio.get_running_loop().run_in_executor(self._measurer, allocator.return_freed_memory)

    async def _until_next_tick(self) -> None:
        workspaces, tick = self._workspaces, time.monotonic() + TICK_SECONDS
        while (left := tick - time.monotonic()) > 0:
            workspaces.close_surplus()
            crowded = len(workspaces.open) > workspaces.max_open
            await asyncio.sleep(CROWDED_SECONDS if crowded else max(left, CROWDED_SECONDS))

    def _resting_heaps(self) -> list[tuple[Workspace, Heap]]:
        """Those that no job may be using, least recently used first."""
        heaps = []
        for workspace in self._workspaces.open.values():
            request = getattr(workspace.jobs[0], "request", None) if workspace.jobs else None
            if request or not workspace.jobs:
                busy = request and request.session
                heaps += [(workspace, each.heap) for name, each in workspace.sessions.items() if name != busy]
        return sorted(heaps, key=lambda pair: pair[1].last_used)

    def _evict_idle(self) -> None:
        now = time.monotonic()
        for workspace, heap in self._resting_heaps():
            if now - heap.last_used <= (self._settings.idle_seconds or MIN_OPEN_SECONDS):
                break
            workspace.forget(heap.session)
        for workspace in list(self._workspaces.open.values()):
            if workspace.idle and now - workspace.last_used > (
                self._settings.idle_seconds or MIN_OPEN_SECONDS
            ):
                self._workspaces.close(workspace.name)

    def _fit_descriptors(self) -> None:
        """Open files are bounded by `max_open`. Isolates have the rest, less room for each to fork."""
        workspaces = self._workspaces
        files = min(len(workspaces.open), workspaces.max_open)
        room = (workspaces.descriptor_budget - 2 * DATABASE_DESCRIPTORS * files) // ISOLATE_DESCRIPTORS
        if len(workspaces.pool.isolates) < room:
            return
        excess = workspaces.pool.living() + 1 - room
        for workspace, heap in self._resting_heaps():
            if excess <= 0:
                break
            excess -= len(heap.processes())
            workspace.forget(heap.session)

    async def _fit_memory(self) -> None:
        heaps = [
            session.heap for each in self._workspaces.open.values() for session in each.sessions.values()
        ]
        stale = sorted(
            (heap for heap in heaps if heap.measured_at <= heap.last_used), key=lambda heap: heap.measured_at
        )
        if stale := stale[:MEASURED_PER_TICK]:
            pids = [[process.pid for process in heap.processes()] for heap in stale]
            now = time.monotonic()
            sizes = await asyncio.get_running_loop().run_in_executor(self._measurer, _measure, pids)
            for heap, size in zip(stale, sizes, strict=True):
                heap.measured_at, heap.memory = now, size
        self.memory = sum(heap.memory for heap in heaps)
        excess = self.memory - self._settings.max_memory_bytes
        for workspace, heap in self._resting_heaps()[:-1] if excess > 0 else ():
            if excess > 0:
                excess -= heap.memory
                workspace.forget(heap.session)


def _measure(groups: list[list[int]]) -> list[int]:
    sizes = []
    for pids in groups:
        sizes.append(sum(map(_memory_of, pids)))
        time.sleep(MEASURING_PAUSE_SECONDS)
    return sizes


def _memory_of(pid: int) -> int:
    """Its proportional share of what it maps."""
    with contextlib.suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("\nPss:")[2].split()[0]) * 1024
    return 0
