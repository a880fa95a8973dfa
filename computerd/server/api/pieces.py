"""Moves bytes to a client's `ByteSink` and from its `ByteSource`. No piece is held for a slow client."""

from collections.abc import Awaitable, Callable
from typing import Any

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.server.access import WorkspaceAccess


async def send(access: WorkspaceAccess, sink: rpc.Capability, read: Callable[[], Awaitable[bytes]]) -> None:
    """Until `read` gives nothing."""
    fence = access.fence()
    while True:
        async with access.large_read():
            params = {"data": await read()}
            if check := access.peer.token_check:
                await check.before_sending()
        if not params["data"]:
            return
        if fence:
            await fence()
        await ask(sink, "write", params)


async def receive(
    access: WorkspaceAccess,
    source: rpc.Capability,
    write: Callable[[bytes], Awaitable[object]],
    least_bytes: int = 0,
) -> None:
    """Pieces that are smaller than `least_bytes` are gathered, and so are held."""
    gathered = bytearray()
    while piece := (await ask(source, "read", {})).get("data"):
        if gathered or len(piece) < least_bytes:
            gathered += piece
            if len(gathered) < least_bytes:
                continue
            piece, gathered = bytes(gathered), bytearray()
        with access.peer.owing(len(piece)):
            await write(piece)
        del piece
    if gathered:
        await write(bytes(gathered))


def _sent(capability: rpc.Capability, method: str, params: rpc.Fields) -> Any:
    promise = rpc.send(capability, method, params)
    params.clear()  # so as not to hold a piece while the client is slow to answer
    return promise


async def ask(capability: rpc.Capability, method: str, params: rpc.Fields) -> rpc.Fields:
    try:
        answer = await rpc.results_of(_sent(capability, method, params), "bytes", method)
    except (rpc.RpcError, AttributeError):
        raise ComputerdError("invalid", "the client's end of the copy failed") from None
    if "failure" in answer:
        raise ComputerdError("invalid", answer["failure"].get("message", ""))
    return answer
