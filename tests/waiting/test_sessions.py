"""What can be done to a session, and to its workspace, while a cell waits."""

import asyncio
import contextlib
import io
import sqlite3

import pytest

from tests.daemons import ROOT
from tests.production.promises import until_due
from tests.waiting.conftest import Mail, refusal, value, verified

# The timer is not due until the cell that waits has let it go.
ARMED = "let go; setInterval(() => go && (go = false, note('tick')), 1); 0"
FIRING = "go = true; await new Promise((done) => setTimeout(done, 5)); await send(1)"


async def test_others_go_on_and_a_new_eval_is_refused(ws, repl, js, park):
    await js("let n = 1")
    [call] = await park("n = 2; await send(n)")
    refused = await repl.eval("n = 3", request_id="later")
    assert (refused.error.kind, refused.error.code) == ("busy", "waiting")
    assert (await refusal(repl.upgrade())).code == "busy"
    assert {each.name: each.preview for each in await repl.variables()}["n"] == "1"
    assert value(await ws.repl("other").eval("7")) == 7
    assert await ws.pending("other") == [] and await ws.pending("main") == [call]
    assert value(await ws.approve(call.id)) == "sent 2"
    assert await js("n = 3", request_id="later") == 3


async def test_cancelling_fails_the_cell_as_usual(ws, repl, js, mail, park):
    code = "const lost = await note(1); console.log('so far'); await send(2)"
    [call] = await park(code, request_id="r")
    _, following = await asyncio.gather(repl.cancel(), repl.eval("typeof lost"))
    assert value(following) == "undefined"
    result = await repl.eval(code, request_id="r")
    assert (result.error.kind, result.logs.entries[0].text) == ("cancelled", "so far")
    assert [each.target for each in result.calls] == ["ws:mail#note"]
    assert (await refusal(ws.approve(call.id))).code == "notFound"
    assert await ws.pending() == [] and mail.calls == [("note", 1)]


async def test_cancelling_a_cell_that_runs_again_drops_its_other_calls(ws, repl, mail, park):
    first, _ = await park("send(1).then(() => { console.log('on'); for (;;); }); await send(2)")
    running = asyncio.Event()
    approving = asyncio.create_task(ws.approve(first.id, on_log=lambda _: running.set()))
    await running.wait()
    assert [each.args for each in await ws.pending()] == [[2]]
    await repl.cancel()
    assert (await approving).error.kind == "cancelled" and await ws.pending() == []


@pytest.mark.parametrize("change", ["reset", "rewind", "restore", "delete"])
async def test_replacing_the_log_ends_the_wait(ws, repl, js, mail, park, change):
    await js("1")
    await js("2")
    await repl.rewind(2)
    [call] = await park("await send(1)")
    assert (await refusal(repl.rewind(9))).code == "invalid"
    assert await repl.rewind(2) is None and await ws.pending() == [call]  # it cuts nothing
    await (repl.rewind(1) if change == "rewind" else getattr(repl, change)())
    assert (await refusal(ws.approve(call.id))).code == "notFound"
    assert await js("2") == 2 and mail.calls == [] and await verified(ws)


async def test_a_first_cell_can_wait_and_holds_its_name(ws, repl, mail):
    new = ws.repl("main~1")
    await new.eval('import { send } from "ws:mail"; await send(1)')
    assert [(each.name, each.cells) for each in await ws.sessions()] == [("main", 1), ("main~1", 0)]
    assert (await refusal(repl.fork("main~1"))).code == "exists"
    assert await repl.reset() == "main~2"
    [call] = await ws.pending()
    assert (await ws.approve(call.id)).execution_count == 1


async def test_a_reset_ends_the_wait_of_a_first_cell(ws, mail):
    new = ws.repl("new")
    await new.eval('import { send } from "ws:mail"; await send(1)')
    assert await new.reset() is None and await ws.pending() == []
    assert value(await new.eval("2")) == 2


@pytest.mark.parametrize("ending", ["approve", "cancel"])
async def test_a_timer_that_fired_before_the_wait_never_fires_twice(ws, repl, js, mail, park, ending):
    await js(ARMED)
    [call] = await park(FIRING)
    copy = await repl.fork("copy")
    assert await ws.pending() == [call]
    await (ws.approve(call.id) if ending == "approve" else repl.cancel())
    again = "go = true; await new Promise((done) => setTimeout(done, 5)); go"
    assert value(await copy.eval(again)) is True
    assert await js(again) is (ending == "cancel")
    assert await verified(ws)


