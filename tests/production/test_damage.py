"""Files that are damaged, newer or older than the daemon."""

import contextlib
import random
import shutil
import sqlite3
from pathlib import Path

import pytest

from computerd.errors import ComputerdError
from computerd.store import format
from tests.production.promises import assert_no_fault

PAGE = format.PAGE_BYTES


def wal_of(file):
    return Path(f"{file}-wal")


def contents(file):
    return file.read_bytes(), wal_of(file).exists() and wal_of(file).read_bytes()


def overwrite(file, at, data):
    with file.open("r+b") as opened:
        opened.seek(at)
        opened.write(data)


def execute(file, statement):
    """As a writer that then crashes: if the file has a log, the change stays in it."""
    db = sqlite3.connect(file, isolation_level=None)
    had_log = wal_of(file).exists()
    rows = db.execute(statement).fetchall()
    format.close_untouched(db, file) if had_log else db.close()
    return rows


def spoil_table(file, table):
    [(page,)] = execute(file, f"SELECT rootpage FROM sqlite_schema WHERE name = '{table}'")
    overwrite(file, (page - 1) * PAGE, b"\xff" * PAGE)


DAMAGE = {
    "empty": lambda file: file.write_bytes(b""),
    "stub": lambda file: file.write_bytes(file.read_bytes()[:50]),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[: 3 * PAGE]),
    "garbage": lambda file: file.write_bytes(random.Random(1).randbytes(10 * PAGE)),
    "page": lambda file: spoil_table(file, "actions"),
    "foreign": lambda file: execute(file, "PRAGMA application_id = 7"),
    "newer": lambda file: execute(file, f"PRAGMA user_version = {format.version() + 1}"),
}


async def stop(daemon, client):
    await client.stop()
    assert daemon.process.wait(30) == 0


async def test_a_file_that_cannot_be_used_is_reported_and_left_untouched(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        await client.workspace("clean").repl().eval("const x = 6")
        await stop(daemon, client)
    async with daemon.start().connect() as client:
        await client.workspace("crashed").repl().eval("const x = 6")
    daemon.kill()
    files = {}
    for origin in "clean", "crashed":
        for how, damage in DAMAGE.items():
            file = files[f"{origin}-{how}"] = daemon.file_of(f"{origin}-{how}")
            shutil.copy(daemon.file_of(origin), file)
            if origin == "crashed":
                shutil.copy(wal_of(daemon.file_of(origin)), wal_of(file))
            damage(file)
    before = {name: contents(file) for name, file in files.items()}
    assert all(before[f"crashed-{how}"][1] for how in DAMAGE)

    async with daemon.start().connect() as client:
        for name in files:
            workspace = client.workspace(name)
            error = (await workspace.repl().eval("x * 7")).error
            assert error and error.code == "storage", name
            assert ("upgrade" if name.endswith("newer") else "damaged") in error.message, name
            for request in workspace.fs.write_file("/f", b"x"), workspace.verify(), workspace.repl().reset():
                with pytest.raises(ComputerdError) as raised:
                    await request
                assert raised.value.code == "storage", name
        for name in "clean", "crashed":
            assert (await client.workspace(name).repl().eval("x * 7")).value == 42
        assert {each.name for each in await client.workspaces()} == {*files, "clean", "crashed"}
        await client.workspace("clean-empty").delete()
        assert (await client.workspace("clean-empty").repl().eval("1")).execution_count == 1
        await stop(daemon, client)
    for name in files.keys() - {"clean-empty"}:
        assert contents(files[name]) == before[name], name
    assert (
        '"workspace": "crashed-page", "session": "main", "outcome": "crashed", "cause": "storage"'
        in daemon.log
    )
    assert_no_fault(daemon)


async def test_a_large_file_is_only_read_once_its_damage_has_been_met(start_daemon):
    daemon, data = start_daemon(), random.Random(1).randbytes(format.MAX_CHECKED_BYTES)
    async with daemon.connect() as client:
        await client.workspace("w").fs.write_file("/big", data)
        await client.workspace("w").fs.write_file("/kept", b"kept")
        await client.workspace("w").repl().eval("1")
        await stop(daemon, client)
    spoil_table(daemon.file_of("w"), "cells")
    before = contents(daemon.file_of("w"))
    async with daemon.start().connect() as client:
        workspace = client.workspace("w")
        assert "damaged" in (await workspace.repl().eval("2")).error.message
        with pytest.raises(ComputerdError, match="damaged"):
            await workspace.fs.write_file("/small", b"x")
        assert await workspace.fs.read_file("/kept") == b"kept"
        await stop(daemon, client)
    assert contents(daemon.file_of("w")) == before


async def test_stray_files_do_not_break_the_listing(daemon, client, ws):
    strays = [daemon.file_of(name) for name in ("+1", "%00", "")]
    await ws.sessions()
    for stray in strays:
        stray.touch()
    names = {each.name for each in await client.workspaces()}
    for stray in strays:
        stray.unlink()
    assert ws.name in names and not names & {"+1", "\0", ""}


def add_table(name):
    return lambda db: db.execute(f"CREATE TABLE {name} (x)")


def test_migrations_run_once_and_all_or_none(tmp_path, monkeypatch):
    file, released = tmp_path / "w.db", format.MIGRATIONS
    format.connect(file).close()
    before = file.read_bytes()

    monkeypatch.setattr(format, "MIGRATIONS", [*released, add_table("one"), add_table("cells")])
    with pytest.raises(sqlite3.OperationalError, match="already exists"):
        format.connect(file)
    assert contents(file) == (before, False)

    for steps in ["one", "two"], ["one", "two"], ["one", "two", "three"]:
        monkeypatch.setattr(format, "MIGRATIONS", [*released, *map(add_table, steps)])
        with contextlib.closing(format.connect(file)) as db:
            assert db.execute("PRAGMA user_version").fetchone() == (len(released) + len(steps) + 1,)
            assert db.execute(f"SELECT * FROM {', '.join(steps)}").fetchall() == []

    monkeypatch.setattr(format, "MIGRATIONS", released)
    with pytest.raises(ComputerdError, match="upgrade"):
        format.connect(file)
