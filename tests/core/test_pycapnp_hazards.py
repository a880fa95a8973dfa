"""The three ways in which pycapnp can kill a process."""

import asyncio
import random
import subprocess
import sys

from tests.production.promises import heard

THREADED_HOST = """
import asyncio, gc, sys, threading
import computerd

async def work(name):
    async with computerd.connect(sys.argv[1]) as client, computerd.connect(sys.argv[1]) as second:
        async def slow():
            await asyncio.sleep(1)
        await client.workspace(name).provide("ws:m", {"slow": slow})
        for turn in range(15):
            cycle = [client, client.workspace(name), second.workspace(name).repl(str(turn % 2))]
            cycle.append(cycle)
            assert (await cycle[2].eval(str(turn), on_log=print)).value == turn
            slow_cell = cycle[2].eval("await require('ws:m').slow()")
            for failing in client.workspace("").repl().eval("1"), slow_cell:
                try:
                    async with asyncio.timeout(0.01):
                        await failing
                except (TimeoutError, computerd.ComputerdError) as error:
                    cycle.append(error)
    try:
        await cycle[2].eval("1")
    except computerd.Disconnected as error:
        cycle.append(error)
    done.append(name)

done = []
threads = [threading.Thread(target=lambda n=n: asyncio.run(work(sys.argv[2] + n))) for n in "ab"]
gc.collect(); gc.freeze()
for thread in threads:
    thread.start()
while any(thread.is_alive() for thread in threads):
    gc.collect()
gc.collect()
assert gc.isenabled() and len(done) == 2
"""


async def test_a_client_survives_collection_on_other_threads(daemon, ws):
    done = subprocess.run([sys.executable, "-c", THREADED_HOST, daemon.socket, ws.name], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


async def test_the_daemon_survives_allocation_on_its_database_threads(daemon, ws):
    async def visit(number):
        async with daemon.connect() as client:
            mine = client.workspace(ws.name)
            await mine.provide(f"ws:m{number}", {"f": abs})
            await mine.repl().eval("for (let i = 0; i < 30; i++) require('fs').writeFileSync('f' + i, '')")
            return len(await mine.repl().history())

    assert max(await asyncio.gather(*map(visit, range(20)))) == 20


async def test_raced_cancellations_kill_nothing_and_leave_no_half_cell(ws, repl):
    chance = random.Random(1)
    await repl.eval("let a = 0, b = 0")
    for _ in range(150):
        call = asyncio.ensure_future(
            chance.choice([lambda: repl.eval("a++; await 0; b++"), ws.sessions, repl.history_page])()
        )
        await asyncio.sleep(chance.random() * 0.002)
        call.cancel()
    result = await repl.eval("[a, b]")
    assert result.value == [result.execution_count - 2] * 2


async def test_arguments_are_still_whole_after_their_call_has_ended(daemon, ws, repl):
    text = "é" * 400_000
    blocking, release = asyncio.Event(), asyncio.Event()

    async def block():
        blocking.set()
        await release.wait()

    await ws.provide("ws:gate", {"block": block})
    blocker = asyncio.create_task(repl.eval("await require('ws:gate').block()"))
    await blocking.wait()
    async with daemon.connect() as leaving:
        theirs = leaving.workspace(ws.name)
        queued = [
            asyncio.create_task(theirs.repl().eval(f"'{text}'", request_id="cell")),
            asyncio.create_task(
                theirs.exec("export default x => x.list", {"list": [text] * 6}, request_id="script")
            ),
        ]
        await heard(leaving)
        await theirs.sessions()  # calls on one workspace arrive in order
    await asyncio.gather(*queued, return_exceptions=True)
    await ws.sessions()  # the daemon has seen the disconnect
    release.set()
    await blocker
    await repl.variables()  # takes its turn after both, which have run without being asked for again
    assert [each.kind for each in await ws.history()] == ["cell", "cell", "script"]
    assert (await repl.eval(f"'{text}'", request_id="cell")).value == text
    again = await ws.exec("export default x => x.list", {"list": [text] * 6}, request_id="script")
    assert again.value == [text] * 6
    assert [each.kind for each in await ws.history()] == ["cell", "cell", "script"]
