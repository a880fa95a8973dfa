"""An earlier cell's timer is rolled back with a failed cell, unless it would then act twice."""

import asyncio

import pytest

SETUP = """import { send } from 'ws:mail';
const sleep = (ms, value) => new Promise((resolve) => setTimeout(resolve, ms, value));"""
ACTING = {
    "in its callback": "setTimeout(() => send('once'), 150)",
    "after an await": "setTimeout(async () => { await null; await send('once') }, 150)",
    "after a read": "setTimeout(async () => { await require('fs').promises.stat('.'); send('once') }, 150)",
    "in what it wakes": "sleep(150).then(() => send('once'))",
    "after another sleep": "sleep(150).then(() => sleep(5)).then(() => send('once'))",
}


async def session(client, sent):
    await client.workspace("w").provide("ws:mail", {"send": sent.append})
    return client.workspace("w").repl()


@pytest.mark.parametrize(
    ("acting", "pause", "restart"),
    [
        *((acting, 0, False) for acting in ACTING),
        *(
            (acting, pause, True)
            for acting in ("in its callback", "after another sleep")
            for pause in (0, 0.2)
        ),
    ],
)
async def test_a_timer_that_acted_does_not_act_again(start_daemon, acting, pause, restart):
    """With a pause, the timer fires as the failing cell begins; without, while it waits."""
    daemon, sent = start_daemon(), []
    async with daemon.connect() as client:
        repl = await session(client, sent)
        await repl.eval(f"{SETUP} {ACTING[acting]}; const nap = sleep(150, 'awake')")
        await asyncio.sleep(pause)
        assert (await repl.eval("await nap; await sleep(60); await send('own'); null.x")).error
    async with (daemon.restart() if restart else daemon).connect() as client:
        repl = await session(client, sent)
        result = await repl.eval("await sleep(30); await nap")
        assert result.value == "awake"
        assert [entry.text[:22] for entry in result.logs.entries] == ["Timer #1 was cancelled"]
        assert [verdict.error for verdict in await client.workspace("w").verify()] == [None]
    assert sorted(sent) == ["once", "own"]


async def test_timers_that_did_not_act_go_on_however_many_did(ws, repl):
    sent = []
    await ws.provide("ws:mail", {"send": sent.append})
    await repl.eval(f"""{SETUP}
        for (let i = 0; i < 10; i++) sleep(150).then(() => send(i));
        let ticks = 0; (async () => {{ for (;;) await sleep(10), ticks++ }})();
        const nap = sleep(150, 'awake')""")
    assert (await repl.eval("await nap; await send('own'); await sleep(30); null.x")).error
    result = await repl.eval("const before = ticks; await sleep(50); [await nap, ticks > before]")
    assert (result.value, len(result.logs.entries)) == (["awake", True], 10)
    assert sorted(sent, key=str) == [*range(10), "own"]
