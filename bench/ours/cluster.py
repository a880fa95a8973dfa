"""Daemons on PostgreSQL and SeaweedFS, with default settings. All of them share this machine."""

import asyncio
import atexit
import contextlib
import functools
import itertools
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import psutil
import psycopg

import computerd
from bench.ours.daemon import Daemon, run, step
from bench.ours.load import rate_of
from bench.sampling import Samples, check, distinct, ms_since, serial, timed
from tests.cluster.members import Cluster, Member
from tests.cluster.servers import Postgres, Seaweed, running
from tests.cluster.soak.clients import fate_of, settled

T = TypeVar("T")
IDLE_SECONDS = 4  # a whole number of heartbeats
COUNTED_EVALS = 200


def _postgres() -> Postgres:
    server = Postgres(durable=True)
    server.settings["shared_preload_libraries"] = "pg_stat_statements"
    return server


@functools.cache
def _servers() -> tuple[Postgres, Seaweed]:
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    postgres, s3 = stack.enter_context(running(_postgres, Seaweed))
    postgres.sql("CREATE EXTENSION pg_stat_statements")
    return postgres, s3


def _cluster(size: int = 3) -> Cluster:
    postgres, s3 = _servers()
    return Cluster(postgres, size, s3, lease_seconds=None)


async def _new_session(cluster: Cluster, megabytes: int = 0) -> str:
    """The name of a workspace in whose session `x` is 0."""
    async with cluster.start()[0].connect() as client:
        workspace = client.workspace(f"w{next(serial)}")
        for number in range(megabytes):
            await workspace.fs.write_file(f"file{number}", os.urandom(1_000_000))
        await run(workspace.repl(), "var x = 0")
        return workspace.name


def _another(cluster: Cluster, owner: Member) -> Member:
    return next(each for each in cluster if each is not owner)


@contextlib.asynccontextmanager
async def _warm(cluster: Cluster, forwarded: bool = False) -> AsyncIterator[computerd.Repl]:
    owner = cluster.owner_of(name := await _new_session(cluster))
    async with (_another(cluster, owner) if forwarded else owner).connect() as client:
        yield client.workspace(name).repl()


async def warm_eval(_: Daemon, forwarded: bool = False) -> Samples:
    with _cluster() as cluster:
        async with _warm(cluster, forwarded) as repl:
            for x in itertools.count(1):
                yield await step(repl, x)


async def eval_and_commit(daemon: Daemon) -> Samples:
    """An eval on one machine, and then a row of 200 bytes made durable in PostgreSQL."""
    postgres, repl = _servers()[0], await daemon.session()
    with psycopg.connect(postgres.url(postgres.new_database()), autocommit=True) as db:
        db.execute("CREATE TABLE rows (data bytea)")

        def commit(data: bytes) -> int:
            return db.execute("INSERT INTO rows VALUES (%s)", [data]).rowcount

        for x in itertools.count(1):
            yield await step(repl, x) + timed(commit, os.urandom(200), wanted=1)


async def _retrying(call: Callable[..., Awaitable[T]], *args: object) -> T:
    while True:
        try:
            return await call(*args)
        except computerd.ComputerdError as error:
            if not fate_of(error):
                raise
        await asyncio.sleep(0.01)


async def _insist(repl: computerd.Repl, x: int) -> None:
    async def attempt(source: str) -> computerd.Result:
        return settled(await repl.eval(source, request_id=str(x)))

    result = await _retrying(attempt, distinct("x += 1"))
    check((result.error, result.value), (None, x))


async def takeover(_: Daemon, megabytes: int) -> Samples:
    """No other daemon has the workspace in its cache."""
    with _cluster() as cluster:
        name = await _new_session(cluster, megabytes)
        for x in itertools.count(1, 2):
            async with _another(cluster, cluster.owner_of(name)).connect() as client:
                await _insist(client.workspace(name).repl(), x)
            owner = cluster.owner_of(name)
            async with _another(cluster, owner).connect() as client:
                start = time.perf_counter()
                owner.kill()
                await _insist(client.workspace(name).repl(), x + 1)
                elapsed = ms_since(start)
            owner.wipe()
            owner.start()
            yield elapsed


async def handover(_: Daemon, megabytes: int = 0) -> Samples:
    """The slowest eval of a client that sends one after another, and never has to try again."""
    with _cluster() as cluster:
        name, counter = await _new_session(cluster, megabytes), itertools.count(1)
        while True:
            owner = cluster.owner_of(name)
            async with _another(cluster, owner).connect() as client:
                repl = client.workspace(name).repl()
                await run(repl, "x += 1", next(counter))
                owner.process.terminate()
                times = []
                while owner.alive:
                    times.append(await run(repl, "x += 1", next(counter)))
                times.append(await run(repl, "x += 1", next(counter)))
            owner.wipe()
            owner.start()
            yield max(times)


async def idle_load(_: Daemon, workspaces: int) -> Samples:
    """Statements a second, once every workspace has been written to, compacted and closed."""
    total = """SELECT sum(calls)::float FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid
        WHERE d.datname = %s"""
    unsettled = "SELECT 1 FROM computerd.workspaces WHERE tidy_at IS NOT NULL OR owner IS NOT NULL LIMIT 1"
    numbers = iter(range(workspaces))

    async def create(member: Member) -> None:
        async with member.connect() as client:
            for number in numbers:
                await _retrying(client.workspace(f"idle{number}").fs.write_file, "file", b"data")

    with _cluster() as cluster:
        await asyncio.gather(*(create(member) for member in cluster.start() for _ in range(2)))
        while cluster.sql(unsettled):
            await asyncio.sleep(1)
        check(cluster.sql("SELECT count(*) FROM computerd.workspaces"), [(workspaces,)])
        while True:
            [(before,)] = cluster.postgres.sql(total, [cluster.database])
            await asyncio.sleep(IDLE_SECONDS)
            yield (cluster.postgres.sql(total, [cluster.database])[0][0] - before) / IDLE_SECONDS


async def commit_cost(_: Daemon, meter: str) -> Samples:
    """What PostgreSQL spends on each small eval: KiB of its log, or milliseconds of a processor."""

    def kibibytes() -> float:
        return float(cluster.postgres.sql("SELECT pg_current_wal_insert_lsn() - '0/0'")[0][0]) / 1024

    def processor() -> float:
        nanoseconds = 0
        for each in psutil.Process(cluster.postgres.process.pid).children():
            with contextlib.suppress(OSError), open(f"/proc/{each.pid}/schedstat") as times:
                nanoseconds += int(times.read().split()[0])
        return nanoseconds / 1e6

    read = {"log": kibibytes, "processor": processor}[meter]
    with _cluster(1) as cluster:
        async with _warm(cluster) as repl:
            for done in itertools.count(0, COUNTED_EVALS):
                before = read()
                for x in range(done + 1, done + COUNTED_EVALS + 1):
                    await run(repl, "x += 1", x)
                yield (read() - before) / COUNTED_EVALS


async def busy_workspaces(_: Daemon, daemons: int, count: int) -> Samples:
    """Each has a client at its owner."""
    with _cluster(daemons) as cluster:
        async with contextlib.AsyncExitStack() as stack:
            async for sample in rate_of(
                [await stack.enter_async_context(_warm(cluster)) for _ in range(count)]
            ):
                yield sample
