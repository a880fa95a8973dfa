"""/mcp, through the SDK's client and by hand."""

import asyncio
import contextlib
import io
import json
import sys
from http import client as http_client
from urllib.parse import quote

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from computerd.mcp_server.http.endpoint import MAX_IDLE_SESSIONS
from computerd.mcp_server.http.intake import MAX_BODY_BYTES, MAX_VALUES
from tests.daemons import COMMAND
from tests.http_tests.serving import HELLO, by_hand, open_session, rpc_request
from tests.mcp_tests.helpers import Model

both_eras = pytest.mark.parametrize("mode", ["legacy", "auto"])


@contextlib.asynccontextmanager
async def model_of(served, token, mode="auto", query="", **options):
    async with (
        httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}"}, verify=False, trust_env=False, timeout=30
        ) as http,
        mcp.Client(
            streamable_http_client(f"{served.url}/mcp{query}", http_client=http), mode=mode, **options
        ) as client,
    ):
        yield Model(client)


@both_eras
async def test_the_sdk_works_in_the_tokens_workspace(served, ws, token, mode):
    async with model_of(served, token, mode) as model:
        assert (model.client.protocol_version >= "2026") == (mode == "auto")
        result = await model.client.call_tool("eval", {"code": "const n = 6; ({ answer: n * 7 })"})
        assert result.structured_content["value"] == {"answer": 42}
        await model("write_file", path="big", content="é" * 1_000_000)
    assert (await ws.repl().eval("n")).value == 6
    assert (await ws.fs.stat("big")).size == 2_000_000


@both_eras
async def test_cancelling_a_call_ends_its_cell(served, ws, token, mode):
    started = asyncio.Event()

    async def hang():
        started.set()
        await asyncio.Future()

    await ws.provide("ws:slow", {"hang": hang})
    async with model_of(served, token, mode) as model:
        call = asyncio.create_task(model.eval('await (await import("ws:slow")).hang()'))
        await started.wait()
        call.cancel()
        assert "2" in await model.eval("1 + 1")
    assert (await ws.history())[0].result.error.kind == "cancelled"


@both_eras
@pytest.mark.parametrize("may_approve", [True, False])
async def test_a_person_is_asked_only_if_the_token_may_approve(served, ws, mode, may_approve):
    sent, asked = [], []

    async def accept(_, question):
        asked.append(question.message)
        return mcp.types.ElicitResult(action="accept", content={})

    await ws.provide("ws:mail", {"send": sent.append}, approve=["send"])
    token = await ws.create_token(may_approve=may_approve)
    async with model_of(served, token, mode, elicitation_callback=accept) as model:
        await model.client.call_tool("eval", {"code": 'await (await import("ws:mail")).send("hello")'})
    assert (sent, ["hello" in each for each in asked]) == ((["hello"], [True]) if may_approve else ([], []))
    assert len(await ws.pending()) == (not may_approve)


@both_eras
async def test_a_replay_reports_its_progress(served, ws, mode):
    reports = []

    async def note(done, total, _):
        reports.append((done, total))

    for _ in range(3):
        await ws.repl().eval("var n = 1")
    await ws.export_to(copy := io.BytesIO())
    await ws.delete()
    await ws.import_from(io.BytesIO(copy.getvalue()))
    async with model_of(served, await ws.create_token(), mode) as model:
        await model.client.call_tool("eval", {"code": "1"}, progress_callback=note)
    assert reports and {total for _, total in reports} == {3}


async def test_in_a_session_a_lost_connection_cancels_nothing(served, ws, token):
    started, release = asyncio.Event(), asyncio.Event()

    async def pause():
        started.set()
        await release.wait()

    await ws.provide("ws:pause", {"pause": pause})
    code = 'await (await import("ws:pause")).pause(); const n = 42'
    async with by_hand(served, token) as http:
        session, call = (
            await open_session(http),
            rpc_request("tools/call", name="eval", arguments={"code": code}),
        )
        posting = asyncio.create_task(http.post("/mcp", headers=session, json=call))
        await started.wait()
        posting.cancel()
        await asyncio.wait([posting])
        assert (await http.post("/mcp", headers=session, json=call)).status_code == 400  # its id is taken
    release.set()
    assert (await ws.repl().eval("n")).value == 42


