"""Commits, recovery and compaction, on a real PostgreSQL and a bucket."""

import asyncio
import contextlib
import random
import shutil
import sqlite3
import threading

import pytest

from computerd.cluster import archive, compaction, express, forms, recovery, replica, seals
from computerd.cluster.bucket import Bucket
from computerd.cluster.postgres import Away, InDoubt
from computerd.config import Cluster
from computerd.errors import ComputerdError
from computerd.store import format, shrinker
from computerd.store.replication import Ended, moment
from tests.cluster.sites import new_site, notes, write
from tests.daemons import ROOT
from tests.fixtures import cluster as fixture

LARGE = random.Random(0).randbytes(3 << 19)


@pytest.fixture(scope="module")
def shared_url(postgres):
    return postgres.url(postgres.new_database())


@pytest.fixture
async def site(shared_url, tmp_path):
    async with new_site(shared_url, tmp_path) as site:
        yield site
        site.sql("DROP SCHEMA computerd CASCADE")


@contextlib.contextmanager
def store_away(site):
    (site.home / "bucket").rename(site.home / "away")
    try:
        yield
    finally:
        (site.home / "away").rename(site.home / "bucket")


def refusing(db):
    db.execute("CREATE TABLE undone AS SELECT randomblob(3000000)")  # more than SQLite keeps in memory
    raise ComputerdError("invalid", "undone")


@pytest.mark.parametrize("seed", range(3))
async def test_random_work_compactions_and_recoveries_give_the_same_file(site, monkeypatch, seed):
    for module, name, value in (
        (replica, "OBJECT_PAGES", 16),
        (replica, "MAX_INLINE_PAGES", 16),
        (replica, "LONG_LOG_FRAMES", 60),
        (archive, "COMMITS_PER_READ", 4),
        (recovery.NO_COPY, "block_pages", 24),
    ):
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr("computerd.cluster.bucket.sync", lambda _: None)
    draw, expected, database = random.Random(seed), {}, site.open()
    steps = {"write": 20, "remove": 8, "undo": 1, "step": 3, "rewrite": 1, "empty": 1, "tidy": 3, "move": 4}
    await database.run(notes)
    for step in draw.choices(list(steps), list(steps.values()), k=70):
        key = draw.randrange(8)
        if step == "write":
            expected[key] = draw.randbytes(draw.choice([10, 3000, 20_000, 200_000]))
            await write(
                database, key, expected[key], durable=draw.random() < 0.8, size=draw.choice([0, None])
            )
        elif step == "remove":
            expected.pop(key, None)
            await write(database, key, None)
        elif step == "undo":
            with pytest.raises(ComputerdError, match="undone"):
                await database.run(refusing, writes=True)
        elif step == "step":
            await database.run_alone(lambda db: shrinker._step(draw.randrange(1, 90), db))
        elif step == "rewrite":
            await database.run_alone(lambda db: shrinker._rewrite(site.lease.path, lambda _: False, db))
        elif step == "empty":
            await database.run_alone(shrinker._empty_log)
        elif step == "tidy":
            assert site.tidy()
        else:
            await database.run(notes)
            await database.close()
            database = site.open(draw.choice("ab"))
            assert await database.run(notes) == expected
        if draw.random() < 0.15:
            await database.run(notes)
            assert site.recovered_notes() == expected
    local = await database.run(sqlite3.Connection.serialize)
    assert site.recovered().read_bytes() == local
    assert site.tidy()
    assert site.recovered().read_bytes() == local
    assert site.sql("SELECT count(*) FROM commits") == [(0,)]
    head = site.archive().head()
    assert set(site.objects()) == {head.copy, *site.archive().get(forms.Manifest, head.copy).blocks}


async def test_a_checkpoint_that_loses_a_commit_is_noticed(site):
    def careless(db):
        db.executescript("CREATE TABLE lost (x); PRAGMA wal_checkpoint(TRUNCATE)")

    database = site.open()
    await write(database, 1, "kept")
    with pytest.raises(ComputerdError, match="lost a commit"):
        await database.run_alone(careless)
    await database.close()
    assert await site.open().run(lambda db: db.execute("PRAGMA table_info(lost)").fetchall()) == []


