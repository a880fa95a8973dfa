"""One suite for the grants of one machine and of a cluster, and then what only a cluster has."""

import asyncio
import contextlib

import pytest

from computerd.cluster import grant_rows, schema
from computerd.cluster.grants import ClusterGrants
from computerd.cluster.postgres import Postgres
from computerd.config import Cluster, Config
from computerd.errors import ComputerdError
from computerd.ownership import Lease, NotHere
from computerd.session.clock import SystemClock
from computerd.session.granting import NOTHING, Granting
from computerd.session.tokens import Tokens
from computerd.store.grants_file import Granted, GrantsFile
from tests.daemons import ROOT

FIRST_VERSION = ROOT / "tests" / "fixtures" / "cluster-grants-1.sql"
FULL = Granted(("https://é.test",), True, {"https://a.test": {"X-Key": "'\"\\%s"}}, {"timeout_ms": 5})


class View:
    """What one daemon knows."""

    def __init__(self, store):
        granted, tokens = store.read()
        self.changed = []
        self.granting = Granting(store, granted, Config(), self.changed.append)
        self.tokens = Tokens(store, tokens, SystemClock())


class Shared:
    def __init__(self, postgres, stack):
        self.postgres, self._stack = postgres, stack

    def claim(self, name):
        [(epoch,)] = self.postgres.fetch_blocking(
            "INSERT INTO workspaces (name) VALUES (%s) "
            "ON CONFLICT (name) DO UPDATE SET epoch = nextval('epochs') RETURNING epoch",
            [name],
        )
        return Lease(name, None, epoch=epoch)

    def view(self, *owned):
        store = ClusterGrants(self.postgres, {name: self.claim(name) for name in owned}.get)
        return View(self._stack.enter_context(contextlib.closing(store)))


@pytest.fixture
async def shared(database_url):
    settings = Cluster(database_url, "file:///unused", "http://127.0.0.1:1")
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(contextlib.closing(Postgres(settings)))
        await schema.prepare(postgres, settings)
        yield Shared(postgres, stack)


@pytest.fixture(params=["file", "postgres"])
def start(request, tmp_path):
    """Each call is a restart."""
    if request.param == "file":
        return lambda: View(GrantsFile(tmp_path / "grants.db"))
    shared = request.getfixturevalue("shared")
    return lambda: shared.view("a", "é'")


async def test_grants_are_in_force_at_once_and_last(start):
    view = start()
    assert not await view.granting.change("é'", lambda _: FULL)
    await view.granting.change("a", lambda _: Granted(container=True))
    assert view.granting.in_force("é'").limits.timeout_ms == 5
    assert await view.granting.change("a", lambda _: NOTHING)
    assert view.changed == ["é'", "a", "a"]
    for each in view, start():
        assert (each.granting.workspaces(), each.granting.granted("é'")) == (["é'"], FULL)


async def test_tokens_open_what_they_were_made_for_until_they_end(start):
    tokens, endings = start().tokens, []
    texts = [
        await tokens.create("a", "first", 0, read_only=True),
        await tokens.create("é'", "", 3600, may_approve=True),
        await tokens.create(None, "", 0),
    ]
    made = tokens.listing()
    assert [(each.workspace, each.read_only, each.may_approve) for each in made] == [
        ("a", True, False),
        ("é'", False, True),
        (None, False, False),
    ]
    tokens = start().tokens
    assert tokens.listing() == [tokens.find(each) for each in texts] == made
    for each in made:
        tokens.watch(each, endings.append)
    with pytest.raises(ComputerdError, match="no such token"):
        await tokens.revoke(texts[1], "a")
    await tokens.revoke(made[0].id)
    assert await tokens.end_all("é'")
    assert endings == ["revoked", "deleted"]
    assert tokens.listing() == start().tokens.listing() == made[2:]


async def test_a_deposed_owner_changes_nothing(shared):
    old = shared.view("a")
    await old.granting.change("a", lambda _: FULL)
    text = await old.tokens.create("a", "", 0)
    new = shared.view("a")
    for change in (
        old.granting.change("a", lambda _: NOTHING),
        old.tokens.create("a", "", 0),
        old.tokens.end_all("a"),
    ):
        with pytest.raises(NotHere):
            await change
    await new.granting.refresh()
    assert (new.granting.granted("a"), new.tokens.listing()) == (FULL, [new.tokens.find(text)])


async def test_a_write_that_arrives_late_undoes_no_withdrawal(shared):
    owned = grant_rows.Owned("a", shared.claim("a").epoch)
    assert await grant_rows.set_granted(shared.postgres, owned, FULL, seen=0)
    assert await grant_rows.set_granted(shared.postgres, owned, NOTHING, seen=1)
    assert not await grant_rows.set_granted(shared.postgres, owned, FULL, seen=1)
    assert shared.view().granting.granted("a") == NOTHING


async def test_a_daemon_that_is_far_behind_learns_what_has_ended(shared, monkeypatch):
    monkeypatch.setattr(grant_rows, "KEPT_VERSIONS", 1)
    monkeypatch.setattr("computerd.cluster.grants.POLL_SECONDS", 60)
    writer, endings = shared.view("a"), []
    await writer.granting.change("a", lambda _: FULL)
    kept, ended = [await writer.tokens.create(None, "", 0) for _ in range(2)]
    behind = shared.view()
    behind.tokens.watch(behind.tokens.find(ended), endings.append)
    await writer.granting.change("a", lambda _: NOTHING)
    await writer.tokens.revoke(ended)
    later = [await writer.tokens.create(None, "", 0) for _ in range(3)]
    assert shared.postgres.fetch_blocking("SELECT (SELECT count(*) FROM grants), count(*) FROM tokens") == [
        (0, 4)
    ]
    await behind.tokens.confirm()
    assert (behind.granting.workspaces(), endings) == ([], ["revoked"])
    assert behind.tokens.listing() == [behind.tokens.find(each) for each in (kept, *later)]


async def test_those_who_ask_together_share_a_read(shared, monkeypatch):
    tokens, reads, read = shared.view().tokens, [], grant_rows.version
    monkeypatch.setattr(grant_rows, "version", lambda postgres: reads.append(1) or read(postgres))
    await asyncio.gather(*(tokens.refresh(f"cmpd_{number}") for number in range(1000)))
    assert len(reads) == 1


async def test_rows_of_the_first_version_are_read(shared):
    shared.postgres.transaction_blocking(lambda db: db.execute(FIRST_VERSION.read_bytes()))
    view, headers = shared.view(), {"https://a.test": {"Authorization": "Bearer example"}}
    assert view.granting.granted("é") == Granted(("https://a.test",), True, headers, {"timeout_ms": 5})
    token = view.tokens.find("cmpd_" + "A" * 43)
    assert (token.workspace, token.label, token.read_only, token.may_approve) == ("é", "ui", True, False)
    assert (view.granting.workspaces(), view.tokens.listing()) == (["é"], [token])
