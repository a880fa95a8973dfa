"""A connection that outlives the daemon's restarts."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from computerd import rpc
from computerd.client import Client, launch
from computerd.client.address import Address
from computerd.errors import ComputerdError, Disconnected

T = TypeVar("T")
MAX_TRIES = 3
RESTART_SECONDS = 10  # how long a daemon that we cannot start ourselves may be away


def new_request_id() -> bytes:
    """Make it before `Reconnecting.call`, so that every try carries the same one."""
    return os.urandom(16)


class Reconnecting:
    def __init__(self, address: Address, on_lost: Callable[[], object]) -> None:
        self._address = address
        self._on_lost = on_lost
        self._client: Client | None = None
        self._connection = contextlib.AsyncExitStack()
        self._turn = asyncio.Lock()

    @property
    def connected(self) -> bool:
        return self._client is not None and not self._client.closed

    async def call(self, work: Callable[[Client], Awaitable[T]], *, repeatable: bool = True) -> T:
        """Await `work`, and again if the daemon goes away meanwhile. Raises Disconnected in the end.

        Work is `repeatable` if it only reads, or is an eval with a request id.
        """
        for _ in range(MAX_TRIES - 1 if repeatable else 0):
            client = await self._connect()
            try:
                return await work(client)
            except Disconnected:
                pass
            except ComputerdError as error:
                if error.code != "unknown":  # as when the workspace's owner in a cluster went away
                    raise
        return await work(await self._connect())

    async def close(self) -> None:
        await self._connection.aclose()

    async def _connect(self) -> Client:
        async with self._turn:
            if self._client and not self._client.closed:
                return self._client
            deadline = asyncio.get_running_loop().time()
            if self._client:
                self._on_lost()
                deadline += RESTART_SECONDS if self._address else 0
            await self.close()
            while True:
                try:
                    self._client = await self._connection.enter_async_context(launch.connect(self._address))
                    return self._client
                except Disconnected:
                    if asyncio.get_running_loop().time() >= deadline:
                        raise
                await asyncio.sleep(0.05)


@contextlib.asynccontextmanager
async def reconnecting(
    address: Address = None, on_lost: Callable[[], object] = lambda: None
) -> AsyncIterator[Reconnecting]:
    """Connects at the first call, as `launch.connect` does. `on_lost` is told before each reconnection."""
    async with rpc.running():
        connection = Reconnecting(address, on_lost)
        try:
            yield connection
        finally:
            await connection.close()
