"""What a workspace takes on disk, and what counts against a session."""

import asyncio
import contextlib
import random
import shutil
import sqlite3

import pytest

from computerd.protocol import records
from computerd.store import chunks, format, log, payloads, sessions, shrinker
from tests.daemons import ROOT
from tests.production.promises import assert_no_fault, assert_sound
from tests.production.test_copies import exported
from tests.production.test_damage import contents, execute, spoil_table, stop

MIB = 1 << 20
FORMAT_2 = ROOT / "tests" / "fixtures" / "format-2.db"
READ = "require('fs').readFileSync('/f').length"


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


def on_disk(file):
    return sum(each.stat().st_size for each in file.parent.glob(f"{file.name}*"))


async def shrinks(file, size):
    async with asyncio.timeout(60):
        while on_disk(file) > size:
            await asyncio.sleep(0.02)


def leave_spare_pages(file, size):
    execute(file, f"CREATE TABLE spare AS SELECT zeroblob({size})")
    execute(file, "DROP TABLE spare")


@pytest.mark.parametrize("kept", [1, 16], ids=["by a rewrite", "in steps"])
async def test_deleting_files_and_sessions_shrinks_the_file(daemon, ws, repl, js, kept):
    file = daemon.file_of(ws.name)
    await ws.fs.write_file("/f", noise(6 * MIB, 1))
    await js(READ)
    await ws.fs.write_file("/f", noise(6 * MIB, 2))
    await ws.fs.write_file("/kept", noise(kept * MIB, 3))
    await ws.repl("other").eval("const x = 6")
    await ws.fs.remove("/f")
    await shrinks(file, (kept + 6.5) * MIB)
    await repl.delete()
    await shrinks(file, (kept + 0.5) * MIB)
    assert await ws.fs.read_file("/kept") == noise(kept * MIB, 3)
    assert (await ws.repl("other").eval("x * 7")).value == 42
    assert_sound(file)


@pytest.mark.parametrize("how", ["opened", "imported"])
async def test_a_file_of_an_earlier_release_shrinks_too(daemon, ws, tmp_path, how):
    file = daemon.file_of(ws.name)
    shutil.copy(FORMAT_2, old := tmp_path / "old.db")
    leave_spare_pages(old, 20 * MIB)
    if how == "opened":
        shutil.copy(old, file)
    else:
        with old.open("rb") as opened:
            await ws.import_from(opened)
    await ws.sessions()
    await shrinks(file, MIB / 2)
    await ws.fs.write_file("/f", noise(3 * MIB, 1))
    await ws.fs.write_file("/kept", noise(5 * MIB, 2))
    await ws.fs.remove("/f")
    await shrinks(file, 5.5 * MIB)
    assert [each.error for each in await ws.verify()] == [None, None]
    assert len(await exported(ws)) < 5.5 * MIB
    assert_sound(file)
    assert not list(daemon.state_dir.rglob("*.part*"))


async def test_a_workspace_that_never_pauses_shrinks_and_loses_nothing(daemon, ws, js):
    await js("const fs = require('fs'); let count = 0")
    await ws.fs.write_file("/f", noise(20 * MIB, 1))
    await ws.fs.write_file("/kept", noise(21 * MIB, 2))
    await ws.fs.remove("/f")
    file, count = daemon.file_of(ws.name), 0
    async with asyncio.timeout(60):
        while file.stat().st_size > 25 * MIB:
            count = await js(
                "fs.appendFileSync('/trail', 'x'); await new Promise(r => setTimeout(r, 9)); ++count"
            )
    assert await ws.fs.read_file("/trail") == b"x" * count
    assert [(each.cells, each.error) for each in await ws.verify()] == [(count + 1, None)]


