"""Parking a cell, and each way to answer it."""

import asyncio

import pytest

import computerd
from tests.waiting.conftest import IMPORT, Mail, refusal, value, verified


async def test_an_approved_call_fires_once_and_the_cell_goes_on_from_its_await(ws, repl, js, mail, park):
    code = """
        const before = [Math.random(), Date.now(), crypto.randomUUID(), performance.now()];
        console.log("one"); display("shown");
        await note(before);
        const answer = await send("bob", { token: "s3cret" });
        console.log("two");
        ({ before, answer, after: [Math.random(), Date.now(), performance.now()] })"""
    [call] = await park(code, request_id="r")
    assert (call.session, call.target, call.needs_approval) == ("main", "ws:mail#send", True)
    assert call.args == ["bob", {"token": "s3cret"}]
    [(_, before)] = mail.calls
    waiting = await repl.eval(code, request_id="r")
    assert (waiting.error.kind, waiting.execution_count) == ("waiting", 1)
    assert "ws:mail#send" in waiting.error.message and "s3cret" not in waiting.error.message
    assert [each.target for each in waiting.calls] == ["ws:mail#note"]
    assert [each.text for each in waiting.logs.entries] == ["one"]

    streamed = []
    result = await ws.approve(call.id, on_log=streamed.append)
    assert (value(result)["before"], result.value["answer"]) == (before, "sent bob")
    assert mail.calls[1:] == [("send", "bob", {"token": "s3cret"})]
    assert [each.text for each in streamed] == [each.text for each in result.logs.entries] == ["one", "two"]
    assert (len(result.results), result.execution_count) == (1, 2)
    assert [each.target for each in result.calls] == ["ws:mail#note", "ws:mail#send"]
    assert await repl.eval(code, request_id="r") == result
    assert await js("before") == before
    again = await refusal(ws.approve(call.id))
    assert again.code == "notFound" and "approved at" in again.message
    assert await ws.pending() == [] and len(mail.calls) == 2 and await verified(ws)


async def test_a_denial_throws_and_a_response_returns(ws, mail, park):
    [call] = await park("await send(1).catch((error) => [error.code, error.message])")
    assert value(await ws.deny(call.id, "too rude")) == ["ERR_DENIED", "ws:mail#send was denied: too rude"]
    [call] = await park("await send(2)")
    assert value(await ws.respond(call.id, {"a": [b"x" * 5000, None]})) == {"a": [b"x" * 5000, None]}
    [call] = await park("const lost = 1; await send(3)")
    error = (await ws.deny(call.id)).error
    assert (error.kind, error.code, error.line) == ("exception", "ERR_DENIED", 1)
    assert value(await ws.repl().eval("typeof lost")) == "undefined"
    assert mail.calls == [] and await verified(ws)


async def test_a_function_that_raises_wait_is_answered_by_its_call_id(ws, mail, park):
    [call] = await park('await ask("size")')
    assert mail.calls == [("ask", "size", call.id)]
    assert (call.reason, call.needs_approval) == ("about size", False)
    assert (await refusal(ws.approve(call.id))).code == "invalid"
    result = await ws.respond(call.id, 42)
    assert value(result) == 42 and result.calls[0].preview == 'ws:mail#ask("size") -> 42'
    assert len(mail.calls) == 1


async def test_an_approved_function_may_wait_in_its_turn(ws, mail, park):
    [call] = await park("await both(1)")
    assert (await ws.approve(call.id)).error.kind == "waiting"
    assert (await refusal(ws.approve(call.id))).code == "invalid"
    assert value(await ws.respond(call.id, "done")) == "done"
    assert mail.calls == [("both", 1)] and await verified(ws)


async def test_several_calls_are_answered_in_any_order_and_all_at_once(ws, mail, park):
    calls = await park("await Promise.all([...Array(70).keys()].map((n) => send(n).catch(() => null)))")
    assert [each.args for each in calls] == [[n] for n in range(70)]
    assert (await ws.deny(calls[5].id)).error.kind == "waiting"
    rest = [each for each in reversed(calls) if each is not calls[5]]
    asked = [ws.approve(each.id) for each in [rest[0], *rest]]
    first, repeated, *results = await asyncio.gather(*asked, return_exceptions=True)
    assert repeated.code == "notFound"
    assert {each.error.kind for each in (first, *results[:-1])} == {"waiting"}
    assert value(results[-1]) == [None if n == 5 else f"sent {n}" for n in range(70)]
    assert mail.calls == [("send", *each.args) for each in rest] and await verified(ws)


async def test_a_cell_that_parks_again_keeps_what_it_has_learned(ws, mail, park):
    await ws.fs.write_file("big", bytes(range(256)) * 1000)
    code = """import fs from "node:fs";
        const seen = [], file = fs.openSync("big"), part = Buffer.alloc(131072);
        fs.readSync(file, part); fs.unlinkSync("big");
        for (let n = 0; n < 3; n++)
          seen.push([Math.random(), (await note("x".repeat(3000) + n)).length, await send(n)]);
        [seen.length, part[255], fs.readSync(file, part)]"""
    await park(code)
    for _ in range(3):
        [call] = await ws.pending()
        result = await ws.approve(call.id)
    assert value(result) == [3, 255, 256000 - 131072]
    assert [each[0] for each in mail.calls] == ["note", "send"] * 3 and await verified(ws)


