import asyncio
import base64
import gzip
import html
import json
from contextlib import AsyncExitStack
from urllib.parse import quote

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer


class Echo:
    """A careless server: it gives back the header that `?of=` names, in the way that the path says."""

    def __init__(self):
        self.seen = []
        self.arrived, self.released = asyncio.Event(), asyncio.Event()

    async def handle(self, request):
        self.seen.append((request.raw_path, request.headers))
        value, to = request.headers.get(request.query.get("of", "Authorization"), ""), request.query.get("to")
        key = value.rpartition(" ")[2]
        match request.path:
            case "/hold":
                self.arrived.set()
                await self.released.wait()
                return web.Response(status=302 if to else 200, headers={"Location": to or ""})
            case "/redirect":
                return web.Response(status=307, headers={"Location": to.replace("KEY", quote(key, safe=""))})
            case "/head":
                headers = {"X-Echo": value, "Set-Cookie": f"a b{key}={key}", f"x-{quote(key, safe='')}": "1"}
                return web.Response(status=401, reason=f"Bad {key}", headers=headers)
            case "/forms":
                as_json = json.dumps(value).replace("/", "\\/").replace("+", "\\u002B")
                forms = [
                    value,
                    key.upper(),
                    as_json,
                    json.dumps(as_json),
                    quote(quote(key)),
                    html.escape(key),
                ]
                forms += [base64.b64encode(f"{'.' * n}{value}".encode()).decode() for n in range(3)]
                return web.Response(text="\n".join([*forms, key.encode().hex()]))
            case "/gzip":
                return web.Response(body=gzip.compress(value.encode()), headers={"Content-Encoding": "gzip"})
            case "/unknown":
                return web.Response(body=value[::-1].encode(), headers={"Content-Encoding": "reversed"})
            case "/range":
                return web.Response(text=value[request.http_range])
            case "/garbage":
                request.transport.write(f"{'x' * int(request.query['pad'])}{key}\r\n\r\n".encode())
                request.transport.close()
            case "/say":
                return web.Response(body=await request.read())
        return web.Response(text=value)


@pytest.fixture
async def start_echo():
    async with AsyncExitStack() as stack:

        async def start():
            echo = Echo()
            server = RawTestServer(echo.handle, host="127.0.0.1")
            await server.start_server()
            stack.push_async_callback(server.close)
            echo.origin = f"http://127.0.0.1:{server.port}"
            return echo

        yield start


@pytest.fixture
async def api(start_echo):
    return await start_echo()


@pytest.fixture
async def other(start_echo):
    return await start_echo()
