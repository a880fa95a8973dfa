"""Keeps the daemon within its budgets: idle time, isolates' memory, descriptors, and images on disk."""

import asyncio
import contextlib
import gc
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from computerd import allocator
from computerd.session.session import Session
from computerd.session.workspace import Workspace
from computerd.session.workspaces import Workspaces

ROUND_SECONDS = 0.25
MIN_OPEN_SECONDS = 30  # for a database, even if isolates are not kept
DATABASE_DESCRIPTORS = 3  # the file, its log and its index
ISOLATE_DESCRIPTORS = 3
MEASURED_PER_ROUND = 32
MEASURING_PAUSE_SECONDS = 0.003  # each measurement takes a processor for a millisecond or more
ROUNDS_PER_SURE_COLLECTION, ROUNDS_PER_FULL_COLLECTION = 20, 240
# So many new objects are a large value on its way through. They are slow to scan, and soon gone.
MANY_OBJECTS = 50_000
UNUSED_SECONDS = 1
PAUSE_SECONDS = 0.2  # then a session may write an image


class Measured(NamedTuple):
    at: float
    size: int


class Janitor:
    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces = workspaces
        self._settings = workspaces.config.isolates
        self._measurer = ThreadPoolExecutor(1)  # not the default pool, which long exports can fill
        self._clock = workspaces.clock
        self._measured: dict[Session, Measured] = {}
        self.memory = self._trimmed_at = 0.0
        workspaces.pool.make_room = self._fit_descriptors

    async def run(self) -> None:
        rounds = 0
        while True:
            await asyncio.sleep(ROUND_SECONDS)
            rounds += 1
            await self._free_memory(rounds)
            self._evict_idle()
            await self._fit_disk()
            self._fit_descriptors()
            await self._fit_memory()
            if rounds % 4 == 0:
                self._workspaces.pool.sweep()

    async def _free_memory(self, rounds: int) -> None:
        thoroughly = rounds % ROUNDS_PER_FULL_COLLECTION == 0
        # The collector is off, since on another thread it could free a capability and abort us.
        if rounds % ROUNDS_PER_SURE_COLLECTION == 0 or gc.get_count()[0] < MANY_OBJECTS:
            gc.collect(2 if thoroughly else 1)
        workspaces = self._workspaces
        used_at = max((each.last_used for each in workspaces.open.values()), default=0)
        if thoroughly or self._trimmed_at < used_at < self._clock.steady() - UNUSED_SECONDS:
            self._trimmed_at = self._clock.steady()
            await asyncio.get_running_loop().run_in_executor(self._measurer, allocator.return_freed_memory)

    def _resting_sessions(self) -> list[tuple[Workspace, Session]]:
        """Least recently used first."""
        resting = (
            (each, session) for each in self._workspaces.open.values() for session in each.resting_sessions()
        )
        return sorted(resting, key=lambda pair: pair[1].last_used)

    def _evict_idle(self) -> None:
        images, now = self._workspaces.pool.images, self._clock.steady()
        unused_since = now - (self._settings.idle_seconds or MIN_OPEN_SECONDS)
        for workspace, session in self._resting_sessions():
            if session.last_used >= now - PAUSE_SECONDS or images.is_busy:
                break
            if session.last_used < unused_since and not session.is_replaying:
                workspace.evict(session.name)
            else:
                session.on_long_pause()
        for workspace in list(self._workspaces.open.values()):
            if workspace.idle and workspace.last_used < unused_since and not workspace.sessions:
                self._workspaces.close(workspace.name)
        self._workspaces.close_surplus()

    async def _fit_disk(self) -> None:
        images = self._workspaces.pool.images
        await images.make_way()
        if images.disk_is_short:  # a removed image keeps its room for as long as it is mapped
            self._workspaces.containers.forget_idle()
            for workspace, session in self._resting_sessions():
                if session.maps_image:
                    workspace.evict(session.name)

    def _fit_descriptors(self) -> None:
        """Open files are bounded by `max_open`. Isolates have the rest, less room for each to fork."""
        workspaces = self._workspaces
        files = min(len(workspaces.open), workspaces.max_open)
        room = (workspaces.descriptor_budget - 2 * DATABASE_DESCRIPTORS * files) // ISOLATE_DESCRIPTORS
        if len(workspaces.pool.isolates) < room:
            return
        excess = workspaces.pool.living() + 1 - room
        for workspace, session in self._resting_sessions():
            if excess <= 0:
                break
            excess -= len(session.pids())
            workspace.evict(session.name)

    async def _fit_memory(self) -> None:
        sessions = [session for each in self._workspaces.open.values() for session in each.sessions.values()]
        known = self._measured = {
            session: self._measured.get(session, Measured(0, 0)) for session in sessions
        }
        stale = sorted((each for each in sessions if known[each].at <= each.last_used), key=known.__getitem__)
        if stale := stale[:MEASURED_PER_ROUND]:
            now, pids = self._clock.steady(), [session.pids() for session in stale]
            sizes = await asyncio.get_running_loop().run_in_executor(self._measurer, _measure, pids)
            known |= {session: Measured(now, size) for session, size in zip(stale, sizes, strict=True)}
        self.memory = sum(each.size for each in known.values())
        excess = self.memory - self._settings.max_memory_bytes
        for workspace, session in self._resting_sessions()[:-1] if excess > 0 else ():
            if excess > 0 and session in known:
                excess -= known[session].size
                workspace.evict(session.name)


def _measure(groups: list[list[int]]) -> list[int]:
    sizes = []
    for pids in groups:
        sizes.append(sum(map(_memory_of, pids)))
        time.sleep(MEASURING_PAUSE_SECONDS)
    return sizes


def _memory_of(pid: int) -> int:
    """The process's proportional share of the memory that it maps (PSS)."""
    with contextlib.suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("\nPss:")[2].split()[0]) * 1024
    return 0