async def test_a_reader_holds_up_nothing_and_the_file_shrinks_once_it_has_gone(daemon, ws, js):
    await ws.fs.write_file("/f", noise(5 * MIB))
    file = daemon.file_of(ws.name)
    with contextlib.closing(format.read_only(file)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM nodes").fetchall()
        await ws.fs.remove("/f")
        await asyncio.sleep(3 * shrinker.PAUSE_SECONDS)
        assert await js("6 * 7") == 42
        assert reader.execute("SELECT sum(length(data)) FROM chunk_bodies").fetchone() == (5 * MIB,)
    await shrinks(file, MIB / 2)


@pytest.mark.parametrize("ending", ["stop", "crash"])
async def test_shrinking_outlasts_the_daemon(start_daemon, ending):
    daemon = start_daemon()
    file = daemon.file_of("w")
    async with daemon.connect() as client:
        for seed, name in enumerate(["/f", "/kept"]):
            await client.workspace("w").fs.write_file(name, noise(20 * MIB, seed))
        await client.workspace("w").fs.remove("/f")
        if ending == "stop":
            await stop(daemon, client)
            assert on_disk(file) < 40 * MIB
        else:
            async with asyncio.timeout(60):
                while file.stat().st_size > 39 * MIB:
                    await asyncio.sleep(0.001)
            daemon.kill()
    async with daemon.start().connect() as client:
        assert await client.workspace("w").fs.read_file("/kept") == noise(20 * MIB, 1)
        await shrinks(file, 23 * MIB)
    assert_sound(file)
    assert_no_fault(daemon)


async def test_a_file_whose_damage_nobody_has_met_is_not_shrunk(start_daemon):
    daemon = start_daemon()
    file = daemon.file_of("w")
    async with daemon.connect() as client:
        await client.workspace("w").fs.write_file("/kept", noise(format.MAX_CHECKED_BYTES))
        await stop(daemon, client)
    leave_spare_pages(file, 4 * MIB)
    spoil_table(file, "actions")
    before = contents(file)
    async with daemon.start().connect() as client:
        assert (await client.workspace("w").fs.stat("/kept")).size == format.MAX_CHECKED_BYTES
        await stop(daemon, client)  # which would finish the shrinking
    assert contents(file) == before
    assert_no_fault(daemon)


async def test_rewinds_add_no_cells(daemon, ws, repl):
    await asyncio.gather(*(repl.eval(f"globalThis.n = {number}") for number in range(1, 201)))
    for count in range(199, 189, -1):
        await repl.rewind(count)
    assert execute(daemon.file_of(ws.name), "SELECT count(*) FROM cells") == [(200,)]
    assert [(await ws.repl(name).eval("n")).value for name in ("main", "main~1", "main~10")] == [
        190,
        200,
        191,
    ]


async def test_rereading_a_file_adds_only_references_and_new_content_counts(start_daemon):
    daemon = start_daemon(f"[limits]\nmax_session_bytes = {3 * MIB}")
    async with daemon.connect() as client:
        workspace, repl = client.workspace(), client.workspace().repl()
        await workspace.fs.write_file("/f", noise(MIB))
        for source in READ, "require('fs').readFileSync('/f')":
            results = await asyncio.gather(*(repl.eval(source) for _ in range(10)))
            assert [each.error for each in results] == [None] * 10
            await repl.rewind(results[-1].execution_count - 1)
    async with daemon.restart().connect() as client:
        workspace, repl = client.workspace(), client.workspace().repl()
        for seed in 1, 2, 3:  # the cell that crosses the line is the last
            await workspace.fs.write_file("/f", noise(MIB, seed))
            assert (await repl.eval(READ)).value == MIB
        assert (await repl.eval("1")).error.code == "max_session_bytes"


def test_the_migration_takes_repeats_off_a_sessions_size(tmp_path):
    shutil.copy(FORMAT_2, file := tmp_path / "old.db")
    content, points = noise(50_000), [(1, 0), (1, 1), (2, 0), (3, 0), (3, 1), (3, 2), (4, 0)]
    readers, size, digest = {(1, 0), (1, 1), (3, 0), (3, 2)}, 0, chunks.reference(content)
    with contextlib.closing(sqlite3.connect(file)) as db, db:
        db.execute("INSERT INTO sessions (id, name) VALUES (9, 'full')")
        body = db.execute("INSERT INTO chunk_bodies VALUES (NULL, ?)", (content,)).lastrowid
        db.execute("INSERT INTO chunks VALUES (?, 4, ?)", (digest, body))
        for cell, tick in points:
            stored = records.encode({0: [(True, digest)]}) if (cell, tick) in readers else None
            size += 100 + (len(content) if stored else 0)
            if tick:
                statement = f"INSERT INTO ticks VALUES (?, {tick}, 1, ?, 0, 0, '', ?, x'')"
            else:
                statement = "INSERT INTO cells VALUES (?, 1, ?, 0, 0, '', x'', ?, x'', NULL, '', x'')"
            db.execute(statement, ((9 << 32) + cell, size, stored))
    with contextlib.closing(format.connect(file)) as db:
        query = """SELECT id, 0, log_bytes FROM cells WHERE session = 9
                   UNION ALL SELECT cell, number, log_bytes FROM ticks WHERE cell >> 32 = 9 ORDER BY 1, 2"""
        assert [row[2] - 50_000 for row in db.execute(query)] == [100, 232, 332, 464, 564, 696, 796]
        assert log.tip(db, "full").log_bytes == 50_796
        assert payloads.added_bytes(db, payloads.hashed({0: [content]})) == 32
        for name in "full", "main", "branch":
            sessions.delete(db, name)
        assert db.execute("SELECT * FROM chunks WHERE logged OR hash = ?", (digest,)).fetchall() == []
