"""A daemon's replicas, and its share of the cluster's compaction."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from computerd import rpc
from computerd.cluster import compaction
from computerd.cluster.archive import TIDY_SECONDS, Archive
from computerd.cluster.bucket import Bucket
from computerd.cluster.postgres import Postgres
from computerd.cluster.replica import Replica
from computerd.errors import ComputerdError
from computerd.logs import log
from computerd.ownership import Lease, Ownership
from computerd.tasks import Tasks

LOOK_SECONDS = 2
MAX_TIDYING = 3
# `tidier` only keeps daemons from doing the same work. Compaction is safe without it.
_TAKE = """
    UPDATE workspaces SET tidier = %(me)s WHERE id = ANY(ARRAY(
        SELECT id FROM workspaces WHERE tidy_at <= now() AND id <> ALL(%(begun)s::text[])
            AND NOT EXISTS (SELECT FROM daemons WHERE daemons.id = tidier AND tidier <> %(me)s)
        ORDER BY tidy_at LIMIT %(most)s FOR NO KEY UPDATE SKIP LOCKED
    )) RETURNING id, name
"""
_FINISH = """
    UPDATE workspaces SET tidier = NULL,
        tidy_at = CASE WHEN position > copy_position OR NOT %s THEN now() + %s * interval '1 second' END
    WHERE id = %s
"""


class Replicas:
    def __init__(self, postgres: Postgres, bucket: Bucket, ownership: Ownership, scratch: Path) -> None:
        """`scratch` is a local folder for temporary files."""
        self._postgres = postgres
        self._bucket = bucket
        self._ownership = ownership
        self._scratch = scratch
        self._tidying: dict[str, Archive] = {}
        self._one_is_done = asyncio.Event()
        self._threads = ThreadPoolExecutor(MAX_TIDYING, "compaction")
        self._tasks = Tasks()

    def replica(self, lease: Lease) -> Replica:
        return Replica(self._postgres, self._bucket, self._ownership, lease)

    def start(self) -> None:
        self._tasks.spawn(self._look_for_work())

    async def close(self) -> None:
        for archive in self._tidying.values():
            archive.is_abandoned = True
        self._tasks.cancel()
        await self._tasks.wait()
        self._threads.shutdown(wait=False)

    async def _look_for_work(self) -> None:
        while True:
            self._one_is_done.clear()
            values = {"me": self._ownership.me.id, "begun": [*self._tidying]}
            with contextlib.suppress(ComputerdError):  # the heartbeat reports an outage
                most = MAX_TIDYING - len(self._tidying)
                for id, name in await self._postgres.fetch(_TAKE, values | {"most": most}):
                    self._tidying[id] = archive = Archive(self._postgres, self._bucket, id)
                    self._tasks.spawn(self._tidy(archive, name))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS):
                    await self._one_is_done.wait()

    async def _tidy(self, archive: Archive, name: str) -> None:
        is_done, loop = False, asyncio.get_running_loop()
        try:
            is_done = await loop.run_in_executor(self._threads, compaction.tidy, archive, self._scratch)
        except (ComputerdError, OSError) as error:
            log.warning("compaction_failed", workspace=name, reason=str(error))
            await asyncio.sleep(LOOK_SECONDS)  # the others would probably fail too
        except Exception as error:
            rpc.log_fault(error)
        with contextlib.suppress(ComputerdError):  # then it is taken again
            await self._postgres.fetch(_FINISH, [is_done, TIDY_SECONDS, archive.id])
        del self._tidying[archive.id]
        self._one_is_done.set()