async def test_a_deposed_owner_commits_nothing(site):
    old = site.open("a")
    await write(old, 1, "first")
    lease, new, since = site.lease, site.open("b"), moment()
    with pytest.raises(Ended):
        await write(old, 1, "stale")
    assert not lease.is_held
    assert not old.is_confirmed(since)
    with pytest.raises(Ended):
        await old.run(notes, durable=False, size=0)
    await write(new, 2, "second")
    assert new.is_confirmed(since)
    await old.close()
    await new.close()
    assert await site.open("a").run(notes) == {1: "first", 2: "second"}


async def test_a_deposed_owner_stops_shrinking(site, monkeypatch):
    monkeypatch.setattr(shrinker, "PAUSE_SECONDS", 0.01)
    database = site.open()
    await write(database, 1, LARGE)
    await write(database, 1, None)
    lease, position = site.lease, site.archive().head().position
    site.open("b")
    await database._shrinker._task
    assert (lease.is_held, site.archive().head().position) == (False, position)


def lose_answer(site, monkeypatch, *, arrives, stays_away=False, meanwhile=lambda: None):
    """Of the next commit. Returns the function that delivers it late."""
    fetch, lost = site.postgres.fetch_blocking, []

    def fetch_badly(statement, parameters=None, **how):
        if lost and stays_away:
            raise Away("it is down")
        if lost or not how.get("writes"):
            return fetch(statement, parameters, **how)
        lost.extend([statement, parameters])
        if arrives:
            fetch(*lost)
        meanwhile()
        raise InDoubt("the connection broke")

    monkeypatch.setattr(site.postgres, "fetch_blocking", fetch_badly)
    monkeypatch.setattr(archive, "SETTLE_SECONDS", 0.01 if stays_away else 30)
    return lambda: fetch(*lost)


@pytest.mark.parametrize("arrives", [True, False])
async def test_a_doubtful_commit_is_settled(site, monkeypatch, arrives):
    database = site.open()
    await write(database, 1, "first")
    deliver = lose_answer(site, monkeypatch, arrives=arrives)
    await write(database, 2, "doubtful")
    assert deliver() == []
    await write(database, 3, "next")
    assert site.recovered_notes() == {1: "first", 2: "doubtful", 3: "next"}


@pytest.mark.parametrize("is_deposed", [False, True])
async def test_a_commit_from_the_loop_that_gets_no_answer_is_settled(site, monkeypatch, is_deposed):
    for module in "hurried", "transactions":
        monkeypatch.setattr(f"computerd.store.{module}.QUICK_SECONDS", 30)
    database, settle = site.open(), archive.Archive._settle
    for number in range(4):
        await write(database, 1, number, size=0)

    def unlock_and_settle(*arguments):
        blocker.execute("COMMIT")
        assert "it did not answer" in arguments[-1].message  # and not that of a thread
        return settle(*arguments)

    monkeypatch.setattr(express, "SECONDS", 0.05)
    monkeypatch.setattr(archive.Archive, "_settle", unlock_and_settle)
    with site.postgres.connect() as blocker, pytest.raises(Ended) if is_deposed else contextlib.nullcontext():
        blocker.execute(f"BEGIN; UPDATE workspaces SET epoch = epoch + {int(is_deposed)}")
        await write(database, 1, "doubtful", size=0)
    assert site.recovered_notes() == {1: 3 if is_deposed else "doubtful"}


async def test_a_doubtful_commit_that_a_takeover_overtook_is_refused(site, monkeypatch):
    database = site.open()
    await write(database, 1, "first")
    take_over = "UPDATE workspaces SET epoch = nextval('epochs')"
    lose_answer(site, monkeypatch, arrives=False, meanwhile=lambda: site.sql(take_over))
    with pytest.raises(Ended):
        await write(database, 2, "doubtful")


