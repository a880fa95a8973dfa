"""/mcp, through the SDK's client and by hand."""

import asyncio
import contextlib
import sys
from urllib.parse import quote

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from computerd.mcp_server.http import MAX_BODY_BYTES, MAX_IDLE_SESSIONS
from tests.daemons import COMMAND
from tests.http_tests.serving import HELLO, by_hand, open_session, rpc_request
from tests.mcp_tests.helpers import Model

both_eras = pytest.mark.parametrize("mode", ["legacy", "auto"])


@contextlib.asynccontextmanager
async def model_of(served, token, mode="auto", query="", **options):
    async with (
        httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}"}, verify=False, trust_env=False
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
            for _ in range(MAX_IDLE_SESSIONS):
                newest = {"Mcp-Session-Id": (await http.post("/mcp", json=HELLO)).headers["Mcp-Session-Id"]}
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


async def test_the_mcp_command_reaches_a_url(served, ws, token):
    await ws.repl().eval("const n = 6")
    command = mcp.StdioServerParameters(
        command=COMMAND, args=["mcp", "--url", served.url], env={"COMPUTERD_TOKEN": token}
    )
    async with mcp.Client(mcp.stdio_client(command, sys.__stderr__)) as client:
        assert "42" in await Model(client).eval("n * 7")
        await ws.revoke_token(token)
        assert "revoked" in await Model(client).eval("n * 7", fails=True)