async def test_a_call_that_nobody_awaits_holds_its_cell(ws, mail, park):
    [call] = await park("send(1); 'over'")
    assert value(await ws.approve(call.id)) == "over" and mail.calls == [("send", 1)]
    result = await ws.repl().eval("send(2); await note(0); throw new Error('no')")
    assert result.error.message == "no" and await ws.pending() == []


async def test_no_time_is_spent_and_the_answer_comes_before_overdue_timers(ws, mail, park):
    code = """const beat = setInterval(() => {}, 1);
        const winner = await Promise.race([send(1), new Promise((done) => setTimeout(done, 200, "late"))]);
        await new Promise((done) => setTimeout(done, 2)); clearInterval(beat); winner"""
    [call] = await park(code, timeout_ms=300)
    await asyncio.sleep(0.35)
    assert value(await ws.approve(call.id)) == "sent 1" and await verified(ws)
    [call] = await park("await send(2); while (true);", timeout_ms=200)
    assert (await ws.approve(call.id)).error.kind == "timeout"


async def test_an_approval_is_not_spent_while_its_provider_is_away(daemon, ws):
    mail = Mail()
    async with daemon.connect() as other:
        await mail.provide(other.workspace(ws.name))
        await ws.repl().eval(f"{IMPORT} await send(1)")
    while (await ws.describe()).host_modules:
        await asyncio.sleep(0.005)
    [call] = await ws.pending()
    assert (await refusal(ws.approve(call.id))).code == "busy"
    assert await ws.pending() == [call]
    await mail.provide(ws)
    assert value(await ws.approve(call.id)) == "sent 1"


async def test_an_approved_cell_goes_on_when_its_approver_disconnects(daemon, ws, repl, js):
    called, gone = asyncio.Event(), asyncio.Event()

    async def slow():
        called.set()
        await gone.wait()
        return "done"

    await ws.provide("ws:slow", {"slow": slow}, approve=["slow"])
    code = 'import { slow } from "ws:slow"; await slow()'
    await repl.eval(code, request_id="r")
    [call] = await ws.pending()
    async with daemon.connect() as other:
        approving = asyncio.create_task(other.workspace(ws.name).approve(call.id))
        await called.wait()
    with pytest.raises(computerd.Disconnected):
        await approving
    await ws.sessions()
    gone.set()
    assert await js(code, request_id="r") == "done"


async def test_only_a_cell_can_wait(ws, js, mail):
    script = await ws.exec(f"{IMPORT} export default () => send(1)")
    assert script.error.code == "ERR_CANNOT_WAIT"
    await js("let why; setTimeout(() => send(2).catch((error) => (why = error.code)), 1); 0")
    await asyncio.sleep(0.01)
    assert await js("why") == "ERR_CANNOT_WAIT"
    assert mail.calls == [] and await ws.pending() == []


async def test_a_stream_ends_when_its_cell_waits(ws, park):
    [call] = await park("for await (const n of count()) await send(n)")
    error = (await ws.approve(call.id)).error
    assert error.code == "ERR_STREAM_CLOSED" and "waits" in error.message


async def test_calls_beyond_the_bound_fail_without_firing(ws, repl, mail, park):
    calls = await park("for (let n = 0; n < 1002; n++) send(n).catch((error) => console.log(error.code))")
    assert len(calls) == 1000 and mail.calls == []
    await repl.cancel()
    assert [each.text for each in (await repl.history())[-1].result.logs.entries] == ["ERR_CANNOT_WAIT"] * 2


async def test_code_cannot_answer_and_neither_can_a_reader(client, ws, mail, park):
    [call] = await park("await send(1)")
    other = client.workspace(f"{ws.name}-other")

    async def approve():
        await ws.approve(call.id)

    await other.provide("ws:admin", {"approve": approve})
    result = await other.exec('import { approve } from "ws:admin"; export default () => approve()')
    assert result.error.code == "denied"
    assert (await refusal(other.approve(call.id))).code == "notFound"
    assert (await refusal(ws.read_only().approve(call.id))).code == "readOnly"
    assert await ws.read_only().pending() == [call] and mail.calls == []


async def test_a_function_may_hand_its_answer_to_a_task(ws, js):
    tasks = []

    async def later():
        tasks.append(asyncio.create_task(ws.respond(computerd.current_call().id, "here")))
        raise computerd.Wait

    await ws.provide("ws:slow", {"later": later})
    code = 'import { later } from "ws:slow"; await later()'
    assert (await ws.repl().eval(code)).error.kind == "waiting"
    assert value(await tasks[0]) == "here"


async def test_a_module_has_its_own_timeout_and_knows_its_workspace(ws, js):
    async def slow():
        await asyncio.sleep(0.15)
        return computerd.current_call().workspace

    await ws.provide("ws:patient", {"slow": slow})
    await ws.provide("ws:hasty", {"slow": slow}, call_timeout_ms=20)
    code = """import * as patient from "ws:patient"; import * as hasty from "ws:hasty";
        await Promise.all([patient.slow(), hasty.slow().catch((error) => error.message)])"""
    assert await js(code) == [ws.name, "ws:hasty#slow timed out after call_timeout_ms (20)"]


async def test_a_misspelt_name_under_approve_is_refused(ws):
    with pytest.raises(ValueError, match="sned"):
        await ws.provide("ws:mail", {"send": print}, approve=["sned"])
