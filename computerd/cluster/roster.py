"""Which daemons are alive. Each renews one row, whatever it owns, and PostgreSQL's clock judges it.

A daemon is dead once another has removed its row, and that id never returns. Only a daemon that has itself
been heard for a whole lease removes rows, so an outage of PostgreSQL deposes nobody.
"""

import asyncio
import contextlib
import math
import secrets
import time
from collections.abc import Callable

from computerd.cluster import schema
from computerd.cluster.postgres import SECONDS, Postgres
from computerd.config import Cluster, ConfigError
from computerd.errors import ComputerdError
from computerd.logs import log
from computerd.ownership import Daemon

BEATS_PER_LEASE = 5
UNFIT_SECONDS = 10
RETRY_SECONDS = 0.2

# Whoever had this state folder before is dead, since the folder is locked.
_JOIN = """
    WITH predecessor AS (DELETE FROM daemons WHERE folder = %(folder)s AND %(is_first)s)
    INSERT INTO daemons (id, folder, advertise, renewed_at, expires_at, steady_since)
    VALUES (%(id)s, %(folder)s, %(advertise)s, now(), now() + %(lease)s * interval '1 s',
        CASE WHEN %(is_first)s THEN pg_postmaster_start_time() ELSE now() END)
"""
_BEAT = """
    WITH renewed AS (
        UPDATE daemons SET renewed_at = now(), expires_at = now() + %(lease)s * interval '1 s',
            steady_since = CASE WHEN now() > renewed_at + 0.7 * (expires_at - renewed_at)
                THEN now() ELSE steady_since END,
            is_stopping = %(is_stopping)s, is_unfit = %(is_unfit)s, workspaces = %(workspaces)s
        WHERE id = %(id)s RETURNING steady_since
    ), dead AS (
        DELETE FROM daemons WHERE id IN (
            SELECT id FROM daemons WHERE id <> %(id)s AND expires_at < now()
                AND (SELECT steady_since FROM renewed)
                    < now() - greatest(%(lease)s * interval '1 s', expires_at - renewed_at)
            FOR UPDATE SKIP LOCKED
        ) RETURNING id
    )
    SELECT cluster.id, version, deletions, EXISTS (SELECT FROM renewed),
        coalesce((SELECT min(due_at) FROM deleted) <= now(), false),
        (SELECT json_agg(json_build_array(id, advertise, workspaces, is_stopping, is_unfit, folder,
                now() > renewed_at + 0.5 * (expires_at - renewed_at),
                extract(epoch FROM expires_at - renewed_at)))
            FROM daemons WHERE id <> %(id)s AND id NOT IN (SELECT id FROM dead))
    FROM cluster
"""


