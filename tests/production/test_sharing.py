"""Large work that leaves the loop for a neighbour's sake gives the same answers, in the same order."""

import asyncio
import contextlib
import random

from computerd.client.files import NewEntry
from tests.production.promises import assert_no_fault

ROWS = "Array.from({ length: 20_000 }, (_, id) => ({ id, name: `é${id}`, gone: undefined, odd: [NaN] }))"
LENDER = """
import asyncio

numbers = []

async def lend():
    numbers[:] = [0] * 100_000
    asyncio.get_running_loop().call_soon(numbers.__setitem__, -1, 1)
    return numbers

functions = {"lend": lend}
"""


@contextlib.asynccontextmanager
async def neighbour(daemon):
    """Another workspace that keeps evaluating. Gives a list that grows with each of its answers."""
    answers = []
    async with daemon.connect() as client:

        async def keep_busy():
            while True:
                answers.append((await client.workspace("neighbour").repl().eval("1")).value)
                await asyncio.sleep(0.001)

        task = asyncio.create_task(keep_busy())
        while not answers:
            await asyncio.sleep(0.01)
        yield answers
        assert task.cancel()


async def test_a_neighbour_is_answered_while_a_large_value_is_converted(daemon, ws):
    async def take(rows):
        return len(answers) - before[-1], rows[-1]

    await ws.provide("ws:t", {"take": take})
    await ws.repl().eval(f'import {{ take }} from "ws:t"; const rows = {ROWS}')
    async with neighbour(daemon) as answers:
        # The isolate logs once it has packed the rows, so what follows is the daemon's work.
        cell, before = "const taken = take(rows); console.log(); await taken", []
        for _ in range(5):  # the neighbour asks nothing if this process happens to be paused
            result = await ws.repl().eval(cell, on_log=lambda _: before.append(len(answers)))
            meanwhile, last = result.value
            if meanwhile > 3:
                break
    assert last == {"id": 19_999, "name": "é19999", "odd": [None]}
    assert meanwhile > 3


async def test_a_small_call_does_not_overtake_a_large_one(daemon, ws):
    seen = []

    async def note(value):
        seen.append(len(value))

    await ws.provide("ws:t", {"note": note})
    entries = [NewEntry(f"{number}", data=b"first") for number in range(3000)]
    async with neighbour(daemon):
        await ws.repl().eval(f'import {{ note }} from "ws:t"; const rows = {ROWS}; void 0')
        await ws.repl().eval("await Promise.all([note(rows), note([1]), note(rows), note([])])")
        _, read, _, result = await asyncio.gather(
            ws.fs.write_many(entries),
            ws.fs.read_file("2999"),
            ws.fs.write_file("2999", b"second"),
            ws.repl().eval("require('fs').readFileSync('2999', 'utf8')"),
        )
    assert seen == [20_000, 1, 20_000, 0]
    assert (read, result.value) == (b"first", "second")


async def test_a_flood_keeps_its_order(daemon, ws):
    async with neighbour(daemon):
        pairs = ((ws.fs.write_file("f", b"%d" % number), ws.fs.read_file("f")) for number in range(1000))
        answers = await asyncio.gather(*(request for pair in pairs for request in pair))
    assert answers[1::2] == [b"%d" % number for number in range(1000)]


async def test_a_cell_can_time_out_while_its_arguments_are_read(daemon, ws):
    seen = []
    await ws.provide("ws:t", {"note": seen.append})
    await ws.repl().eval('import { note } from "ws:t"; const many = Array(1e6).fill([]); void 0')
    async with neighbour(daemon):
        result = await ws.repl().eval("await note(many)", timeout_ms=300)
    assert (result.error.kind, seen) == ("timeout", [])
    assert (await ws.repl().eval("await note(1); many.length")).value == 1_000_000
    assert seen == [1]


async def test_an_answer_from_the_daemons_own_function_is_taken_as_it_was_returned(start_daemon, tmp_path):
    (tmp_path / "lender.py").write_text(LENDER)
    config = '[modules]\n"ws:t" = { python = "lender:functions" }'
    async with start_daemon(config, env={"PYTHONPATH": str(tmp_path)}).connect() as client:
        result = await client.workspace().repl().eval('import { lend } from "ws:t"; (await lend()).at(-1)')
    assert result.value == 0


async def test_clients_that_leave_in_the_middle_of_sliced_work_harm_nobody(start_daemon):
    daemon, chance = start_daemon(), random.Random(1)
    entries = [NewEntry(f"{number}") for number in range(3000)]

    async def echo(value):
        return value

    requests = [
        lambda ws: ws.repl().eval("(await echo(rows)).length"),
        lambda ws: ws.repl().eval("for (let i = 0; i < 9000; i++) console.log(i)", on_log=id),
        lambda ws: ws.repl()._link.call(ws.repl()._route, "eval", source="rows"),  # as nodes
        lambda ws: ws.repl().history(),
        lambda ws: ws.fs.write_many(entries),
        lambda ws: ws.fs.list(),
        lambda ws: ws.exec("export default (rows) => rows.length", input=[[0]] * 30_000),
    ]
    async with neighbour(daemon):
        for number in range(42):
            async with daemon.connect() as client:
                ws = client.workspace(str(number % len(requests)))
                await ws.provide("ws:t", {"echo": echo})
                if number < len(requests):
                    rows = ROWS.replace("20_000", "5000")
                    await ws.repl().eval(f'import {{ echo }} from "ws:t"; const rows = {rows}; rows')
                    await ws.fs.write_many(entries)
                request = asyncio.ensure_future(requests[number % len(requests)](ws))
                await asyncio.wait([request], timeout=chance.uniform(0, 0.08))
            await asyncio.gather(request, return_exceptions=True)
    async with daemon.connect() as client:
        for number in range(len(requests)):
            assert (await client.workspace(str(number)).repl().eval("rows.length")).value == 5000
    assert_no_fault(daemon)


async def test_a_stop_still_gives_answers_that_are_being_put_together(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        repl, cell = client.workspace("w").repl(), "for (let i = 0; i < 30_000; i++) console.log(i)"
        async with neighbour(daemon):
            first, *rest = (asyncio.create_task(repl.eval(cell)) for _ in range(3))
            await first
        daemon.process.terminate()
        assert [len(each.logs.entries) for each in await asyncio.gather(*rest)] == [30_000] * 2
