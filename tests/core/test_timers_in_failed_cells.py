"""No timer repeats an outside call, whatever becomes of the cell or the log that it fired in.

No test here depends on how long anything takes. A timer that is to fire between cells is due before the cell
that sets it ends. One that is to fire inside a cell keeps looking for a flag that only that cell sets.
"""

import asyncio

import pytest

from computerd.errors import Disconnected

SETUP = """import { send } from 'ws:mail';
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const pass = (ms) => { for (const end = Date.now() + ms; Date.now() <= end; ); };
let go = false;
const onGo = (act) => setTimeout(function look() { go ? act() : setTimeout(look, 1) }, 1);
"""
ACTING = {
    "in its callback": "onGo(() => send('once'))",
    "after an await": "onGo(async () => { await null; await send('once') })",
    "after a read": "onGo(async () => { await require('fs').promises.stat('.'); send('once') })",
    "in what it wakes": "new Promise(onGo).then(() => send('once'))",
    "after another sleep": "new Promise(onGo).then(() => sleep(1)).then(() => send('once'))",
    "as an interval": "const q = ['once']; setInterval(() => go && q.length && send(q.shift()), 1)",
}
# Each turn lets every due timer fire, and every call come back.
LET_IT_FIRE = "go = true; for (let i = 0; i < 9; i++) await sleep(2), await require('fs').promises.stat('.');"


class Mail:
    def __init__(self):
        self.sent = []

    async def send(self, what):
        self.sent.append(what)

    async def attach(self, ws):
        await ws.provide("ws:mail", {"send": self.send})
        return ws.repl()


@pytest.fixture
async def mail(ws):
    mail = Mail()
    await mail.attach(ws)
    return mail


def cancellations(result):
    return [entry.text for entry in result.logs.entries if "was cancelled" in entry.text]


@pytest.mark.parametrize("typo", ["nul.x", "(", "for (;;);"])
async def test_a_due_timer_commits_whatever_becomes_of_the_cell(ws, repl, js, mail, typo):
    await js(f"{SETUP} const q = [...'abc']; setInterval(() => q.length && send(q.shift()), 1); pass(2)")
    for _ in range(2):
        result = await repl.eval(typo, timeout_ms=50)
        assert result.error and not result.calls and result.execution_count == 1
    assert mail.sent[:1] == ["a"]
    await js("while (q.length) await sleep(1)")
    assert mail.sent == ["a", "b", "c"]
    assert [(each.cells, each.error) for each in await ws.verify()] == [(2, None)]


@pytest.mark.parametrize("acting", ACTING)
async def test_a_timer_that_acted_in_a_failed_cell_is_cancelled(ws, repl, js, mail, acting):
    await js(f"{SETUP} {ACTING[acting]}; 0")
    failed = await repl.eval(f"{LET_IT_FIRE} null.x")
    assert mail.sent == ["once"] and len(cancellations(failed)) == 1
    assert cancellations(await repl.eval(LET_IT_FIRE)) == cancellations(failed)
    assert not cancellations(await repl.eval(LET_IT_FIRE))
    assert mail.sent == ["once"]
    assert [each.error for each in await ws.verify()] == [None]


async def test_a_failure_that_did_not_act_cancels_nothing(repl, js, mail):
    await js(f"{SETUP} let beats = 0; setInterval(() => beats++, 1); {ACTING['in its callback']}; 0")
    assert not cancellations(await repl.eval("await sleep(5); null.x"))
    assert await js(f"const before = beats; {LET_IT_FIRE} beats > before") is True
    assert mail.sent == ["once"]


async def test_success_withdraws_the_cancellation(start_daemon):
    daemon, mail = start_daemon(), Mail()
    async with daemon.connect() as client:
        repl = await mail.attach(client.workspace())
        await repl.eval(f"{SETUP} {ACTING['as an interval']}; 0")
        await repl.eval(LET_IT_FIRE)
    async with daemon.restart().connect() as client:
        repl = await mail.attach(client.workspace())
        await repl.eval(f"q.push('twice'); {LET_IT_FIRE}")
    assert mail.sent == ["once", "twice"]


@pytest.mark.parametrize("then", ["fork", "earlier fork", "rewind", "restore", "prune", "restart"])
async def test_a_cancellation_belongs_to_the_session(start_daemon, then):
    daemon, mail = start_daemon("[limits]\nmax_attempts = 1"), Mail()
    async with daemon.connect() as client:
        repl = await mail.attach(client.workspace())
        await repl.eval(f"{SETUP} {ACTING['as an interval']}; 0")
        await repl.eval("2")
        if then == "restore":
            await repl.rewind(1)
        assert (await repl.eval(f"{LET_IT_FIRE} null.x")).error
        if "fork" in then:
            repl = await repl.fork("other", at=1 if "earlier" in then else None)
        elif then == "rewind":
            await client.workspace().repl(await repl.rewind(1)).delete()
        elif then == "restore":
            await repl.restore()
        elif then == "prune":
            for _ in range(3):
                await client.workspace().repl("other").eval("null.x")
        if then not in ("prune", "restart"):
            assert cancellations(await repl.eval(LET_IT_FIRE))
    async with daemon.restart().connect() as client:
        await mail.attach(client.workspace())
        assert (await client.workspace().repl(repl.name).eval(LET_IT_FIRE)).error is None
    assert mail.sent == ["once"]


