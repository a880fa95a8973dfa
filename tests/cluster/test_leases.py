"""Ownership, on a real PostgreSQL. Heartbeats are given by hand, and leases are aged in SQL."""

import asyncio
import contextlib
import re
import time
from collections import Counter

import pytest

from computerd.cluster import deletions, handover, schema, storage_mark
from computerd.cluster.bucket import Bucket
from computerd.cluster.cache import Cache
from computerd.cluster.leases import Leases
from computerd.cluster.postgres import Postgres
from computerd.cluster.roster import Roster
from computerd.config import Cluster, ConfigError
from computerd.errors import ComputerdError
from computerd.ownership import Daemon, Lease, NotHere


class Rig:
    def __init__(self, url, folder, cleanup):
        self._url, self._folder, self._cleanup = url, folder, cleanup
        self.postgres = cleanup.enter_context(contextlib.closing(Postgres(self.settings("any"))))

    def settings(self, name, storage="file:///objects", lease_seconds=60):
        return Cluster(self._url, storage, f"http://{name}", lease_seconds)

    async def join(self, name, max_cache_bytes=1 << 30, lease_seconds=60):
        identity = await schema.prepare(self.postgres, self.settings(name))
        roster = Roster(self.settings(name, lease_seconds=lease_seconds), identity.id, name)
        self._cleanup.callback(roster.close)
        cache = Cache(self._folder / name, self.postgres, max_cache_bytes)
        await cache.scan()
        await roster.join()
        await roster.beat()
        leases = Leases(self.postgres, roster, cache)
        leases.roster, leases.cache = roster, cache
        return leases

    async def create(self, leases, name, size=0):
        lease = await leases.locate(name, settle_here=True)
        lease.path.write_bytes(bytes(size))
        await self.postgres.fetch("UPDATE workspaces SET position = 1 WHERE id = %s", [lease.id])
        return lease

    async def pass_a_lease(self, *silent):
        """The others have been heard all the while."""
        await self.postgres.fetch("UPDATE daemons SET steady_since = now() - interval '1 h'")
        for each in silent:
            await self.postgres.fetch(
                "UPDATE daemons SET renewed_at = renewed_at - interval '61 s',"
                " expires_at = expires_at - interval '61 s' WHERE id = %s",
                [each.me.id],
            )


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.url(postgres.new_database())


@pytest.fixture
async def rig(url, tmp_path):
    with contextlib.ExitStack() as cleanup:
        rig = Rig(url, tmp_path, cleanup)
        await rig.postgres.fetch("DROP SCHEMA IF EXISTS computerd CASCADE")
        yield rig


async def test_daemons_that_start_at_once_agree_and_one_wins_each_race(rig):
    daemons = await asyncio.gather(*map(rig.join, "abc"))
    for name in map(str, range(10)):
        found = await asyncio.gather(*(each.locate(name, settle_here=True) for each in daemons * 2))
        [owner] = [each for each in daemons if each.held(name)]
        assert [each.id for each in found if isinstance(each, Daemon)] == [owner.me.id] * 4


async def test_another_bucket_or_a_newer_version_is_refused(rig):
    a = await rig.join("a")
    with pytest.raises(ConfigError, match="keeps its objects in file:///objects, not in s3://other"):
        await schema.prepare(rig.postgres, rig.settings("b", "s3://other"))
    await rig.postgres.fetch("UPDATE cluster SET version = version + 1")
    for attempt in rig.join("b"), a.roster.beat():
        with pytest.raises(ConfigError, match="upgrade it"):
            await attempt


async def test_a_folder_that_is_not_the_shared_one_is_refused(rig, tmp_path):
    settings = rig.settings("a", (tmp_path / "objects").as_uri())
    identity = await storage_mark.prepare_both(rig.postgres, Bucket(settings), settings)
    await rig.postgres.fetch("INSERT INTO workspaces (name, position) VALUES ('w', 1)")
    assert await storage_mark.prepare_both(rig.postgres, Bucket(settings), settings) == identity
    settings.folder.rename(tmp_path / "unmounted")
    with pytest.raises(ConfigError, match="not where this cluster keeps its objects"):
        await storage_mark.prepare_both(rig.postgres, Bucket(settings), settings)


async def test_a_copy_of_the_database_is_refused_and_a_stranger_is_named(postgres, tmp_path, caplog):
    async def start(database):
        settings = Cluster(postgres.url(database), tmp_path.as_uri(), "http://a")
        with contextlib.closing(Postgres(settings)) as pool:
            return await storage_mark.prepare_both(pool, Bucket(settings), settings)

    identity = await start(original := postgres.new_database())
    postgres.sql(f"CREATE DATABASE {original}_copy TEMPLATE {original}")
    with pytest.raises(ConfigError, match="would delete each other's objects") as refusal:
        await start(f"{original}_copy")
    assert await start(original) == identity
    (tmp_path / re.search(r"delete the object (\S+)", str(refusal.value))[1]).unlink()
    assert await start(f"{original}_copy") == identity
    with pytest.raises(ConfigError, match="would delete each other's objects"):
        await start(original)

    assert not caplog.records
    assert await start(postgres.new_database()) != identity
    assert [each.fields for each in caplog.records] == [{"objects": [f"cluster-{identity.id}"]}]


async def test_another_lease_is_named_once_and_waited_for(rig, caplog):
    long, short = await rig.join("long"), await rig.join("short", lease_seconds=2.5)
    await short.roster.beat()
    assert [each.fields for each in caplog.records] == [{"ours": 2.5, "theirs": 60}]
    assert short.roster.longest_lease_seconds == 60

    await rig.pass_a_lease(long)
    await rig.postgres.fetch("UPDATE daemons SET steady_since = now() - interval '30 s'")  # after an outage
    await short.roster.beat()
    assert len(short.daemons()) == 2


