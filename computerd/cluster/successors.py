"""A large workspace's next owner downloads it while the stopping daemon still serves it.

So the pause of a handover does not grow with the workspace. It only fills a cache, and may fail.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from computerd.blocking import on_thread
from computerd.cluster import placement, recovery, seals
from computerd.cluster.archive import Archive
from computerd.cluster.bucket import Bucket
from computerd.cluster.cache import Cache
from computerd.cluster.leases import Leases
from computerd.cluster.postgres import Postgres
from computerd.errors import ComputerdError
from computerd.ownership import Daemon, Lease
from computerd.store import format

LARGE_BYTES = 8 << 20
PATIENCE_SECONDS = 15
POLL_SECONDS = 0.1

_LARGE = "SELECT id FROM workspaces WHERE id = ANY(%s) AND bytes >= %s"
_APPOINT = """
    INSERT INTO successors SELECT * FROM unnest(%s::text[], %s::text[])
    ON CONFLICT (workspace) DO UPDATE SET daemon = excluded.daemon
"""
_AWAITED = """
    SELECT workspace FROM successors JOIN daemons ON daemons.id = daemon
    WHERE workspace = ANY(%s) AND NOT is_stopping
"""
_MINE = "SELECT id, name FROM successors JOIN workspaces ON id = workspace WHERE daemon = %s ORDER BY bytes"
_READY = """
    WITH done AS (DELETE FROM successors WHERE workspace = %(id)s AND daemon = %(me)s RETURNING workspace)
    UPDATE workspaces SET folder = daemons.folder FROM done, daemons
    WHERE workspaces.id = workspace AND daemons.id = %(me)s
"""


class Successors:
    def __init__(self, postgres: Postgres, bucket: Bucket, leases: Leases, cache: Cache) -> None:
        self._postgres = postgres
        self._bucket = bucket
        self._leases = leases
        self._cache = cache
        self._thread = ThreadPoolExecutor(1, "successors")  # its own, since the bucket may keep it waiting

    async def in_order(self) -> AsyncIterator[Lease]:
        """For a stopping daemon: all its leases. A large workspace comes once its successor is ready."""
        leases, waiting = self._leases.all_held(), {}
        with contextlib.suppress(ComputerdError):
            waiting = await self._appoint({each.id: each for each in leases})
        deadline = time.monotonic() + PATIENCE_SECONDS
        for lease in leases:
            if lease.id not in waiting:
                yield lease
        while waiting:
            await asyncio.sleep(POLL_SECONDS)
            awaited = []
            with contextlib.suppress(ComputerdError):
                if time.monotonic() < deadline:
                    awaited = [id for (id,) in await self._postgres.fetch(_AWAITED, [list(waiting)])]
            for id in waiting.keys() - awaited:
                yield waiting.pop(id)

    async def _appoint(self, leases: dict[str, Lease]) -> dict[str, Lease]:
        others = [each for each in self._leases.fittest() if not each.is_stopping]
        loads = [Daemon(each.id, each.advertise, each.workspaces) for each in others]
        chosen = {}
        for (id,) in await self._postgres.fetch(_LARGE, [list(leases), LARGE_BYTES]) if loads else ():
            successor = placement.choose(loads, None)
            successor.workspaces += 1
            chosen[id] = successor.id
        if chosen:
            await self._postgres.fetch(_APPOINT, [list(chosen), list(chosen.values())])
        return {id: leases[id] for id in chosen}

    async def get_ready(self, is_in_use: Callable[[str], bool]) -> None:
        """Download what this daemon has been appointed to."""
        me = self._leases.me
        if me.is_stopping or not any(each.is_stopping for each in self._leases.daemons()):
            return
        for id, name in await self._postgres.fetch(_MINE, [me.id]):
            with contextlib.suppress(ComputerdError, OSError):
                if not is_in_use(name):
                    await self._download(id, name, is_in_use)
            await self._postgres.fetch(_READY, {"id": id, "me": me.id})

    async def _download(self, id: str, name: str, is_in_use: Callable[[str], bool]) -> None:
        """Into a file beside the real one, since the workspace may be opened here meanwhile."""
        self._leases.on_return(name)
        path, archive = self._cache.use(name, id), Archive(self._postgres, self._bucket, id)
        ahead = Path(f"{path}-ahead")
        try:
            if head := await on_thread(self._thread, archive.head):
                head = await on_thread(self._thread, recovery.recover, archive, head, ahead)
                if not is_in_use(name):
                    format.remove(path)
                    seals.seal(ahead.rename(path), head.position, head.stamp)
                    self._cache.measure(name)
        finally:
            archive.is_abandoned = True
            ahead.unlink(missing_ok=True)
