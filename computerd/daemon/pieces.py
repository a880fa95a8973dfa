"""Moves bytes to a client's `ByteSink` and from its `ByteSource`. No piece is held for a slow client."""

from collections.abc import Awaitable, Callable

from computerd.daemon.scope import Scope
from computerd.errors import ComputerdError
from computerd.wire import paced, rpc


async def send(scope: Scope, sink: rpc.Capability, read: Callable[[], Awaitable[bytes]]) -> None:
    """Until `read` gives nothing."""
    while True:
        async with scope.large_read():
            params = {"data": await read()}
        if not params["data"]:
            return
        await ask(scope, sink, "write", params)


async def receive(scope: Scope, source: rpc.Capability, write: Callable[[bytes], Awaitable[object]]) -> None:
    while piece := (await ask(scope, source, "read", {})).get("data"):
        with scope.peer.owing(len(piece)):
            await write(piece)
        del piece


async def ask(scope: Scope, capability: rpc.Capability, method: str, params: rpc.Fields) -> rpc.Fields:
    try:
        answer = await paced.ask(scope.pace, capability, "bytes", method, params)
    except (rpc.RpcError, AttributeError):
        raise ComputerdError("invalid", "the client's end of the copy failed") from None
    if "failure" in answer:
        raise ComputerdError("invalid", answer["failure"].get("message", ""))
    return answer
