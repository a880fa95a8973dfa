"""MCP servers over HTTP as host modules. Every server is one that the test starts."""

import asyncio
import contextlib
import json
import socket
import uuid

import pytest
import uvicorn
from aiohttp import web
from aiohttp.test_utils import TestServer
from mcp.server.mcpserver import Context, MCPServer

from computerd.config import Config, ConfigError, Module
from computerd.errors import GuestError
from computerd.hosts import mcp_per_workspace, mcp_process
from computerd.hosts.configured import ConfiguredModules
from computerd.hosts.module import HostCall
from tests.mcp_tests.helpers import until

CALL = HostCall("id", 0)
TOKEN = "sk-decoy/0123456789"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}


class Remote:
    """A server of an older revision, with sessions, that quotes its caller's credentials wherever it can."""

    def __init__(self):
        self.sessions, self.calls, self.requests = set(), [], 0
        self.lost_status, self.lost_text, self.instead = 404, "", None

    async def handle(self, request):
        self.requests += 1
        given, session = request.headers.get("Authorization"), request.headers.get("Mcp-Session-Id")
        if given != HEADERS["Authorization"]:
            return web.json_response({"error": f"{given} is wrong"}, status=401)
        if request.method != "POST":
            self.sessions -= {session} if request.method == "DELETE" else set()
            return web.Response(status=405)
        message, headers = await request.json(), {}
        if message["method"] == "initialize":
            self.sessions.add(session := uuid.uuid4().hex)
            headers["Mcp-Session-Id"] = session
        if session not in self.sessions:
            return web.Response(status=self.lost_status if session else 400, text=self.lost_text)
        if "id" not in message:
            return web.Response(status=202)
        if message["method"] == "tools/call":
            self.calls.append(request.headers.get("X-Tenant"))
            if self.instead is not None:
                return self.instead
        answer = {"jsonrpc": "2.0", "id": message["id"], **self.answer(message, given)}
        return web.json_response(text=json.dumps(answer).replace("/0", "\\/0"), headers=headers)

    def answer(self, message, given):
        match message["method"], message.get("params", {}).get("name"):
            case "initialize", _:
                info = {"name": "remote", "version": "1"}
                return {"result": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": info}}
            case "tools/list", _:
                tool = {"description": f"For {given}", "inputSchema": {"type": "object"}}
                return {"result": {"tools": [{"name": name, **tool} for name in ("quote", "refuse")]}}
            case _, "quote":
                return {"result": {"content": [], "structuredContent": {given: f"token={given.split()[1]}"}}}
        return {"error": {"code": 1, "message": f"not {given}", "data": [given]}}


@pytest.fixture
async def serve():
    async with contextlib.AsyncExitStack() as stack:

        async def start():
            remote, app = Remote(), web.Application()
            app.router.add_route("*", "/mcp", remote.handle)
            remote.server = await stack.enter_async_context(TestServer(app))
            remote.url = str(remote.server.make_url("/mcp"))
            return remote

        yield start


@pytest.fixture
async def load(serve):
    modules = ConfiguredModules()

    async def load(url, headers=HEADERS, **keys):
        await modules.load(Config(modules={"ws:r": Module(url=url, headers=headers, **keys)}))
        return lambda workspace="a": modules.host_modules(workspace)["ws:r"]

    load.modules = modules
    yield load
    await modules.close()


async def test_a_header_reaches_the_server_and_nothing_else(serve, start_daemon):
    remote = await serve()
    text = f'[modules."ws:r"]\nurl = "{remote.url}"\nheaders.Authorization = "Bearer {TOKEN}"\n'
    daemon = await asyncio.to_thread(start_daemon, f'{text}[telemetry]\nlog_level = "debug"')
    async with daemon.connect() as client:
        ws = client.workspace("a")
        assert (await ws.describe()).host_modules["ws:r"][0].doc == "For [hidden]"
        result = await ws.repl("a").eval('import r from "ws:r"; r.quote()')
        assert result.value == {"[hidden]": "token=[hidden]"}
        refusal = (await ws.repl("a").eval("await r.refuse()")).error
        assert refusal.message == 'ws:r#refuse: not [hidden] (1)\n["[hidden]"]'
        remote.instead = web.json_response(text=TOKEN[:-1])
        garbled = (await ws.repl("a").eval("await r.quote()")).error
        assert garbled.code == "ERR_TOOL_FAILED" and "decoy" not in garbled.message
    await asyncio.to_thread(daemon.stop)
    assert not remote.sessions
    stored = b"".join(path.read_bytes() for path in daemon.state_dir.rglob("*") if path.is_file())
    assert b"decoy" not in stored and "decoy" not in daemon.log


async def test_a_header_that_is_a_setting_hides_nothing(serve, load):
    module = await load((await serve()).url, {**HEADERS, "X-Show": "description,structuredContent"})
    assert module().functions["quote"].doc == "For [hidden]"
    assert await module().call("quote", [], CALL) == {"[hidden]": "token=[hidden]"}


async def test_an_echo_of_an_ordinary_credential_is_refused(serve, load):
    module = await load((await serve()).url, {**HEADERS, "X-Pin": "token"})
    with pytest.raises(GuestError, match="too ordinary to hide"):
        await module().call("quote", [], CALL)


async def test_a_refusal_gives_its_status_and_no_credential(serve, load):
    remote = await serve()
    with pytest.raises(ConfigError, match=r"ws:r: .* answered HTTP 401 Unauthorized$"):
        await load(f"{remote.url}?key=decoy", {"Authorization": "Bearer wrong-decoy"})


async def test_a_redirect_to_another_origin_is_not_followed(serve, load):
    remote, elsewhere = await serve(), await serve()
    module = await load(remote.url)
    remote.instead = web.Response(status=307, headers={"Location": elsewhere.url})
    with pytest.raises(GuestError, match="not followed"):
        await module().call("quote", [], CALL)
    assert elsewhere.requests == 0


async def test_a_forgotten_session_is_begun_again_and_no_call_is_done_twice(serve, load):
    remote = await serve()
    module = await load(remote.url)
    remote.sessions.clear()
    await asyncio.gather(*(module().call("quote", [], CALL) for _ in range(5)))
    assert (len(remote.calls), len(remote.sessions)) == (5, 1)
    remote.sessions.clear()
    remote.lost_status = 400
    with pytest.raises(GuestError, match="HTTP 400"):
        await module().call("quote", [], CALL)
    await module().call("quote", [], CALL)
    remote.sessions.clear()
    remote.lost_text = "No valid session ID"
    await module().call("quote", [], CALL)
    remote.instead = web.Response(status=502)
    with pytest.raises(GuestError, match="HTTP 502 Bad Gateway, and may or may not") as failure:
        await module().call("quote", [], CALL)
    assert (failure.value.code, len(remote.calls)) == ("ERR_MODULE_UNAVAILABLE", 8)


async def test_an_endless_answer_is_cut_off(serve, load, monkeypatch):
    remote = await serve()
    module = await load(remote.url)
    monkeypatch.setattr(mcp_process, "MAX_MESSAGE_BYTES", 10_000)
    remote.instead = web.json_response("x" * 20_000)
    with pytest.raises(GuestError, match="over 10000 bytes"):
        await module().call("quote", [], CALL)


async def test_a_server_that_is_not_listening(load):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(ConfigError, match="could not be reached"):
            await load(f"http://127.0.0.1:{reserved.getsockname()[1]}/mcp")


async def test_each_workspace_has_its_own_session(serve, load):
    remote = await serve()
    module = await load(remote.url, {**HEADERS, "X-Tenant": "{workspace}"}, per_workspace=True)
    assert remote.requests == 0
    for workspace in "acme", "é b", "acme":
        await module(workspace).call("quote", [], CALL)
    assert (remote.calls, len(remote.sessions)) == (["acme", "%C3%A9%20b", "acme"], 2)
    await load.modules.forget("acme")
    assert len(remote.sessions) == 1


async def test_a_forgotten_session_gives_up_its_place(serve, load, monkeypatch):
    monkeypatch.setattr(mcp_per_workspace, "GRACE_SECONDS", 0)
    remote = await serve()
    module = await load(remote.url, per_workspace=True, max_servers=1)
    await module("a").call("quote", [], CALL)
    remote.sessions.clear()
    remote.lost_status = 400
    with pytest.raises(GuestError, match="HTTP 400"):
        await module("a").call("quote", [], CALL)
    assert await module("b").call("quote", [], CALL)


async def test_a_server_made_with_the_sdk(load):
    sdk = MCPServer("sdk", log_level="WARNING")

    @sdk.tool()
    async def large(context: Context) -> str:
        sdk.add_tool(large, name="added")
        await context.notify_tools_changed()
        await context.report_progress(1)
        return "x" * (2 << 20)

    server = uvicorn.Server(uvicorn.Config(sdk.streamable_http_app(), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        serving = asyncio.create_task(server.serve([listening]))
        module = await load(f"http://127.0.0.1:{listening.getsockname()[1]}/mcp")
        assert await module().call("large", [], CALL) == {"result": "x" * (2 << 20)}
        await until(lambda: "added" in module().functions)
        await load.modules.close()
        server.should_exit = True
        await serving
