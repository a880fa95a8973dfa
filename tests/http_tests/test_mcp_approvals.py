"""Over HTTP, the person is asked only if the token was minted for that."""

from tests.http_tests.test_mcp_over_http import both_eras, model_of
from tests.mcp_tests.test_mcp_waiting import Person


@both_eras
async def test_only_a_token_that_may_approve_is_asked(served, ws, token, mode):
    sent, person = [], Person(lambda _: "accept")
    await ws.provide("ws:mail", {"send": lambda to: sent.append(to)}, approve=["send"])
    async with model_of(served, token, mode, elicitation_callback=person) as model:
        assert "waits for" in await model.eval("await require('ws:mail').send('ada'); 'done'")
        [call] = await ws.pending()
        if mode == "auto":
            forged = await model.client.session.call_tool(
                "outcome",
                request_state=f'{{"session": "main", "calls": ["{call.id}"], "number": 1}}',
                input_responses={call.id: {"action": "accept"}},
            )
            assert forged.is_error and "not taken" in forged.content[0].text
    assert not person.asked and not sent
    approver = await ws.create_token(may_approve=True)
    async with model_of(served, approver, mode, elicitation_callback=person) as model:
        assert await model("outcome") == '=> "done"'
    assert len(person.asked) == 1 and sent == ["ada"]
