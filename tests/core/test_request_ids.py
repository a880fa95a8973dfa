"""A request id runs once, and never answers for something else."""

import asyncio

import pytest

from computerd.errors import ComputerdError

PAY = 'await require("ws:bank").pay(5)'


@pytest.fixture
async def paid(ws):
    payments = []
    await ws.provide("ws:bank", {"pay": lambda amount: payments.append(amount) or len(payments)})
    return payments


async def refusal(request):
    with pytest.raises(ComputerdError) as raised:
        await request
    assert raised.value.code == "invalid"
    return raised.value.message


async def test_it_outlives_a_rewind_and_its_backup(ws, repl, paid):
    first = await repl.eval(PAY, request_id="r1")
    await repl.eval("2")
    await ws.repl(await repl.rewind(1)).delete()
    assert await repl.eval(PAY, request_id="r1") == first
    assert ([each.preview for each in first.calls], paid) == (["ws:bank#pay(5) -> 1"], [5])


async def test_it_is_refused_while_its_cell_is_cut(ws, repl, paid):
    first = await repl.eval(PAY, request_id="r1")
    await repl.reset()
    assert "cut that cell" in await refusal(repl.eval(PAY, request_id="r1"))
    await repl.eval("'another cell 1'")
    assert "cut that cell" in await refusal(repl.eval(PAY, request_id="r1"))
    await repl.restore()
    assert (await repl.eval(PAY, request_id="r1"), paid) == (first, [5])


@pytest.mark.parametrize("first", ["1", "null.x", PAY, "("])
async def test_it_is_refused_with_other_source(repl, paid, first):
    result = await repl.eval(first, request_id="r")
    assert "other source" in await refusal(repl.eval(f"{first} ", request_id="r"))
    assert await repl.eval(first, request_id="r") == result
    assert len(await repl.history()) == 1


async def test_a_scripts_is_refused_with_other_input(ws):
    script = "export default (n) => n * 2"
    assert (await ws.exec(script, 1, request_id="r")).value == 2
    for other in 2, None:
        assert "other input" in await refusal(ws.exec(script, other, request_id="r"))
    assert (await ws.exec(script, 1, request_id="r")).value == 2


async def test_repeats_in_one_burst_run_once(repl, paid):
    results = await asyncio.gather(*(repl.eval(PAY, request_id=str(n % 7)) for n in range(100)))
    assert [each.value for each in results] == [n % 7 + 1 for n in range(100)]


async def test_deleting_the_session_frees_it_even_in_one_burst(repl, paid):
    await repl.eval(PAY, request_id="r")
    _, again = await asyncio.gather(repl.delete(), repl.eval(PAY, request_id="r"))
    assert again.value == 2