async def test_a_rewind_cancels_a_timer_that_acted_in_what_it_cuts_and_a_restore_undoes_that(repl, js, mail):
    await js(f"{SETUP} {ACTING['as an interval']}; 0")
    await js(LET_IT_FIRE)
    await repl.rewind(1)
    assert cancellations(await repl.eval(LET_IT_FIRE))
    await repl.restore()
    await js(f"q.push('twice'); {LET_IT_FIRE}")
    assert mail.sent == ["once", "twice"]


@pytest.mark.parametrize("cut_to", [0, 1])
@pytest.mark.parametrize("deleted", [False, True])
async def test_a_restore_knows_what_was_sent_in_any_other_backup(ws, repl, js, mail, cut_to, deleted):
    await js(f"{SETUP} {ACTING['as an interval']}; 0")
    await js("await sleep(5)")
    quiet = await repl.rewind(1)
    await js(LET_IT_FIRE)
    sending = await repl.rewind(cut_to)
    if deleted:
        await ws.repl(sending).delete()
    await repl.restore(quiet)
    assert cancellations(await repl.eval(LET_IT_FIRE))
    assert mail.sent == ["once"]


async def test_a_restore_spares_another_timer_with_the_same_number(repl, js, mail):
    await js(SETUP)
    await js("setInterval(() => go && (go = false, send('kept')), 1); 0")
    await repl.rewind(1)
    await js("setImmediate(() => send('cut')); 0")
    await js("0")
    await repl.restore()
    await js(LET_IT_FIRE)
    assert mail.sent == ["cut", "kept"]


@pytest.mark.parametrize("where", ["between cells", "in a cell"])
async def test_a_timer_that_a_crash_cut_off_does_not_send_again(start_daemon, where):
    daemon, mail = start_daemon(), Mail()

    async def send_and_crash(what):
        mail.sent.append(what)
        daemon.kill()

    async with daemon.connect() as client:
        await client.workspace().provide("ws:mail", {"send": send_and_crash})
        repl = client.workspace().repl()
        await repl.eval(
            f"{SETUP} onGo(() => send('once')); go = {str(where != 'in a cell').lower()}; pass(2)"
        )
        with pytest.raises(Disconnected):
            await repl.eval(LET_IT_FIRE)
    async with daemon.restart().connect() as client:
        repl = await mail.attach(client.workspace())
        assert cancellations(await repl.eval(LET_IT_FIRE))
        [cut_off] = [each for each in await repl.history() if each.result.error]
    assert (cut_off.result.error.kind, cut_off.result.calls[0].arguments) == ("interrupted", ["once"])
    assert mail.sent == ["once"]


async def test_a_timer_that_sends_and_spins_is_on_record_and_takes_no_other_with_it(ws, repl, js, mail):
    await js(f"""{SETUP} let n = 0;
        setImmediate(() => {{ n++; send('before') }});
        setImmediate(() => n++);
        setImmediate(async () => {{ await send('spins'); for (;;); }});
        setImmediate(() => {{ n++; send('after') }}); 0""")
    result = await repl.eval("n", timeout_ms=200)
    assert (result.value, len(cancellations(result)), mail.sent) == (3, 1, ["before", "spins", "after"])
    [spun] = [each for each in await repl.history() if each.result.error]
    assert (spun.kind, spun.result.error.kind, spun.effects[0].detail) == (
        "timers",
        "timeout",
        'ws:mail#send("spins")',
    )
    assert [call.arguments[0] for each in await ws.history() for call in each.result.calls] == mail.sent


async def test_many_failing_timers_cost_only_a_few_tries(repl, js):
    await js("for (let i = 0; i < 50; i++) setImmediate(() => new ArrayBuffer(2 ** 30)); 0")
    result = await repl.eval("1")
    assert (result.value, len(cancellations(result))) == (1, 50)
    assert sum(bool(each.result.error) for each in await repl.history()) == 3


async def test_a_timer_that_keeps_setting_another_lets_the_cell_start(js):
    await js("let n = 0; (function again() { n++; setImmediate(again) })()")
    assert [await js("n"), await js("n")] == [2, 3]


async def test_cancelling_a_cell_spares_the_timer_that_it_was_waiting_for(ws, repl, js):
    held = "while (!require('fs').existsSync('free')); n++"
    await js(f"let n = 0; setImmediate(() => {{ {held} }}); 0")
    waiting = asyncio.create_task(repl.eval("n"))
    await asyncio.sleep(0)  # so that it is sent first
    await repl.cancel()
    assert (await waiting).error.kind == "cancelled"
    await ws.fs.write_file("free", b"")
    assert await js("n") == 1


async def test_ticks_share_the_cells_limit_on_logs(start_daemon):
    async with start_daemon("[limits]\nmax_log_bytes = 64").connect() as client:
        repl = client.workspace().repl()
        await repl.eval(
            "for (const n of [1, 2, 3]) setImmediate(() => console.log(n, require('fs').existsSync('a')))"
        )
        logs = (await repl.eval("console.log(4); console.log(5)")).logs
    assert ([each.text[0] for each in logs.entries], logs.dropped) == (["1", "2", "3", "4"], 1)
