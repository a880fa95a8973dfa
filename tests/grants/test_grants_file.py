"""Tokens, and the file that keeps them and the grants."""

import asyncio
import contextlib
import shutil
import sqlite3
import sys

import pytest

from computerd import ComputerdError, Disconnected
from computerd.session.clock import SystemClock
from computerd.session.tokens import Tokens
from computerd.store import grants_file
from computerd.store.grants_file import Granted, GrantsFile
from tests.daemons import ROOT

# Made by the release that wrote each format. They hold what `test_a_released_file_opens` expects.
FIXTURES = ROOT / "tests" / "fixtures"
FIXTURE_TOKEN = "cmpd_" + "A" * 43
DIE_BEFORE_REMOVING = """
import os, runpy, signal, sys
from computerd.store import format
remove = format.remove
format.remove = lambda path: os.kill(os.getpid(), signal.SIGKILL) if path.exists() else remove(path)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def tokens_in(path):
    file = GrantsFile(path)
    return Tokens(file, file.read()[1], SystemClock())


async def test_a_token_opens_what_it_was_made_for_until_it_ends(tmp_path):
    tokens, endings = tokens_in(tmp_path / "grants.db"), asyncio.Queue()
    texts = [
        await tokens.create("a", "first", 0, read_only=True),
        await tokens.create("b", "", 0, may_approve=True),
        await tokens.create(None, "", 0),
    ]
    found = [tokens_in(tmp_path / "grants.db").find(each) for each in texts]
    rights = [(each.workspace, each.read_only, each.may_approve) for each in found]
    assert rights == [("a", True, False), ("b", False, True), (None, False, False)]
    assert [tokens.find(each) for each in ("", found[0].id, texts[0][:-1], "\ud800")] == [None] * 4
    assert not any(text[5:].encode() in (tmp_path / "grants.db").read_bytes() for text in texts)

    for each in found:
        tokens.watch(each, endings.put_nowait)
    tokens.watch(found[0], endings.put_nowait)()
    for foreign in texts[1], found[2].id:
        with pytest.raises(ComputerdError, match="no such token"):
            await tokens.revoke(foreign, "a")
    await tokens.revoke(found[0].id, "a")
    await tokens.end_all("b")
    brief = await tokens.create("c", "", 0.05)
    tokens.watch(GrantsFile(tmp_path / "grants.db").read()[1][-1], endings.put_nowait)
    assert [await endings.get() for _ in range(3)] == ["revoked", "deleted", "expired"]
    for each in tokens, tokens_in(tmp_path / "grants.db"):
        assert [bool(each.find(text)) for text in (*texts, brief)] == [False, False, True, False]
        assert each.listing() == [found[2]]


async def test_a_bad_token_is_not_made(ws):
    for bad in {"label": "a\nb"}, {"expires_in": float("inf")}, {"read_only": True, "may_approve": True}:
        with pytest.raises(ComputerdError) as raised:
            await ws.create_token(**bad)
        assert raised.value.code == "invalid"
    with pytest.raises(ValueError, match="above zero"):
        await ws.create_token(expires_in=0)
    with pytest.raises(ComputerdError, match="read-only"):
        await ws.read_only().create_token()
    assert await ws.tokens() == []


@pytest.mark.parametrize("version", range(1, grants_file.version() + 1))
def test_a_released_file_opens(tmp_path, version):
    path = tmp_path / "grants.db"
    shutil.copy(FIXTURES / f"grants-format-{version}.db", path)
    headers = {"https://a.test": {"Authorization": "Bearer example"}}
    assert GrantsFile(path).read()[0] == {"é": Granted(("https://a.test",), True, headers, {"timeout_ms": 5})}
    token = tokens_in(path).find(FIXTURE_TOKEN)
    assert (token.workspace, token.label, token.read_only, token.may_approve) == ("é", "ui", True, False)
    assert [each.workspace for each in tokens_in(path).listing()] == ["é", None]  # a third has expired
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_newer_or_damaged_file_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "grants.db"
    shutil.copy(FIXTURES / "grants-format-1.db", path)
    whole = path.read_bytes()
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {grants_file.version() + 1}")
    for content, why in (path.read_bytes(), "upgrade"), (b"", "damaged"), (whole[:5000], "malformed|damaged"):
        path.write_bytes(content)
        with pytest.raises(ComputerdError, match=why):
            GrantsFile(path).read()
        assert path.read_bytes() == content


async def test_what_was_answered_survives_a_kill_and_a_cut_deletion_leaves_no_grant(start_daemon):
    daemon = start_daemon(prefix=(sys.executable, "-c", DIE_BEFORE_REMOVING))
    async with daemon.connect() as client:
        kept, doomed = client.workspace("kept"), client.workspace("doomed")
        for ws in kept, doomed:
            await ws.grant(egress=["https://a.test"], limits={"max_source_bytes": 5})
            await ws.create_token(label=ws.name)
            await ws.revoke_token(await ws.create_token())
        await doomed.repl().eval("1")
        with pytest.raises(Disconnected):
            await doomed.delete()
    assert (daemon.state_dir / "grants.db").stat().st_mode & 0o777 == 0o600
    async with daemon.restart().connect() as client:
        assert [each.label for each in await client.tokens()] == ["kept"]
        assert (await client.workspace("kept").repl().eval("1 + 1 + 1")).error.code == "max_source_bytes"
        assert (await client.workspace("doomed").granted()).egress == []
