"""Export, import and verify."""

import asyncio
import contextlib
import io
import random
import sqlite3

import pytest

from computerd.errors import ComputerdError
from computerd.store import format
from tests.production.promises import Account, assert_sound


async def exported(workspace):
    await workspace.export_to(copy := io.BytesIO())
    return copy.getvalue()


def edited(copy, tmp_path, script):
    file = tmp_path / "edited.db"
    file.write_bytes(copy)
    with contextlib.closing(sqlite3.connect(file)) as db:
        db.executescript(script)
    return file.read_bytes()


async def test_an_export_during_writes_is_one_moment_and_restores_elsewhere(daemon, client, ws, start_daemon):
    account, large = Account(ws.name), random.Random(1).randbytes(3 << 20)
    await account.attach(client)
    await ws.fs.write_file("/large", large)
    await account.run("calling")

    async def write():
        while not copying.done():
            await asyncio.gather(*(account.run(kind) for kind in ("writing", "calling", "pure")))

    async def copy():
        return [await exported(ws) for _ in range(3)]

    copying = asyncio.create_task(copy())
    await write()
    elsewhere, lengths = start_daemon(), []
    async with elsewhere.connect() as other:
        for number, content in enumerate(await copying):
            restored = other.workspace(str(number))
            await restored.import_from(io.BytesIO(content))
            assert await restored.fs.read_file("/large") == large
            done, total = (await restored.repl().eval("[done, sum]")).value
            assert done == list(account.kinds)[: len(done)]
            assert [len(done), total] == account.answers[done[-1]].value
            repeated = await restored.repl().eval(account.source(done[-1]), request_id=done[-1])
            assert repeated == account.answers[done[-1]]
            trail = (await restored.fs.read_file("/workspace/trail")).decode().split()
            written = {line.partition(".")[0] for line in trail}
            assert written - {f"r{len(done)}"} == {each for each in done if account.kinds[each] != "pure"}
            assert [each.error for each in await restored.verify()] == [None]
            assert_sound(elsewhere.file_of(str(number)))
            lengths.append(len(done))
    assert lengths[0] < lengths[-1]
    assert not list(daemon.state_dir.rglob("*.part*"))


async def test_import_refuses_junk_and_replaces_nothing(daemon, client, ws, js, tmp_path):
    await js("const x = 6")
    copy, target = await exported(ws), client.workspace(ws.name + "-copy")
    junk = {
        "nothing": b"",
        "text": b"not a database\n" * 1000,
        "cut short": copy[: len(copy) // 2],
        "a page": copy[: -format.PAGE_BYTES] + b"\xff" * format.PAGE_BYTES,
        "foreign": edited(copy, tmp_path, "PRAGMA application_id = 1"),
        "newer": edited(copy, tmp_path, "PRAGMA user_version = 1000"),
        "a table": edited(copy, tmp_path, "DROP TABLE cells"),
        "a view": edited(
            copy, tmp_path, "ALTER TABLE cells RENAME TO t; CREATE VIEW cells AS SELECT * FROM t"
        ),
        "a column": edited(copy, tmp_path, "ALTER TABLE cells DROP COLUMN digest"),
    }
    for what, content in junk.items():
        with pytest.raises(ComputerdError) as raised:
            await target.import_from(io.BytesIO(content))
        assert raised.value.code == "invalid", what
        assert not list(daemon.state_dir.rglob("*.part*")) and not daemon.file_of(target.name).exists()
    with pytest.raises(ComputerdError, match="already exists"):
        await ws.import_from(io.BytesIO(copy))
    with pytest.raises(ComputerdError, match="no workspace"):
        await exported(target)
    assert await js("x") == 6


async def test_import_refuses_history_that_is_no_tree(client, ws, repl, js, tmp_path):
    for name in "abc":
        await js(f"const {name} = '{name}'")
        await js("1")
        await repl.rewind(len(await repl.history()) - 1)
    copy, target = await exported(ws), client.workspace(ws.name + "-copy")
    for change in (
        "UPDATE branches SET parent = id",
        "UPDATE branches SET parent = 4, cells = 3 WHERE id = 1",
        "UPDATE branches SET jump = 4 WHERE id = 3",
        "UPDATE branches SET jump = 1 WHERE id = 3",
        "UPDATE branches SET parent = 2.5 WHERE id = 4",
        "UPDATE branches SET cells = 'many' WHERE id = 4",
        "UPDATE branches SET cells = 99 WHERE id = 4",
        "UPDATE branches SET ticks = 1 WHERE id = 4",
        "UPDATE branches SET cells = 1 WHERE id = 4",
        "DELETE FROM branches WHERE id = 2",
        "DELETE FROM branches WHERE id = 4",
        "DELETE FROM sessions WHERE id = 2",
        "UPDATE cells SET id = id + (9 << 32) WHERE session = 3",
    ):
        content = edited(copy, tmp_path, f"PRAGMA ignore_check_constraints = ON; {change}")
        with pytest.raises(ComputerdError) as raised:
            await target.import_from(io.BytesIO(content))
        assert raised.value.code == "invalid", change
    await target.import_from(io.BytesIO(copy))
    assert (await target.repl().eval("a + b + c")).value == "abc"


async def test_an_imports_triggers_and_bytecode_are_left_behind(client, ws, js, tmp_path):
    await js("const x = 6")
    planted = """UPDATE cells SET compiled = x'00';
                 CREATE TRIGGER planted AFTER INSERT ON cells BEGIN DELETE FROM cells; END"""
    target = client.workspace(ws.name + "-copy")
    await target.import_from(io.BytesIO(edited(await exported(ws), tmp_path, planted)))
    assert (await target.repl().eval("x * 7")).value == 42
    assert len(await target.repl().history()) == 2


async def test_verify_names_the_session_that_diverges_and_fires_nothing(client, ws, tmp_path):
    sent = []
    await ws.provide("ws:outbox", {"send": sent.append})
    for name in "sound", "changed":
        await ws.repl(name).eval('import { send } from "ws:outbox"; await send(1)')
        await ws.repl(name).eval(f"'{name}'")
    script = """UPDATE cells SET source = '"other"' WHERE source LIKE '%changed%'"""
    target = client.workspace(ws.name + "-copy")
    await target.provide("ws:outbox", {"send": sent.append})
    await target.import_from(io.BytesIO(edited(await exported(ws), tmp_path, script)))
    before = await exported(target)
    changed, sound = await target.verify()
    assert (sound.session, sound.cells, sound.error) == ("sound", 2, None)
    assert (changed.session, changed.error.kind) == ("changed", "diverged")
    assert "ell 2" in changed.error.message
    assert sent == [1, 1]
    assert await exported(target) == before
