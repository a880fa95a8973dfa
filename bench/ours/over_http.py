"""Tenants at `[http]`: a warm eval on each path, and the memory that their connections take."""

import asyncio
import contextlib
import itertools
import json
import re
import resource
from collections.abc import AsyncIterator, Callable
from http.client import HTTPConnection, HTTPResponse
from typing import Any

import psutil

import computerd
from bench.ours.daemon import Daemon, step
from bench.sampling import Samples, check, distinct, timed

CONFIG = '[http]\nlisten = "127.0.0.1:0"\n'
TENANTS = 1000
HANDSHAKE_VERSION, STATELESS_VERSION = "2025-06-18", "2026-07-28"
Tenant = Callable[[str, str], contextlib.AbstractAsyncContextManager[object]]


async def _serve(daemon: Daemon) -> str:
    await daemon.start(settings=CONFIG)
    return str(re.findall(r'"url": "(.*?)"', (daemon.folder / "log").read_text())[-1])


class _McpClient:
    """Bare JSON-RPC, as the row for stdio uses, so that no MCP library's time is counted."""

    def __init__(self, url: str, token: str, version: str) -> None:
        self._address = url.removeprefix("http://")
        self._connections = [HTTPConnection(self._address)]
        self._version = version
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "Mcp-Protocol-Version": version,
        }
        if version == HANDSHAKE_VERSION:
            about = {"name": "bench", "version": "1"}
            self.ask("initialize", protocolVersion=version, capabilities={}, clientInfo=about)
            self._post({}, method="notifications/initialized")

    def ask(self, method: str, **params: Any) -> Any:
        headers = {}
        if self._version == STATELESS_VERSION:
            headers = {"Mcp-Method": method, "Mcp-Name": params["name"]}
            envelope = {"protocolVersion": self._version, "clientCapabilities": {}}
            params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in envelope.items()}
        body = self._post(headers, id=1, method=method, params=params)
        return json.loads(body[body.index(b"{") :])["result"]  # which may be the data of an event

    def _post(self, headers: dict[str, str], **message: object) -> bytes:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._connections[0].request("POST", "/mcp", body, self._headers | headers)
        response = self._connections[0].getresponse()
        if session := response.headers["Mcp-Session-Id"]:
            self._headers["Mcp-Session-Id"] = session
        return response.read()

    def listen(self) -> HTTPResponse:
        self._connections.append(stream := HTTPConnection(self._address))
        stream.request("GET", "/mcp", headers=self._headers)
        return stream.getresponse()

    def close(self) -> None:
        for connection in self._connections:
            connection.close()


async def websocket(daemon: Daemon) -> Samples:
    url = await _serve(daemon)
    async with computerd.connect(url, token=await daemon.new_workspace().create_token()) as client:
        repl = await daemon.session(workspace=client.workspace())
        for x in itertools.count(1):
            yield await step(repl, x)


async def mcp(daemon: Daemon, version: str) -> Samples:
    url = await _serve(daemon)
    workspace = daemon.new_workspace()
    repl = await daemon.session(workspace=workspace)
    with contextlib.closing(_McpClient(url, await workspace.create_token(), version)) as client:

        def evaluate() -> object:
            arguments = {"code": distinct("x += 1"), "session": repl.name}
            return client.ask("tools/call", name="eval", arguments=arguments)["content"][0]["text"]

        for x in itertools.count(1):
            yield timed(evaluate, wanted=f"=> {x}")


@contextlib.asynccontextmanager
async def websocket_tenant(url: str, token: str) -> AsyncIterator[None]:
    async with computerd.connect(url, token=token) as client:
        await client.workspace().describe()
        yield


@contextlib.asynccontextmanager
async def mcp_tenant(url: str, token: str) -> AsyncIterator[None]:
    """With a session and its open stream, which cost more than the stateless era's requests."""
    with contextlib.closing(_McpClient(url, token, HANDSHAKE_VERSION)) as client:
        client.ask("tools/list")
        check(client.listen().status, 200)
        yield


async def tenant_memory(daemon: Daemon, tenant: Tenant) -> Samples:
    """The growth in a new daemon's PSS. Each tenant has its own workspace and token, and has run no cell."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    tokens = await asyncio.gather(*(daemon.new_workspace().create_token() for _ in range(TENANTS)))
    while True:
        url = await _serve(daemon)
        process = psutil.Process((await daemon.client.status()).pid)
        before = process.memory_full_info().pss
        async with contextlib.AsyncExitStack() as connected:
            for token in tokens:
                await connected.enter_async_context(tenant(url, token))
            check((await daemon.client.status()).connections, TENANTS + 1)
            grown = process.memory_full_info().pss - before
        yield grown / TENANTS / 2**20