@pytest.mark.parametrize("arrives", [True, False])
async def test_an_unsettled_commit_is_unknown_and_cannot_arrive_late(site, monkeypatch, arrives):
    database = site.open()
    await write(database, 1, "first")
    deliver = lose_answer(site, monkeypatch, arrives=arrives, stays_away=True)
    with pytest.raises(ComputerdError) as failure:
        await write(database, 2, "doubtful")
    assert (failure.value.code, site.lease.is_held) == ("unknown", False)
    await database.close()
    monkeypatch.undo()
    database = site.open()
    expected = {1: "first"} | ({2: "doubtful"} if arrives else {})
    assert await database.run(notes) == expected
    assert deliver() == []
    assert site.recovered_notes() == expected


async def test_small_commits_go_on_while_the_store_is_away(site):
    database = site.open()
    await write(database, 1, LARGE)
    assert site.sql("SELECT sum(length(body)) < 20000 FROM commits") == [(True,)]
    site.tidy()
    with store_away(site):
        await write(database, 2, "small")
        with pytest.raises(Ended, match="object storage is unavailable"):
            await write(database, 3, LARGE)
        await database.close()
        database = site.open()
        await write(database, 4, "small")
        with pytest.raises(ComputerdError, match="object storage is unavailable"):
            await site.open("b").run(notes)
    assert await site.open("b").run(notes) == {1: LARGE, 2: "small", 4: "small"}


@pytest.mark.parametrize("event", ["crash", "restart", "edit"])
async def test_a_local_file_that_may_be_wrong_is_not_used(site, monkeypatch, event):
    database = site.open()
    await write(database, 1, "shipped")
    path = site.lease.path
    if event == "crash":  # after SQLite's commit, and before PostgreSQL's
        await database.run(lambda db: db.execute("UPDATE notes SET value = 'not shipped'"))
        shutil.copytree(path.parent, site.home / "b")
    else:
        await database.close()
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute("UPDATE notes SET value = 'changed'")
    if event == "restart":  # power loss can change a file and leave its times
        seals.seal(path, *site.sql("SELECT position, stamp FROM workspaces")[0])
        monkeypatch.setattr(seals, "_boot", lambda: "another")
    assert await site.open("b" if event == "crash" else "a").run(notes) == {1: "shipped"}


@pytest.mark.parametrize("piece", ["block", "manifest", "pages", "commit"])
async def test_a_missing_or_damaged_piece_is_refused(site, piece):
    database = site.open()
    await write(database, 1, LARGE)
    site.tidy()
    await write(database, 2, LARGE)
    await write(database, 3, "last")
    if piece == "commit":
        damage = "UPDATE commits SET body = set_byte(body, 20, get_byte(body, 20) # 1) WHERE position = 3"
        harms = [lambda: site.sql(damage), lambda: site.sql("DELETE FROM commits WHERE position = 3")]
    else:
        file = next(each for name, each in site.objects().items() if name.startswith(piece))
        harms = [lambda: file.write_bytes(file.read_bytes()[:-1]), file.unlink]
    for harm in harms:
        harm()
        with pytest.raises(ComputerdError, match=f"cannot be recovered: .*{piece}"):
            await site.open("b").run(notes)
        assert not site.lease.path.exists()


async def test_a_damaged_local_file_is_recovered_anew_once(site):
    database = site.open()
    await write(database, 1, "first")
    for is_given_up in True, False:
        database.is_damaged = True
        await database.run(notes)
        assert site.lease.is_held != is_given_up
        await database.close()
        assert not site.lease.path.exists()
        database = site.open()
        assert await database.run(notes) == {1: "first"}


async def test_compaction_uploads_only_what_changed(site):
    database = site.open()
    await write(database, 1, LARGE * 4)
    await write(database, 2, "small")
    site.tidy()
    before = set(site.objects())
    await write(database, 2, "other")
    site.tidy()
    assert len(before) > 12
    assert 2 <= len(set(site.objects()) - before) <= 4  # with the manifest


