"""Cells that wait, with a client that can ask the person and with one that cannot."""

import asyncio
import io

import pytest
from mcp import types

import computerd
from tests.mcp_tests.helpers import calls_in, until

ERAS = pytest.mark.parametrize("mode", ["legacy", "auto"])
SEND = "var { send, ask } = require('ws:mail');"


@pytest.fixture
async def sent(ws):
    outbox = []

    def send(to):
        outbox.append(to)
        return f"sent to {to}"

    def ask():
        raise computerd.Wait("the shop is closed")

    await ws.provide("ws:mail", {"send": send, "ask": ask}, approve=["send"])
    return outbox


class Person:
    def __init__(self, decide):
        self.asked = []
        self._decide = decide

    async def __call__(self, _context, params):
        self.asked.append(params.message)
        action = self._decide(params.message)
        return types.ElicitResult(action=action, content={} if action == "accept" else None)


@ERAS
async def test_the_person_sees_each_exact_call_and_the_cell_goes_on(connect, sent, mode):
    person = Person(lambda question: "decline" if "eve" in question else "accept")
    code = f"""{SEND} require("fs").appendFileSync("runs", "x"); console.log("before");
        const first = await send("ada\\u200b\\n");
        const rest = await Promise.allSettled([send("eve"), send("bob")]);
        [first.length, rest[0].reason.code, rest[1].value]"""
    async with connect(mode=mode, elicitation_callback=person) as model:
        assert await model.eval(code) == 'before\n=> [13, "ERR_DENIED", "sent to bob"]'
        assert await model("read_file", path="runs") == "x"
    assert sent == ["ada\u200b\n", "bob"]
    assert len(person.asked) == 3 and 'ws:mail#send("ada\\u{200b}\\n")' in person.asked[0]


@ERAS
async def test_a_dismissed_question_leaves_the_cell_waiting_until_it_is_asked_again(connect, sent, mode):
    verdicts = iter(["cancel"] + ["accept"] * 12)
    async with connect(mode=mode, elicitation_callback=Person(lambda _: next(verdicts))) as model:
        text = await model.eval(f"{SEND} for (let n = 0; n < 12; n++) await send(n); 'done'")
        assert "approval of ws:mail#send(0)" in text and not sent
        while calls := calls_in(text):
            text = await model(calls[0][0], **calls[0][1])
    assert text == '=> "done"' and sent == list(range(12))


async def test_the_person_is_warned_of_a_call_that_came_with_an_import(connect, ws, repl, sent):
    await repl.eval(f"{SEND} await send('ada')")
    await ws.export_to(copy := io.BytesIO())
    await ws.delete()
    await ws.import_from(io.BytesIO(copy.getvalue()))
    [call], person = await ws.pending(), Person(lambda _: "decline")
    async with connect(elicitation_callback=person) as model:
        await model("outcome", fails=True)
    assert call.reason and call.reason in person.asked[0]


async def test_what_cannot_be_shown_or_approved_is_not_put_to_the_person(connect, sent):
    person = Person(lambda _: "accept")
    async with connect(elicitation_callback=person) as model:
        assert "waits for" in await model.eval(f"{SEND} await send('x'.repeat(30_000))")
        assert "ask(): the shop is closed" in await model.eval(f"{SEND} await ask()", session="other")
    assert not person.asked and not sent


@ERAS
async def test_without_elicitation_the_model_is_told_how_to_go_on(connect, ws, sent, mode):
    code = f"{SEND} await send('ada').then((text) => new Promise((done) => setTimeout(done, 150, text)))"
    async with connect(mode=mode, structured=True) as model:
        result = await model.client.call_tool("eval", {"code": code})
        (check, arguments), (cancel, _) = calls_in(result.content[0].text)
        [call] = await ws.pending()
        assert not result.is_error and [each["id"] for each in result.structured_content["pending"]] == [
            call.id
        ]
        assert calls_in(await model.eval("1", fails=True))[-2:] == calls_in(result.content[0].text)
        assert "waits for" in await model(check, **arguments) and not sent
        approving = asyncio.create_task(ws.approve(call.id))
        await until(lambda: sent)
        assert (await model(check, **arguments)).endswith('=> "sent to ada"')
        await approving

        await model.eval("await send('eve')")
        await model(cancel, **arguments)
        assert "cancelled" in await model(check, **arguments, fails=True)
        assert await model.eval("1") == "=> 1"
    assert sent == ["ada"]
