"""Ownership in a cluster. A daemon owns a workspace while that is in use, under an epoch.

Every claim and release raises the epoch, and names the one that it replaces. So a statement that arrives
late changes nothing, and safety never depends on when a lease runs out.
"""

import asyncio
import contextlib
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator

from computerd.cluster import lease_rows, placement
from computerd.cluster.cache import Cache
from computerd.cluster.fence import Fence
from computerd.cluster.postgres import Connection, InDoubt, Postgres
from computerd.cluster.roster import Roster
from computerd.errors import ComputerdError
from computerd.ownership import Daemon, Lease, NotHere
from computerd.store.failures import explained
from computerd.store.folder import check_name

MAX_RACES = 5
HANDOVER_PATIENCE_SECONDS = 1
DELETION_SECONDS = 10  # its commits go with it
LISTED_AT_ONCE = 5000
BEFORE_ALL_NAMES = "\x1f"  # a workspace that is being adopted has a name that sorts before this


class Leases:
    def __init__(self, postgres: Postgres, roster: Roster, cache: Cache) -> None:
        self._postgres = postgres
        self._roster = roster
        self._cache = cache
        self._held: dict[str, Lease] = {}
        self._used_at: dict[str, float] = {}  # for each held lease
        self._routes: OrderedDict[str, tuple[Daemon, float]] = OrderedDict()  # least recently used first
        self._shunned: dict[str, float] = {}  # daemons that could not be used, and when
        self._finding: dict[str, asyncio.Task[Lease | Daemon]] = {}
        self._leaving: dict[str, asyncio.Event] = {}  # each is set once its handover has ended
        self._unreleased: set[Lease] = set()  # given up, which PostgreSQL has yet to be told
        self.confirm = Fence(postgres).confirm
        self.on_departure = roster.on_departure
        self.on_lost: Callable[[Lease], None] = lambda _: None
        self.on_return: Callable[[str], None] = lambda _: None  # a workspace is back from another daemon
        self.after_claim: Callable[[], Awaitable[object]] = lambda: asyncio.sleep(0)  # runs before any call
        roster.on_deposed = self._lose_all

    @property
    def me(self) -> Daemon:
        return self._roster.me

    @property
    def is_ready(self) -> bool:
        return self._roster.is_current and not self.me.is_stopping

    def daemons(self) -> list[Daemon]:
        return sorted([self.me, *self._roster.others.values()], key=lambda each: each.advertise)

    def held(self, name: str) -> Lease | None:
        if lease := self._held.get(name):
            self._used_at[name] = time.monotonic()
        return lease

    def holds(self, name: str) -> bool:
        return name in self._held or name in self._leaving

    def all_held(self) -> list[Lease]:
        """Most recently used first."""
        return sorted(self._held.values(), key=lambda each: -self._used_at[each.name])

    def unused(self) -> list[Lease]:
        """The leases that nobody has asked for in `lease_seconds`. Routes to them have expired too."""
        since = time.monotonic() - self._roster.lease_seconds
        return [each for name, each in self._held.items() if self._used_at[name] < since and not each.users]

    # Finding the owner

    def known_owner(self, name: str) -> Daemon | None:
        now = time.monotonic()
        daemon, used_at = self._routes.pop(name, (None, now))
        if not daemon or daemon.id not in self._roster.others or now - used_at > self._roster.lease_seconds:
            return None
        self._routes[name] = daemon, now
        return daemon

    def forget_owner(self, name: str) -> None:
        if route := self._routes.pop(name, None):
            self._shunned[route[0].id] = time.monotonic()

    def forget_old_routes(self) -> None:
        since = time.monotonic() - self._roster.lease_seconds
        while self._routes and next(iter(self._routes.values()))[1] < since:
            self._routes.popitem(last=False)
        self._shunned = {id: at for id, at in self._shunned.items() if at > since}

    async def locate(self, name: str, *, settle_here: bool = False) -> Lease | Daemon:
        check_name(name, "workspace")
        while not (lease := self.held(name)):
            is_mine = name not in self._finding
            if is_mine:
                self._finding[name] = asyncio.create_task(self._find(name, settle_here))
                self._finding[name].add_done_callback(lambda task: task.cancelled() or task.exception())
            found = await asyncio.shield(self._finding[name])
            if isinstance(found, Daemon) and (is_mine or not settle_here):
                return found
        return lease

    async def _find(self, name: str, settle_here: bool) -> Lease | Daemon:
        try:
            await self._until_free(name)
            for _ in range(MAX_RACES):
                if found := await self._try_to_find(name, settle_here):
                    return found
            raise NotHere(name)
        finally:
            del self._finding[name]

    async def _until_free(self, name: str) -> None:
        if leaving := self._leaving.get(name):
            try:
                async with asyncio.timeout(HANDOVER_PATIENCE_SECONDS):
                    await leaving.wait()
            except TimeoutError:
                raise NotHere(name) from None

    async def _try_to_find(self, name: str, settle_here: bool) -> Lease | Daemon | None:
        [(epoch, folder, owner, advertise, staying)] = await self._postgres.fetch(lease_rows.FIND, [name])
        if not owner:
            await self._roster.catch_up(staying)
        me, roster = self.me, self._roster
        if owner and owner != me.id:
            chosen = roster.others.setdefault(owner, Daemon(owner, advertise))
        elif owner or (settle_here and not me.is_stopping and not roster.is_unfit):
            chosen = me
        else:
            candidates = self.candidates()
            cached = (each for each in candidates if roster.folders.get(each.id, roster.folder_id) == folder)
            chosen = placement.choose(self.fittest(), next(cached, None))
            if chosen is not me:
                chosen.workspaces += 1
                roster.placed_on.add(chosen.id)
        if chosen is me:
            return await self._claim(name, epoch, was_here=folder == roster.folder_id)
        self._routes.pop(name, None)
        self._routes[name] = chosen, time.monotonic()
        return chosen

    def candidates(self) -> list[Daemon]:
        """The daemons that may be given a workspace. This daemon is first, so a tie saves a hop."""
        me, roster = self.me, self._roster
        doubtful = roster.late | self._shunned.keys()
        staying = [each for each in roster.others.values() if not each.is_stopping]
        fit = [each for each in staying if each.id not in doubtful and each.advertise != me.advertise]
        return (fit or staying or [me]) if me.is_stopping else [me, *fit]

    def fittest(self) -> list[Daemon]:
        """The candidates for a workspace that they would have to download."""
        candidates, roster = self.candidates(), self._roster
        unfit = roster.unfit | {self.me.id} if roster.is_unfit else roster.unfit
        return [each for each in candidates if each.id not in unfit] or candidates[:1]

    async def _claim(self, name: str, epoch: int | None, was_here: bool) -> Lease | None:
        me = self.me
        me.workspaces += 1  # already, for the placements that are made meanwhile
        try:
            rows = await self._postgres.fetch(lease_rows.CLAIM, {"name": name, "me": me.id, "epoch": epoch})
            lease = await self._take_up(name, *rows[0], was_here=was_here) if rows else None
        finally:
            me.workspaces -= 1
        if not lease or me is not self.me:
            await self._roster.beat()  # this daemon may be the one that has lost its place
            return None
        self._held[name], self._used_at[name] = lease, time.monotonic()
        self._routes.pop(name, None)
        me.workspaces += 1
        return lease

    async def _take_up(self, name: str, id: str, epoch: int, *, was_here: bool) -> Lease:
        """If this fails, the claim is given back."""
        lease = Lease(name, self._cache.file(id), id, epoch, on_lost=self._lost)
        if not was_here:
            self.on_return(name)
        try:
            self._cache.use(name, id)
            await self.after_claim()
        except Exception as error:
            lease.cannot_open = isinstance(error, OSError)
            self.give_up(lease)
            raise explained(error) from None
        return lease

    # Letting go

    def _withdraw(self, lease: Lease) -> None:
        if self._held.get(lease.name) is lease:
            del self._held[lease.name], self._used_at[lease.name]
            self.me.workspaces = max(self.me.workspaces - 1, 0)

    def _lost(self, lease: Lease) -> None:
        self._withdraw(lease)
        self._unreleased.add(lease)
        self._cache.measure(lease.name)
        self.on_lost(lease)

    def _lose_all(self) -> None:
        for lease in list(self._held.values()):
            lease.lose()

    def give_up(self, lease: Lease) -> None:
        """For a workspace that is closed. The next `release` frees it."""
        self._withdraw(lease)
        lease.is_held = False
        self._unreleased.add(lease)
        self._cache.measure(lease.name)
        if lease.cannot_open:
            self._roster.note_failure_to_open()

    @contextlib.contextmanager
    def handing_over(self, lease: Lease) -> Iterator[None]:
        """Within this block, whoever looks for the workspace waits."""
        self._withdraw(lease)
        free = self._leaving[lease.name] = asyncio.Event()
        try:
            yield
        finally:
            del self._leaving[lease.name]
            free.set()

    async def release(self) -> None:
        """One statement for all that has been given up or lost."""
        leases, self._unreleased = self._unreleased, set()
        if not leases:
            return
        try:
            rows = ((each.name, each.epoch, not each.cannot_open) for each in leases)
            columns = [list(column) for column in zip(*rows, strict=True)]
            unborn = {id for (id,) in await self._postgres.fetch(lease_rows.RELEASE, columns)}
        except ComputerdError:
            self._unreleased |= leases
            raise
        for lease in leases:
            if lease.id in unborn and self._cache.has(lease.name, lease.id):
                self._cache.drop(lease.name)

    # All of the cluster's workspaces

    async def sizes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        while True:
            rows = await self._postgres.fetch(
                lease_rows.LIST, [next(reversed(sizes), BEFORE_ALL_NAMES), LISTED_AT_ONCE]
            )
            sizes.update(rows)
            if len(rows) < LISTED_AT_ONCE:
                return sizes

    async def remove(self, lease: Lease) -> bool:
        """The lease then stands for an empty workspace of that name, for requests that already wait."""

        def replace_row(db: Connection) -> tuple[str, bool]:
            delete = "DELETE FROM workspaces WHERE id = %s AND epoch = %s RETURNING owner, folder, position"
            if not (row := db.execute(delete, [lease.id, lease.epoch]).fetchone()):
                raise NotHere(lease.name)
            db.execute("INSERT INTO deleted (id) VALUES (%s)", [lease.id])
            insert = (
                "INSERT INTO workspaces (name, epoch, owner, folder) VALUES (%s, %s, %s, %s) RETURNING id"
            )
            [(id,)] = db.execute(insert, [lease.name, lease.epoch, *row[:2]]).fetchall()
            db.execute("UPDATE cluster SET deletions = deletions + 1")
            return id, row[2] > 0

        try:
            lease.id, existed = await self._postgres.transaction(replace_row, seconds=DELETION_SECONDS)
        except (NotHere, InDoubt):
            lease.lose()
            raise
        lease.path = self._cache.use(lease.name, lease.id)
        return existed
