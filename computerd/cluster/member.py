"""This daemon's part in a cluster, from joining to leaving."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from computerd import rpc
from computerd.cluster import deletions, handover, schema, storage_mark
from computerd.cluster.bucket import Bucket
from computerd.cluster.cache import Cache
from computerd.cluster.grants import ClusterGrants
from computerd.cluster.images import ClusterImages
from computerd.cluster.leases import Leases
from computerd.cluster.postgres import Postgres
from computerd.cluster.replicas import Replicas
from computerd.cluster.roster import BEATS_PER_LEASE, Roster
from computerd.cluster.successors import Successors
from computerd.config import Cluster
from computerd.errors import ComputerdError
from computerd.logs import log
from computerd.session.workspaces import Workspaces
from computerd.store.folder import StateFolder
from computerd.tasks import Tasks

MAX_ROUND_SECONDS = 1


class Member:
    def __init__(
        self, settings: Cluster, folder: StateFolder, postgres: Postgres, identity: schema.Identity
    ) -> None:
        self.settings = settings
        self.postgres = postgres
        self.identity = identity
        self.bucket = Bucket(settings)
        self.cache = Cache(folder.cache_path, postgres, settings.max_cache_bytes)
        self.roster = Roster(settings, identity.id, folder.mark_as_cache(identity.id))
        self.ownership = Leases(postgres, self.roster, self.cache)
        self.replicas = Replicas(postgres, self.bucket, self.ownership, folder.path)
        self.grants = ClusterGrants(postgres, self.ownership.held)
        self.ownership.after_claim = self.grants.refresh
        self.images = ClusterImages(postgres, self.bucket, identity.address_seed, settings.max_image_bytes)
        self.failure: Exception | None = None  # why the daemon had to stop
        self._successors = Successors(postgres, self.bucket, self.ownership, self.cache)
        self._deletions_seen = -1
        self._tasks = Tasks()
        self._workspaces: Workspaces

    async def join(self, workspaces: Workspaces) -> None:
        """From now on, other daemons send work to this one."""
        self._workspaces = workspaces
        self.ownership.on_lost = lambda lease: workspaces.abandon(lease.name)
        self.ownership.on_return = self._forget_earlier_use
        self.cache.on_drop = workspaces.forget_caches
        self.roster.on_silence = self.postgres.note_silence
        await self.roster.join()
        await self.roster.beat()
        self.replicas.start()

    async def run(self, stop: Callable[[], None]) -> None:
        """Each chore has a task, so that a slow bucket delays no heartbeat and no release."""
        async with asyncio.TaskGroup() as chores:
            for chore in self._release_unused, self._tidy_cache, self._finish_deletions, self._get_ready:
                chores.create_task(self._repeat(chore))
            try:
                await self.roster.run()
            except Exception as error:
                self.failure = error
                stop()

    async def drain(self) -> None:
        self.ownership.me.is_stopping = True
        with contextlib.suppress(Exception):  # the heartbeat reports it
            await self.roster.beat()
        await handover.hand_over_all(self._successors.in_order(), self.ownership, self._workspaces)

    def gauges(self) -> dict[str, tuple[str, Callable[[], float]]]:
        ownership = self.ownership
        return {
            "cluster_daemons": ("Live daemons, with this one", lambda: len(self.roster.others) + 1),
            "cluster_ready": ("1 while this daemon's lease is current", lambda: ownership.is_ready),
            "owned_workspaces": ("Workspaces that this daemon owns", lambda: ownership.me.workspaces),
            "cache_bytes": ("Local copies of workspaces, as last released", lambda: self.cache.used_bytes),
        }

    async def _repeat(self, chore: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(min(self.settings.lease_seconds / BEATS_PER_LEASE, MAX_ROUND_SECONDS))
            try:
                await chore()
            except ComputerdError as error:
                log.debug("a chore of the cluster is put off", reason=error.message)
            except Exception as fault:
                rpc.log_fault(fault)

    async def _release_unused(self) -> None:
        self.ownership.forget_old_routes()
        await handover.release_unused(self.ownership, self._workspaces)

    def _forget_earlier_use(self, name: str) -> None:
        """Another daemon may have changed the workspace since, or deleted it and made a namesake."""
        self._workspaces.containers.forget(name)
        self._tasks.spawn(self._workspaces.modules.forget(name))

    def _is_in_use(self, name: str) -> bool:
        return self.ownership.holds(name) or self._workspaces.is_in_use(name)

    async def _get_ready(self) -> None:
        await self._successors.get_ready(self._is_in_use)

    async def _tidy_cache(self) -> None:
        self.cache.fit(self._is_in_use, self._workspaces.pool.images.disk_is_short)
        if (count := self.roster.deletions) != self._deletions_seen:
            deleted = await self.cache.deleted()
            for name in deleted:
                if not self._is_in_use(name):  # or else it is dropped once the loss has been noticed
                    self.cache.drop(name)
                    self._forget_earlier_use(name)
            if not any(map(self._is_in_use, deleted)):
                self._deletions_seen = count

    async def _finish_deletions(self) -> None:
        if self.roster.has_orphans:
            await deletions.remove_orphans(self.postgres)
            self.roster.has_orphans = False
        if self.roster.has_objects_to_remove:
            await deletions.remove_objects(self.postgres, self.bucket.delete_folder)


@contextlib.asynccontextmanager
async def connected(settings: Cluster, folder: StateFolder) -> AsyncIterator[Member]:
    """Raises ConfigError or ComputerdError if the database or the bucket cannot be used."""
    async with contextlib.AsyncExitStack() as cleanup:
        postgres = cleanup.enter_context(contextlib.closing(Postgres(settings)))
        identity = await storage_mark.prepare_both(postgres, Bucket(settings), settings)
        member = Member(settings, folder, postgres, identity)
        cleanup.callback(member.grants.close)
        cleanup.callback(member.roster.close)
        cleanup.push_async_callback(member.roster.leave)
        cleanup.push_async_callback(member.replicas.close)
        await member.cache.scan()
        yield member