@pytest.mark.parametrize("frozen_at", ["get", "put", "replace_copy", "objects", "remove"])
async def test_a_compaction_that_freezes_harms_nothing_when_it_wakes(site, frozen_at):
    """While it sleeps, another owner's commits arrive and are compacted."""
    database = site.open()
    await write(database, 1, LARGE)
    site.tidy()
    await write(database, 2, LARGE[::-1])
    sleeper, loop, woken = site.archive(), asyncio.get_running_loop(), []
    step = getattr(sleeper, frozen_at)

    async def meanwhile():
        new = site.open("b")
        await write(new, 1, "replaced")
        site.tidy()
        await write(new, 3, LARGE)

    def frozen(*arguments, **options):
        with lock:
            if not woken:
                woken.append(asyncio.run_coroutine_threadsafe(meanwhile(), loop).result())
        return step(*arguments, **options)

    lock = threading.Lock()
    setattr(sleeper, frozen_at, frozen)
    await asyncio.to_thread(compaction.tidy, sleeper, site.home)
    assert woken
    assert site.recovered_notes() == {1: "replaced", 2: LARGE[::-1], 3: LARGE}


async def test_a_takeover_fences_a_compaction(site):
    await write(site.open(), 1, "first")
    head = site.archive().head()
    site.open("b")
    assert not site.archive().replace_copy(head, "stale")
    assert site.recovered_notes() == {1: "first"}


async def test_a_recovery_that_a_compaction_overtakes_starts_again(site):
    await write(site.open(), 1, LARGE)
    head = site.archive().head()
    site.tidy()
    assert recovery.recover(site.archive(), head, site.home / "late").copy
    assert (site.home / "late").read_bytes() == site.recovered().read_bytes()


async def test_the_objects_of_a_refused_commit_are_collected(site):
    database = site.open()
    await write(database, 1, "first")
    site.tidy()
    site.sql("UPDATE workspaces SET tidy_at = NULL")
    needed = set(site.objects())
    site.open("b")
    with pytest.raises(Ended):
        await write(database, 2, LARGE)
    assert set(site.objects()) > needed
    assert site.sql("SELECT tidy_at IS NOT NULL FROM workspaces") == [(True,)]
    assert site.tidy()
    assert set(site.objects()) == needed


async def test_a_file_is_put_in_whole_or_not_at_all_and_migrated(site):
    old = ROOT / "tests" / "fixtures" / "format-1.db"
    with store_away(site), pytest.raises(ComputerdError, match="unavailable"):
        await site.open().file.install(old)
    assert not await site.open().file.exists()
    await site.open().file.install(old)
    with pytest.raises(FileExistsError):
        await site.open().file.install(old)
    local = await site.open().run(sqlite3.Connection.serialize)
    assert site.recovered().read_bytes() == local
    assert int.from_bytes(local[60:64]) == format.version()


@pytest.mark.parametrize("version", range(1, forms.VERSION + 1))
async def test_a_released_form_is_recovered_and_compacted(site, version):
    digest = fixture.load(site, version)
    assert fixture.digest(site.recovered()) == digest
    assert site.tidy()
    assert fixture.digest(site.recovered()) == digest
    assert await site.open().run(notes) == fixture.NOTES


async def test_a_later_form_is_refused(site, monkeypatch):
    monkeypatch.setattr(forms, "VERSION", forms.VERSION + 1)
    await write(site.open(), 1, "first")
    monkeypatch.undo()
    with pytest.raises(ComputerdError, match="upgrade it"):
        await site.open("b").run(notes)


async def test_s3_holds_commits_and_copies(database_url, tmp_path, s3):
    keys = {"storage_access_key": s3.env["AWS_ACCESS_KEY_ID"], "storage_endpoint": s3.endpoint}
    keys |= {"storage": s3.new_storage(), "storage_secret_key": s3.env["AWS_SECRET_ACCESS_KEY"]}
    async with new_site(database_url, tmp_path, **keys) as site:
        database = site.open()
        await write(database, 1, LARGE)
        assert site.tidy()
        await write(database, 2, LARGE)
        assert site.recovered_notes() == {1: LARGE, 2: LARGE}
        assert site.bucket.get("missing") is None
        site.bucket.delete_folder(f"workspaces/{site.lease.id}")
        assert list(site.bucket.list("workspaces")) == []
    with pytest.raises(ComputerdError, match="it answered") as refusal:
        Bucket(
            Cluster(database=database_url, advertise=s3.endpoint, **keys | {"storage_secret_key": "no"})
        ).check()
    assert keys["storage_access_key"] not in refusal.value.message