class Roster:
    def __init__(self, settings: Cluster, cluster_id: str, folder_id: str) -> None:
        self._postgres = Postgres(settings, connections=1)  # its own, so that a heartbeat never queues
        self._cluster_id = cluster_id
        self._renewed_at = self._failed_at = float("-inf")
        self._twins_since: dict[str, float] = {}
        self._odd_leases: set[float] = set()  # that have been warned of
        self._one_at_a_time = asyncio.Lock()
        self.lease_seconds = settings.lease_seconds
        self.longest_lease_seconds = settings.lease_seconds  # of any live daemon
        self.folder_id = folder_id
        self.me = Daemon(secrets.token_hex(8), settings.advertise.rstrip("/"))
        self.others: dict[str, Daemon] = {}
        self.folders: dict[str, str] = {}  # the id of each other daemon's state folder
        self.late: set[str] = set()  # the ids of daemons that have missed a heartbeat
        self.unfit: set[str] = set()  # of daemons that could not open a workspace lately
        self.placed_on: set[str] = set()  # given work since the last heartbeat, so their counts are behind
        self.deletions = -1  # how many workspaces the cluster has ever deleted
        self.has_objects_to_remove = False
        self.has_orphans = True  # a dead daemon may have owned names at which nothing exists
        self.on_departure: list[Callable[[Daemon], None]] = []
        self.on_deposed: Callable[[], None] = lambda: None
        self.on_silence: Callable[[bool], None] = lambda _: None

    @property
    def is_current(self) -> bool:
        return time.monotonic() - self._renewed_at < self.lease_seconds

    @property
    def is_unfit(self) -> bool:
        return time.monotonic() - self._failed_at < UNFIT_SECONDS

    def note_failure_to_open(self) -> None:
        self._failed_at = time.monotonic()

    async def join(self, is_first: bool = True) -> None:
        me = self.me
        values = {"id": me.id, "folder": self.folder_id, "advertise": me.advertise}
        await self._postgres.fetch(_JOIN, values | {"lease": self.lease_seconds, "is_first": is_first})

    async def run(self) -> None:
        """Raises ConfigError if the database has become one that this daemon must not use."""
        failures = 0
        while True:
            await asyncio.sleep(RETRY_SECONDS if failures else self.lease_seconds / BEATS_PER_LEASE)
            started = time.monotonic()
            try:
                await self.beat()
            except ComputerdError as error:
                if not failures:
                    log.error("lost the cluster's database", reason=error.message)
                failures += 1
                self.on_silence(time.monotonic() - started > SECONDS / 2)
            else:
                if failures:
                    log.info("reached the cluster's database again")
                failures = 0
                self.on_silence(False)

    async def beat(self) -> None:
        """Those who ask while a heartbeat is under way share the next."""
        asked_at = time.monotonic()
        async with self._one_at_a_time:
            if self._renewed_at < asked_at and not await self._renew():
                log.warning("the lease ran out, so this daemon gives up its workspaces and joins again")
                self.me = Daemon(secrets.token_hex(8), self.me.advertise, 0, self.me.is_stopping)
                self.on_deposed()
                await self.join(is_first=False)
                await self._renew()

    async def catch_up(self, staying: int) -> None:
        """Beat now if the roster is out of date. `staying` is PostgreSQL's count of daemons not stopping."""
        if staying != sum(not each.is_stopping for each in (self.me, *self.others.values())):
            await self.beat()

    async def _renew(self) -> bool:
        me, started = self.me, time.monotonic()
        values = {"id": me.id, "is_stopping": me.is_stopping, "workspaces": me.workspaces}
        [row] = await self._postgres.fetch(
            _BEAT, values | {"lease": self.lease_seconds, "is_unfit": self.is_unfit}
        )
        cluster_id, version, self.deletions, is_alive, self.has_objects_to_remove, others = row
        schema.require_known(version)
        if cluster_id != self._cluster_id:
            raise ConfigError("cluster.database: it now holds another cluster than when this daemon started")
        self._renewed_at = started if is_alive else float("-inf")
        self._note(others or [])
        return bool(is_alive)

    def _note(self, rows: list[tuple[str, str, int, bool, bool, str, bool, float]]) -> None:
        before, self.others, self.folders, self.late, self.unfit = self.others, {}, {}, set(), set()
        for id, advertise, workspaces, is_stopping, is_unfit, folder, is_late, _ in rows:
            daemon = self.others[id] = before.pop(id, Daemon(id, advertise))
            daemon.workspaces = max(workspaces, daemon.workspaces if id in self.placed_on else 0)
            daemon.is_stopping, self.folders[id] = is_stopping, folder
            if is_unfit:
                self.unfit.add(id)
            if is_late:
                self.late.add(id)
            elif advertise == self.me.advertise:
                self._note_twin(id)
        self.placed_on.clear()
        self._note_leases({row[-1] for row in rows})
        for daemon in before.values():
            log.info("a daemon left the cluster", daemon=daemon.id, advertise=daemon.advertise)
            self._twins_since.pop(daemon.id, None)
            self.has_orphans = True
            for tell in self.on_departure:
                tell(daemon)

    def _note_leases(self, others: set[float]) -> None:
        """They may differ, as while a new value is rolled out. But that is more often a slip."""
        ours = self.lease_seconds
        self.longest_lease_seconds = max({ours, *others})
        for theirs in others - self._odd_leases:
            if not math.isclose(theirs, ours, abs_tol=0.001):
                self._odd_leases.add(theirs)
                log.warning("another daemon has a different cluster.lease_seconds", ours=ours, theirs=theirs)

    def _note_twin(self, id: str) -> None:
        """Another daemon has this one's address. For one lease, that may be a dead predecessor."""
        now = time.monotonic()
        if now - self._twins_since.setdefault(id, now) > self.lease_seconds:
            self._twins_since[id] = float("inf")
            log.error("another daemon has the same cluster.advertise: give each its own", daemon=id)

    async def leave(self) -> None:
        """Free all that this daemon still owns. If this fails, that happens when its lease runs out."""
        with contextlib.suppress(ComputerdError):
            await self._postgres.fetch("DELETE FROM daemons WHERE id = %s", [self.me.id])

    def close(self) -> None:
        self._postgres.close()
