"""A session with an MCP server over streamable HTTP. Nothing that comes out of it holds a credential."""

import asyncio
import contextlib
import functools
import json
import logging
import re
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import anyio
import httpx2
from mcp import types
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.message import SessionMessage

from computerd.hosts import mcp_process
from computerd.hosts.mcp_run import Refused
from computerd.protocol import header_secrets

CONNECT_SECONDS = 10
GOODBYE_SECONDS = 2
KEEP_ALIVE_SECONDS = 2  # below servers' usual 5: a request on a connection that is closing would be lost
_LIKE_A_KEY = re.compile(r"(?=.*\d).{12}")
_ECHOED = (
    "the server's answer holds a credential from `headers` that is too ordinary to hide without spoiling "
    "data: use a longer, random one"
)

# The SDK logs what a server sent, which may quote a header. Each such failure also fails its request.
logging.getLogger("mcp.client.streamable_http").disabled = True


class _Failed(Refused, httpx2.RequestError):
    pass


class RemoteServer:
    outgoing: Any

    def __init__(self, headers: Mapping[str, str]) -> None:
        secrets = list(_secrets_in(headers))
        self._secrets = header_secrets.to_hide(text for _, text in secrets)
        self._ordinary = header_secrets.to_refuse(secrets)
        self._to_session, self.incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        self.ending: str | None = None
        self.ended = asyncio.Event()
        self.alive = True

    async def relay(self, messages: Any) -> None:
        with self._to_session, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for each in messages:
                if isinstance(each, SessionMessage):
                    if self._secrets or self._ordinary:
                        each.message = await asyncio.to_thread(self._without_secrets, each.message)
                    await self._to_session.send(each)
        self.alive, self.ending = False, "broke off the session"
        self.ended.set()

    def _without_secrets(self, message: types.JSONRPCMessage) -> types.JSONRPCMessage:
        if isinstance(message, types.JSONRPCError) and message.error.code == types.PARSE_ERROR:
            message.error.message = "a message could not be parsed"  # the SDK quotes it, cut at any place
        fields = message.model_dump(by_alias=True, exclude_unset=True)
        whole = json.dumps(fields).encode()  # one search is far quicker than one for each string
        if self._secrets.are_in(whole):
            message = type(message).model_validate(fields := self._hide(fields))
        if self._ordinary and isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            said = json.dumps(fields.get("result", fields.get("error"))).encode()
            if self._ordinary.are_in(said):
                error = types.ErrorData(code=types.INTERNAL_ERROR, message=_ECHOED)
                return types.JSONRPCError(jsonrpc="2.0", id=message.id, error=error)
        return message

    def _hide(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {self._hide(key): self._hide(item) for key, item in data.items()}
        if isinstance(data, list):
            return [self._hide(item) for item in data]
        if isinstance(data, str):
            return self._secrets.hide(data.encode()).decode(errors="replace")
        return data

    async def check(self, response: httpx2.Response) -> None:
        """The SDK would read a body of any length, and keep the status of a refusal to itself."""
        kind, status = response.headers.get("content-type", "").lower(), response.status_code
        if not kind.startswith("text/event-stream"):
            response.stream = _Bounded(response.stream)
        if response.request.method != "POST" or status < 400:
            return
        body = await response.aread()
        if status in (400, 404) and MCP_SESSION_ID in response.request.headers:
            self.alive = False
            if status == 404 or b"session" in body.lower():  # many servers say with a 400 that it is unknown
                response.status_code = 404
                return
        try:
            types.JSONRPCError.model_validate_json(body)
        except ValueError:
            reason = httpx2.codes.get_reason_phrase(status)
            raise _Failed(f"the server answered HTTP {status} {reason}") from None


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size, most = 0, mcp_process.MAX_MESSAGE_BYTES
        async for chunk in self._stream:
            if (size := size + len(chunk)) > most:
                raise _Failed(f"the server sent a message of over {most} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Transport(httpx2.AsyncHTTPTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            return await super().handle_async_request(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:  # no header has been sent yet
            failure = _Failed(f"the server could not be reached ({str(error) or 'timed out'})")
            failure.was_sent = request.method != "POST"  # a GET resumes the answer to an earlier one
            raise failure from None


def _secrets_in(headers: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """A setting such as `X-Toolsets: pull_requests` is none: hiding it would spoil the names of tools."""
    for name, value in headers.items():
        if header_secrets.CREDENTIAL_NAME.search(name):
            yield name, value
        elif not header_secrets.is_setting(name, value):
            yield from ((name, word) for word in re.findall(r'[^\s;,="]+', value) if _LIKE_A_KEY.match(word))


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


@contextlib.asynccontextmanager
async def connected(
    url: str, headers: Mapping[str, str], sent: Mapping[str, str] | None = None
) -> AsyncIterator[RemoteServer]:
    """`sent` is `headers` with a workspace's name filled in. The name is no secret."""
    server = RemoteServer(headers)
    limits = httpx2.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_SECONDS)
    async with (
        httpx2.AsyncClient(
            headers={"accept-encoding": "identity", **(sent or headers)},
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            transport=_Transport(verify=await asyncio.to_thread(_tls), limits=limits),
            event_hooks={"response": [server.check]},
            trust_env=False,
        ) as client,
    ):
        with anyio.CancelScope() as goodbye:
            async with streamable_http_client(
                url,
                http_client=client,
                max_sse_event_size=mcp_process.MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as (messages, server.outgoing):
                relay = asyncio.create_task(server.relay(messages))
                try:
                    yield server
                finally:
                    relay.cancel()
                    goodbye.deadline = anyio.current_time() + GOODBYE_SECONDS
