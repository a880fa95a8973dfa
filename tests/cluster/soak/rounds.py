"""Three daemons under load and faults, in rounds that each end with a check of every promise."""

import asyncio
import contextlib
import functools
import random
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.cluster.members import Cluster
from tests.cluster.servers import Postgres, Seaweed, running
from tests.cluster.soak.clients import PATIENCE_SECONDS, Clients
from tests.cluster.soak.faults import Faults, plan
from tests.cluster.soak.load import Deleter, Provider, Shared
from tests.cluster.soak.network import Network
from tests.daemons import ROOT

FAULTS_PER_ROUND = 30
FAULTS_AT_ONCE = 2
LEASE_SECONDS = 1
CONFIG = '[modules."ws:effects"]\npython = "tests.cluster.soak.effects:FUNCTIONS"\nworkspaces = ["*"]\n'


async def _cause(faults, names):
    """Each fault waits for some workspace to have moved on, so that it meets work under way."""
    while names:
        name, since = names.pop(0), time.monotonic()
        while not any(each.changed_at > since for each in faults.shared):
            assert time.monotonic() < since + PATIENCE_SECONDS, "the cluster did not recover"
            await asyncio.sleep(0.02)
        await faults.cause(name)


async def _round(number, names, faults, clients, effects, chance, tally):
    def new(kind, name):
        return kind(f"{name}-{number}", clients, random.Random(chance.random()))

    faults.shared = [new(Shared, name) for name in ("red", "green", "blue")]
    others = [new(Provider, "provider"), new(Deleter, "deleted")]
    finished, cluster = asyncio.Event(), clients.cluster
    async with asyncio.TaskGroup() as faults.tasks:
        for each in faults.shared:
            for member in cluster:
                faults.tasks.create_task(each.work(member, finished))
        for each in others:
            faults.tasks.create_task(each.work(finished))
        async with asyncio.TaskGroup() as causes:
            for _ in range(FAULTS_AT_ONCE):
                causes.create_task(_cause(faults, names))
        finished.set()
    for member in cluster:
        assert member.alive, f"{member.address} ended by itself"
        member.wipe()  # so what is checked comes from PostgreSQL and the store alone
    cluster.start()
    fired = Counter(effects.read_text().split())
    await asyncio.gather(*(each.check(fired, tally) for each in [*faults.shared, *others]))
    tally["calls of a configured module"] = fired.total()
    for member in cluster:
        faulty = [line for line in member.log.splitlines() if "Traceback" in line or '"fault"' in line]
        assert not faulty, f"{member.address} logged a fault of its own: {faulty[0]}"


@contextlib.contextmanager
def _cluster(effects):
    with contextlib.closing(Network()) as network:
        makers = [functools.partial(Postgres, network.hub.address("database"))]
        makers += [functools.partial(Seaweed, network.hub.address("store"))]
        env = {"SOAK_EFFECTS": str(effects), "PYTHONPATH": str(ROOT)}
        with (
            running(*makers) as (postgres, s3),
            Cluster(postgres, 0, s3, CONFIG, env, lease_seconds=LEASE_SECONDS) as cluster,
        ):
            hosts = [network.new_host() for _ in range(3)]
            members = {cluster.add(host=each.address("daemons"), prefix=each.prefix): each for each in hosts}
            yield cluster, network.hub, members


async def soak(count, seed, report):
    chance, tally = random.Random(seed), Counter()
    names = plan(count, chance)
    evidence = Path(tempfile.mkdtemp(prefix="computerd-soak-"))
    (effects := evidence / "effects").touch()
    with _cluster(effects) as (cluster, hub, hosts):
        faults = Faults(cluster, hub, hosts, chance, tally)
        try:
            async with cluster.start()[0].connect() as client:
                token = await client.create_token()
            clients = Clients(cluster, token, random.Random(chance.random()), tally)
            try:
                for done in range(0, count, FAULTS_PER_ROUND):
                    some = names[done : done + FAULTS_PER_ROUND]
                    await _round(done // FAULTS_PER_ROUND, some[:], faults, clients, effects, chance, tally)
                    report(f"{done + len(some)} faults")
            finally:
                await clients.close()
        except BaseException:
            for each in cluster:
                (evidence / f"{each.address}.log").write_text(each.log)
            (evidence / "postgres.log").write_text(cluster.postgres.log)
            (evidence / "store.log").write_text(cluster.s3.log)
            clock = f"0.000 is {time.time() - time.monotonic():.3f} in Unix time"
            (evidence / "faults").write_text("\n".join([clock, *faults.diary, ""]))
            report(f"The daemons' logs and the faults' times are in {evidence}")
            raise
    shutil.rmtree(evidence)
    return tally