async def test_a_handover_waits_for_a_copy_only_so_long(rig):
    lease, turns = await rig.create(await rig.join("a"), "w"), asyncio.Semaphore()
    lease.copies.add(asyncio.get_running_loop().create_future())
    waiting = asyncio.create_task(handover._take_turn(turns, lease, time.monotonic() + 0.1))
    await asyncio.sleep(0)
    assert not waiting.done() and not turns.locked()
    await waiting
    assert turns.locked()


async def test_a_later_version_migrates_the_tables_once(rig, tmp_path, monkeypatch):
    await rig.create(await rig.join("a"), "w")
    (folder := tmp_path / str(schema.VERSION + 1)).mkdir()
    (folder / "change.sql").write_text("ALTER TABLE workspaces ADD note text DEFAULT '100%'")
    monkeypatch.setattr(schema, "__file__", str(tmp_path / "__init__.py"))
    monkeypatch.setattr(schema, "VERSION", schema.VERSION + 1)
    await asyncio.gather(*map(rig.join, "bc"))
    assert await rig.postgres.fetch("SELECT name, note FROM workspaces") == [("w", "100%")]


async def test_a_silent_owner_is_deposed_and_joins_again(rig):
    a, b = await rig.join("a"), await rig.join("b")
    read, idle, first_id = await rig.create(a, "read"), await rig.create(a, "idle"), a.me.id
    await a.locate("missing", settle_here=True)
    await b.roster.beat()
    assert (await b.locate("read", settle_here=True)).id == first_id
    await a.confirm(read)

    await rig.pass_a_lease(a)
    await b.roster.beat()
    assert b.known_owner("read") is None
    assert (await b.locate("read")).epoch > read.epoch
    with pytest.raises(NotHere):
        await a.confirm(read)
    await deletions.remove_orphans(rig.postgres)
    assert await rig.postgres.fetch("SELECT name FROM workspaces ORDER BY name") == [("idle",), ("read",)]

    await a.roster.beat()
    assert not idle.is_held and a.is_ready and a.me.id != first_id
    await a.release()
    assert (await a.locate("read")).id == b.me.id


async def test_an_outage_of_the_database_deposes_nobody(rig):
    a, b = await rig.join("a"), await rig.join("b")
    lease = await rig.create(b, "w")
    await rig.pass_a_lease(a, b)
    for each in a, a, b, a:
        await each.roster.beat()
    assert lease.is_held and len(a.daemons()) == 2


async def test_one_daemon_spreads_new_workspaces_and_prefers_a_cache(rig):
    a, b, c = await rig.join("a"), await rig.join("b"), await rig.join("c")
    found = await asyncio.gather(*(a.locate(f"w{n}") for n in range(30)))
    places = Counter(getattr(each, "advertise", "here") for each in found)
    assert places == {"here": 10, "http://b": 10, "http://c": 10}

    c.give_up(await rig.create(c, "cached"))
    await c.release()
    assert (await b.locate("cached")).id == c.me.id
    for n in range(5):
        await rig.create(c, f"load{n}")
    for each in c, b:
        await each.roster.beat()
    assert isinstance(await b.locate("cached"), Lease)


async def test_a_daemon_that_cannot_store_a_workspace_leaves_it_to_another(rig):
    a, b = await rig.join("a"), await rig.join("b")
    a.give_up(lease := await rig.create(a, "w"))
    await a.release()
    b.cache.file(lease.id).parent.write_text("in the way")
    with pytest.raises(ComputerdError, match="could not be written"):
        await b.locate("w", settle_here=True)
    await b.release()
    assert (await b.locate("w", settle_here=True)).id == a.me.id
    for each in b, a:
        await each.roster.beat()
    assert all([isinstance(await a.locate(name), Lease) for name in "wxyz"])


async def test_a_name_that_was_only_read_leaves_nothing(rig):
    a = await rig.join("a")
    lease = await a.locate("missing")
    assert await a.sizes() == {}
    a.give_up(lease)
    await a.release()
    assert await rig.postgres.fetch("SELECT FROM workspaces") == []
    assert not lease.path.parent.exists()


async def test_a_deletion_reaches_objects_and_other_caches_despite_a_failure(rig):
    a, b = await rig.join("a"), await rig.join("b")
    a.give_up(old := await rig.create(a, "w"))
    await a.release()
    assert await a.cache.deleted() == []
    lease = await b.locate("w", settle_here=True)
    assert [await b.remove(lease), await b.remove(lease)] == [True, False]
    await rig.create(b, "w")
    assert await a.cache.deleted() == ["w"]

    with pytest.raises(ZeroDivisionError):
        await deletions.remove_objects(rig.postgres, lambda _: 1 / 0)
    for left in 2, 0:
        removed = []
        await rig.postgres.fetch("UPDATE deleted SET due_at = now()")
        await deletions.remove_objects(rig.postgres, removed.append)
        assert f"workspaces/{old.id}" in removed and f"workspaces/{lease.id}" not in removed
        assert len(await rig.postgres.fetch("SELECT FROM deleted")) == left
        await rig.postgres.fetch("UPDATE deleted SET deleted_at = now() - interval '1 h'")


async def test_the_cache_keeps_what_is_in_use_and_the_latest_that_fits(rig):
    a = await rig.join("a", max_cache_bytes=2500)
    leases = [await rig.create(a, name, 1000) for name in "wxyz"]
    for lease in leases:
        a.give_up(lease)
    a.cache.fit(lambda name: name == "w", disk_is_short=False)
    assert [each.name for each in leases if each.path.exists()] == ["w", "z"]
    restarted = await rig.join("a")
    assert sorted(restarted.cache.names()) == ["w", "z"] and len(restarted.daemons()) == 1
