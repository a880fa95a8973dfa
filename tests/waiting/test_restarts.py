"""A waiting cell outlives every process, and its approval counts once wherever a crash falls."""

import asyncio
import contextlib
import sqlite3
import uuid

import pytest

from computerd.errors import Disconnected
from tests.daemons import Daemon
from tests.production import trap
from tests.production.promises import SPARES, assert_no_fault, eventually, running
from tests.waiting.conftest import IMPORT, Mail, refusal, value, verified

CELL = f"{IMPORT} const drawn = Math.random(); await note(drawn); [drawn, await send(1)]"
# The moment at which the daemon dies, how many such pass first, and the cell's state after that.
WHILE_PARKING = [("after park", 0, "interrupted"), ("before answer", 0, "waiting")]
WHILE_CONTINUING = [
    ("after spend", 0, "waiting"),
    ("after call out", 0, "interrupted"),
    ("after append", 0, "interrupted"),
    ("before answer", 0, None),
]


@pytest.fixture(scope="module")
def daemon():
    own = Daemon("[limits]\nmax_attempts = 2\nmax_calls = 20", prefix=trap.PREFIX).start()
    yield own
    assert_no_fault(own)
    own.remove()


@contextlib.asynccontextmanager
async def attached(daemon, name, mail):
    async with daemon.connect() as client:
        await mail.provide(ws := client.workspace(name))
        yield ws


@pytest.mark.parametrize(("moment", "skip", "state"), WHILE_PARKING + WHILE_CONTINUING)
async def test_the_daemon_dies(daemon, moment, skip, state):
    name, mail = uuid.uuid4().hex, Mail()
    is_parking = (moment, skip, state) in WHILE_PARKING
    with pytest.raises(Disconnected):
        async with attached(daemon, name, mail) as ws:
            if not is_parking:
                await ws.repl().eval(CELL, request_id="r")
                [call] = await ws.pending()
            trap.set_trap(daemon, moment, "daemon", skip)
            await (ws.repl().eval(CELL, request_id="r") if is_parking else ws.approve(call.id))
    async with attached(daemon.restart(), name, mail) as ws:
        result, calls = await ws.repl().eval(CELL, request_id="r"), await ws.pending()
        assert (result.error and result.error.kind, len(calls)) == (state, state == "waiting")
        if calls:
            result = await ws.approve(calls[0].id)
        elif not is_parking:
            assert "was approved" in (await refusal(ws.approve(call.id))).message
        if state != "interrupted":
            assert value(result) == [mail.calls[0][1], "sent 1"]
        has_sent = state != "interrupted" or moment == "after append"
        assert [each[0] for each in mail.calls] == ["note", "send"][: 1 + has_sent]
        assert value(await ws.repl().eval("1")) == 1 and await verified(ws)


async def test_a_denial_that_the_cell_has_seen_outlives_a_kill(daemon):
    name, mail, seen = uuid.uuid4().hex, Mail(), asyncio.Event()
    code = f"{IMPORT} await send(1).catch(() => console.log('denied'));"
    code += "await new Promise((r) => setTimeout(r, 9e3))"
    async with attached(daemon, name, mail) as ws:
        await ws.repl().eval(code)
        [call] = await ws.pending()
        denying = asyncio.create_task(ws.deny(call.id, on_log=lambda _: seen.set()))
        await seen.wait()
        daemon.kill()
        await asyncio.gather(denying, return_exceptions=True)
    async with attached(daemon.start(), name, mail) as ws:
        assert "was denied" in (await refusal(ws.approve(call.id))).message and not mail.calls


async def test_an_isolate_that_dies_on_its_way_to_the_call_spends_nothing(daemon, ws, mail, park):
    [call] = await park("await send(1)")
    trap.set_trap(daemon, "before ask", "isolate", 1)  # the first is the replay of the import
    assert value(await ws.approve(call.id)) == "sent 1" and "isolate" in trap.killed(daemon)


async def test_it_keeps_no_process_and_outlives_pruning_a_restart_and_new_limits(daemon):
    name, mail = uuid.uuid4().hex, Mail()
    code = f"""{IMPORT} const fs = require("fs"); fs.writeFileSync("kept", "x".repeat(2e5));
        const file = fs.openSync("kept"); fs.readSync(file, Buffer.alloc(65536)); fs.unlinkSync("kept");
        await send(1); throw fs.readFileSync(file).length"""
    async with attached(daemon.restart(), name, mail) as ws:
        await ws.repl().eval(code, request_id="r")
        await eventually(lambda: sum(map(running, daemon.isolates())) <= 1 + SPARES)
        for _ in range(4):
            await ws.repl("typos").eval("(")
    daemon.config_file.write_text(daemon.config_file.read_text() + "\nmax_log_bytes = 999")
    async with attached(daemon.restart(), name, mail) as ws:
        [call] = await ws.pending()
        result = await ws.approve(call.id)
        assert result.error.message == str(200_000 - 65536)
        assert await ws.repl().eval(code, request_id="r") == result


async def test_a_cell_has_one_budget_of_calls(ws, park):
    [call] = await park("for (let n = 0; n < 21; n++) await (n === 15 ? send(n) : note(n))")
    assert (await ws.approve(call.id)).error.code == "ERR_MAX_CALLS"


async def test_a_cell_that_diverges_still_waits_and_can_be_cancelled(daemon, ws, repl, mail, park):
    [call] = await park("await send(1)")
    with contextlib.closing(sqlite3.connect(daemon.file_of(ws.name))) as db, db:
        db.execute("UPDATE attempts SET source = 'await send(2)'")
    assert (await refusal(ws.approve(call.id))).code == "diverged"
    assert await ws.pending() == [call] and mail.calls == []
    await repl.cancel()
    assert value(await repl.eval("1")) == 1


async def test_a_fault_in_the_commit_of_a_response_leaves_the_cell_waiting(start_daemon):
    daemon, mail = start_daemon(prefix=trap.PREFIX), Mail()
    async with attached(daemon, "w", mail) as ws:
        await ws.repl().eval(CELL)
        [call] = await ws.pending()
        trap.set_trap(daemon, "after spend", "fault")
        await asyncio.gather(ws.respond(call.id, 1), return_exceptions=True)
        assert value(await ws.respond(call.id, 2)) == [mail.calls[0][1], 2]