async def test_malformed_requests_get_the_protocols_errors(served, token):
    modern = {"Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": "absent"}
    envelope = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    async with by_hand(served, token) as http:
        session, ping = await open_session(http), rpc_request("ping")
        for headers, body, expected in [
            (session, b"{", (400, -32700)),
            (session, b'{"jsonrpc": "2.0", "id": 1, "method": "\xff"}', (400, -32700)),
            (session, b'{"jsonrpc": "2.0", "params": {"a": ' + b"[" * 50_000, (400, -32700)),
            (session, [ping], (400, -32600)),
            (session, {**ping, "id": None}, (400, -32600)),
            (session, rpc_request("absent"), (200, -32601)),
            (session, rpc_request("tools/call", name=1), (200, -32602)),
            ({**session, "Content-Type": "text/plain"}, ping, (415, -32600)),
            ({**session, "Accept": "text/html"}, ping, (406, -32600)),
            ({}, ping, (400, -32600)),
            ({}, rpc_request("initialize"), (200, -32602)),
            (modern, rpc_request("absent"), (400, -32602)),
            (modern, rpc_request("absent", _meta=envelope), (404, -32601)),
            (modern, rpc_request("tools/list", _meta=envelope), (400, mcp.types.HEADER_MISMATCH)),
        ]:
            content = body if isinstance(body, bytes) else json.dumps(body)
            headers = {"Content-Type": "application/json", **headers}
            answer = await http.post("/mcp", headers=headers, content=content)
            assert (answer.status_code, answer.json()["error"]["code"]) == expected, content[:80]
        assert (await http.get("/mcp", headers=modern)).status_code == 405
        assert [(await http.delete("/mcp", headers=session)).status_code for _ in range(2)] == [200, 404]


async def test_only_an_administrators_token_chooses_the_workspace(served, client, ws, token):
    await ws.repl().eval("const n = 6")
    query = f"?workspace={quote(ws.name)}"
    async with model_of(served, await client.create_token(), query=query) as model:
        assert "42" in await model.eval("n * 7")
    async with by_hand(served, token) as http:
        asked = {query: 200, "?workspace=other": 403, "?workspace=": 400, f"?token={token}": 400}
        assert {each: (await http.post(f"/mcp{each}", json=HELLO)).status_code for each in asked} == asked


async def test_a_session_is_unknown_to_every_other_token(served, client, ws, token):
    async with by_hand(served, token) as http:
        session = await open_session(http)
        for other in await ws.create_token(), await client.create_token():
            headers = {**session, "Authorization": f"Bearer {other}"}
            for method in "POST", "GET", "DELETE":
                path = f"/mcp?workspace={quote(ws.name)}"
                answer = await http.request(method, path, headers=headers, json=rpc_request("ping"))
                assert answer.status_code == 404
        assert (await http.post("/mcp", headers=session, json=rpc_request("ping"))).status_code == 200


async def test_revoking_ends_a_stream(served, ws, token):
    async with by_hand(served, token) as http:
        session = await open_session(http)
        async with http.stream("GET", "/mcp", headers=session) as stream:
            assert stream.status_code == 200
            await ws.revoke_token(token)
            with contextlib.suppress(httpx2.TransportError):
                await stream.aread()
        answer = await http.post("/mcp", headers=session, json=rpc_request("ping"))
        assert (answer.status_code, "invalid_token" in answer.headers["WWW-Authenticate"]) == (401, True)


async def test_abandoned_sessions_make_way_but_one_in_use_does_not(served, token):
    async with by_hand(served, token) as http:
        listening, abandoned = await open_session(http), await open_session(http)
        async with http.stream("GET", "/mcp", headers=listening):
            plain = http_client.HTTPConnection("127.0.0.1", served.port)  # which is quicker
            headers = {**http.headers, "content-type": "application/json"}
            for _ in range(MAX_IDLE_SESSIONS):
                plain.request("POST", "/mcp", json.dumps(HELLO).encode(), headers)
                (response := plain.getresponse()).read()
            plain.close()
            newest = {"Mcp-Session-Id": response.headers["Mcp-Session-Id"]}
            answers = [
                await http.post("/mcp", headers=each, json=rpc_request("ping"))
                for each in (listening, abandoned, newest)
            ]
    assert [answer.status_code for answer in answers] == [200, 404, 200]


async def test_a_body_past_the_limit_is_refused_unread(served, token):
    async with served.tcp() as (reader, writer):
        head = f"Host: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {MAX_BODY_BYTES + 1}"
        writer.write(f"POST /mcp HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert b" 413 " in await reader.readline()


async def test_a_body_of_too_many_values_is_refused_but_text_is_not_counted(served, token):
    async with by_hand(served, token) as http:
        session = await open_session(http)
        for extra, status in ([{}] * MAX_VALUES, 413), (["\\", '\\"{},' * MAX_VALUES], 200):
            request = rpc_request("ping") | {"params": {"extra": extra}}
            assert (await http.post("/mcp", headers=session, json=request)).status_code == status


async def test_the_mcp_command_reaches_a_url(served, ws, token):
    await ws.repl().eval("const n = 6")
    command = mcp.StdioServerParameters(
        command=COMMAND, args=["mcp", "--url", served.url], env={"COMPUTERD_TOKEN": token}
    )
    async with mcp.Client(mcp.stdio_client(command, sys.__stderr__)) as client:
        assert "42" in await Model(client).eval("n * 7")
        await ws.revoke_token(token)
        assert "revoked" in await Model(client).eval("n * 7", fails=True)