async def test_due_timers_run_before_the_cell_and_their_output_stays(ws, js, park):
    await js("setTimeout(() => console.log('tick'), 1);" + until_due(1))
    [call] = await park("console.log('cell'); await send(1)")
    assert [each.text for each in (await ws.approve(call.id)).logs.entries] == ["tick", "cell"]


async def test_an_imported_copy_needs_an_approval_of_its_own(client, ws, mail, park):
    sending, asking = await park("await Promise.all([send(1), ask(2)])")
    await ws.export_to(file := io.BytesIO())
    copy, theirs = client.workspace(f"{ws.name}-copy"), Mail()
    await copy.import_from(io.BytesIO(file.getvalue()))
    await theirs.provide(copy)
    assert (await refusal(copy.approve(sending.id))).code == "notFound"
    calls = await copy.pending()
    assert all("imported" in each.reason for each in calls) and calls[1].id == asking.id
    await copy.respond(asking.id, 3)
    assert value(await copy.approve(calls[0].id)) == ["sent 1", 3]
    assert theirs.calls == [("send", 1)] and await ws.pending() == [sending, asking]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE parked SET progress = x'c1'",
        "UPDATE parked SET runtime = 'one'",
        "UPDATE attempts SET position = 9",
        "DELETE FROM attempts",
        "UPDATE waits SET args = x'01'",
        "UPDATE waits SET since = 'now'",
    ],
)
async def test_a_damaged_waiting_cell_is_not_imported(client, ws, park, damage, tmp_path):
    await park("await send(1)")
    with (tmp_path / "copy").open("w+b") as file:
        await ws.export_to(file)
        file.seek(0)
        with contextlib.closing(sqlite3.connect(file.name)) as db, db:
            db.execute(damage)
        assert (await refusal(client.workspace(f"{ws.name}-copy").import_from(file))).code == "invalid"


@pytest.mark.parametrize("released", [2, 3])
async def test_a_session_of_a_released_runtime_can_wait(ws, repl, released):
    with (ROOT / "tests" / "fixtures" / f"format-{released}.db").open("rb") as file:
        await ws.import_from(file)
    await ws.provide("ws:shop", {"add": lambda a, b: a + b}, approve=["add"])
    await repl.eval("const drawn = Math.random(); [drawn, await add(drawn, Date.now())]")
    [call] = await ws.pending()
    assert value(await ws.approve(call.id)) == [call.args[0], sum(call.args)]
    assert {each.runtime for each in await ws.sessions()} == {released - 1} and await verified(ws)


async def test_the_history_shows_waits_and_answers_but_no_credential(daemon, ws, repl, mail, park):
    code = 'await Promise.allSettled([send({ token: "s3" + "cret" }), ask("why")])'
    sending, asking = await park(code)
    entry = (await repl.history())[-1]
    assert entry.result.error.kind == "waiting"
    assert [each.kind for each in entry.effects] == ["wait", "call", "wait"]
    await ws.deny(sending.id)
    await ws.respond(asking.id, 1)
    for entry in (await repl.history())[-1], (await ws.history())[-1]:
        told = [each.detail.partition(" at ")[0] for each in entry.effects if each.kind in ("wait", "answer")]
        assert told == [
            'for approval of ws:mail#send({"token": "[hidden]"})',
            "ws:mail#send was denied",
            'for the answer to ws:mail#ask("why"): about why',
            "ws:mail#ask was given its value",
        ]
        assert [each.target for each in entry.result.calls] == ["ws:mail#ask"]
    await ws.export_to(file := io.BytesIO())
    assert b"s3cret" not in file.getvalue()


async def test_large_arguments_are_listed_whole_and_nothing_is_left_behind(daemon, ws, repl, mail, park):
    code = """await note("n".repeat(1e5));
              await Promise.all([1, 2, 3].map((n) => send(n, new Uint8Array(7e5).fill(n))))"""
    calls = await park(code)
    assert [each.args for each in calls] == [[n, bytes([n]) * 700_000] for n in (1, 2, 3)]
    await ws.approve(calls[1].id)
    assert mail.calls[-1] == ("send", *calls[1].args)
    await repl.delete()
    with contextlib.closing(sqlite3.connect(f"file:{daemon.file_of(ws.name)}?mode=ro", uri=True)) as db:
        for table in "parked", "waits", "chunks", "attempts", "actions", "record_sizes WHERE count OR bytes":
            assert db.execute(f"SELECT count(*) FROM {table}").fetchone() == (0,), table
