"""A real daemon with `[http]` on, at a port that the kernel chooses."""

import asyncio
import contextlib
import inspect
import re
import time
from urllib.parse import urlsplit

import httpx2

import computerd
from tests.daemons import Daemon


class HttpDaemon(Daemon):
    def __init__(self, settings="", **options):
        super().__init__(f'[http]\nlisten = "127.0.0.1:0"\n{settings}', **options)

    def start(self):
        started = self.log.count("serving http") if self.process else 0
        super().start()
        while len(urls := re.findall(r'"url": "(.*?)"', self.log)) <= started:
            time.sleep(0.01)
        self.url, self.port = urls[-1], urlsplit(urls[-1]).port
        return self

    def connect_with(self, token, **options):
        return computerd.connect(self.url, token=token, **options)

    @contextlib.asynccontextmanager
    async def tcp(self):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        try:
            yield reader, writer
        finally:
            writer.transport.abort()


def rpc_request(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


HELLO = rpc_request(
    "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "test", "version": "1"}
)


def by_hand(daemon, token, verify=False):
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
    return httpx2.AsyncClient(
        base_url=daemon.url, headers=headers, verify=verify, trust_env=False, timeout=30
    )


async def open_session(http):
    """The header that names it."""
    session = {"Mcp-Session-Id": (await http.post("/mcp", json=HELLO)).headers["Mcp-Session-Id"]}
    await http.post("/mcp", headers=session, json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    return session


async def eventually(look):
    """`look` is a plain function or an async one."""
    async with asyncio.timeout(30):
        while not (await seen if inspect.isawaitable(seen := look()) else seen):
            await asyncio.sleep(0.01)
