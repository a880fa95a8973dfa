"""What goes wrong. Each fault mends itself before it returns."""

import asyncio
import contextlib
import itertools
import time

import psycopg

WEIGHTS = {
    "kill_and_wipe": 20,
    "kill": 5,
    "freeze": 20,
    "stop": 10,
    "cut_from_database": 12,
    "cut_from_store": 6,
    "cut_from_daemons": 8,
    "cut_from_all": 6,
    "kill_postgres": 5,
    "stop_postgres": 3,
    "freeze_postgres": 2,
    "kill_store": 3,
}
TAKEOVER_SECONDS = 5  # that a fault waits for one, beyond the lease


def plan(count, chance):
    """Every kind comes once before any comes twice, so that a short run has them all."""
    names = chance.sample(list(WEIGHTS), len(WEIGHTS))
    return (names + chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count))[:count]


class Faults:
    def __init__(self, cluster, hub, hosts, chance, tally):
        self._cluster, self._hub, self._hosts = cluster, hub, hosts
        self._chance, self._tally = chance, tally
        self._lease = cluster.settings["lease_seconds"]
        self._locks = {each: asyncio.Lock() for each in (*cluster, cluster.postgres, cluster.s3)}
        self.shared = []  # the workspaces whose owners are the victims
        self.tasks = None  # for requests that outlast their fault
        self.diary = []
        self._copies = set()

    async def cause(self, name):
        part = {"postgres": self._cluster.postgres, "store": self._cluster.s3}
        victim = None if name.startswith("cut") else part.get(name.partition("_")[2])
        await self._hasten_compaction()
        victim = victim or await self._an_owner()
        async with self._locks[victim]:
            began = time.monotonic()
            self.diary.append(f"{began:.3f} {name} {getattr(victim, 'address', '')}")
            await getattr(self, name)(victim)
            self.diary.append(f"{time.monotonic():.3f} {name} of {began:.3f} has ended")
        self._tally[f"faults: {name.replace('_', ' ')}"] += 1

    async def _ask_postgres(self, ask):
        """None while it is away."""
        if not self._locks[self._cluster.postgres].locked():
            with contextlib.suppress(psycopg.OperationalError):
                return await asyncio.to_thread(ask)

    async def _hasten_compaction(self):
        """By itself it would come too seldom to meet many faults."""
        statement = """UPDATE computerd.workspaces SET tidy_at = now() WHERE id IN (
            SELECT id FROM computerd.workspaces WHERE name = ANY(%s) AND tidy_at > now()
            FOR UPDATE SKIP LOCKED
        ) RETURNING copy"""
        names = [each.name for each in self.shared]
        self._copies.update(await self._ask_postgres(lambda: self._cluster.sql(statement, [names])) or [])
        self._tally["compactions seen"] = len(self._copies - {(None,)})

    async def _owners(self):
        owner_of = self._cluster.owner_of
        return await self._ask_postgres(lambda: {each: owner_of(each.name) for each in self.shared}) or {}

    async def _an_owner(self):
        owners = (await self._owners()).values()
        free = [each for each in self._cluster if not self._locks[each].locked()]
        return self._chance.choice([each for each in free if each in owners] or free)

    async def _a_while(self):
        """As often within a lease as beyond it."""
        await asyncio.sleep(self._chance.uniform(0.1, 2) * self._lease)

    async def _start(self, part):
        await asyncio.to_thread(part.launch().wait)

    async def _start_daemon(self, member):
        """One does not start while a server is away, so it is started again, as by a service manager."""
        for tries in itertools.count():
            try:
                return await self._start(member)
            except RuntimeError:
                if tries == 30:
                    raise

    @contextlib.asynccontextmanager
    async def _until_deposed(self, member):
        """After the block, waits until others have changed its workspaces, and asks it to read them."""
        owners = await self._owners()
        owned = [each for each in self.shared if owners.get(each) is member]
        yield
        since = time.monotonic() + self._lease / 2
        await asyncio.sleep(self._lease)
        deadline = time.monotonic() + TAKEOVER_SECONDS
        while not all(each.changed_at > since for each in owned) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        for each in owned:
            self._tally["reads sent to a deposed owner"] += each.changed_at > since
            self.tasks.create_task(each.read(member))
            self.tasks.create_task(each.step(member))
        await asyncio.sleep(0.05)

    async def kill_and_wipe(self, member):
        member.wipe()
        await self._start_daemon(member)

    async def kill(self, member):
        """Its disk keeps files that others have since changed."""
        member.kill()
        await self._a_while()
        await self._start_daemon(member)

    async def freeze(self, member):
        async with self._until_deposed(member):
            member.freeze()
        member.wake()

    async def stop(self, member):
        await asyncio.to_thread(member.stop)
        await self._start_daemon(member)

    @contextlib.asynccontextmanager
    async def _cut(self, member, subnets):
        """Both ways, or only one, so that a request may arrive although its answer does not."""
        host = self._hosts[member]
        ways = self._chance.choice([(1, -1), (1, -1), (1,), (-1,)])
        others = [each for each in self._hosts.values() if each is not host]
        pairs = [
            (subnet, *(host, other)[::way])
            for subnet in subnets
            for other in (others if subnet == "daemons" else [self._hub])
            for way in ways
        ]
        for subnet, sender, receiver in pairs:
            sender.drop(subnet, receiver)
        yield
        for subnet, sender, receiver in pairs:
            sender.mend(subnet, receiver)

    async def cut_from_database(self, member):
        async with self._cut(member, ["database"]):
            await asyncio.sleep(self._lease)
            await self._a_while()

    async def cut_from_store(self, member):
        async with self._cut(member, ["store"]):
            await self._a_while()

    async def cut_from_daemons(self, member):
        async with self._cut(member, ["daemons"]):
            await self._a_while()

    async def cut_from_all(self, member):
        async with contextlib.AsyncExitStack() as mend, self._until_deposed(member):
            await mend.enter_async_context(self._cut(member, ["database", "store", "daemons"]))

    async def kill_postgres(self, postgres):
        postgres.kill()
        await self._a_while()
        await self._start(postgres)

    async def stop_postgres(self, postgres):
        await asyncio.to_thread(postgres.stop)
        await self._start(postgres)

    async def freeze_postgres(self, postgres):
        postgres.freeze()
        await self._a_while()
        postgres.wake()

    async def kill_store(self, s3):
        s3.kill()
        await self._start(s3)
