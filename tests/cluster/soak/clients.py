"""A connection to each daemon, and what a careful client does when a request fails."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from typing import Any

import computerd
from computerd.errors import ComputerdError, Disconnected

PATIENCE_SECONDS = 90  # every fault ends long before


def fate_of(failure):
    """It is "refused" if surely nothing was done, and None if no fault of the soak's excuses it."""
    if isinstance(failure, Disconnected) or getattr(failure, "code", None) == "unknown":
        return "unknown"
    return "refused" if isinstance(failure, ComputerdError) and failure.code == "busy" else None


def settled(result):
    """Raises what is no answer to an eval, so that it is sent again."""
    if (error := result.error) and error.code == "unknown":
        raise ComputerdError("unknown", error.message)
    if error and error.kind == "busy":
        raise ComputerdError("busy", error.message)
    return result


@dataclass
class Reply:
    fate: str  # "answered", "refused" or "unknown"
    value: Any
    began: float
    ended: float
    through: str
    doubts: int = 0  # earlier tries of unknown fate, which may yet arrive


class Clients:
    def __init__(self, cluster, token, chance, tally):
        self.cluster, self._token, self._chance, self._tally = cluster, token, chance, tally
        self._open = {}
        self._locks = {member: asyncio.Lock() for member in cluster}

    def connect(self, member):
        if self._chance.random() < 0.3:
            return computerd.connect(member.url, token=self._token)
        return member.connect()

    async def _client(self, member):
        async with self._locks[member]:
            if member in self._open and self._open[member][0].closed:
                await self._open.pop(member)[1].aclose()
            if member not in self._open:
                stack = contextlib.AsyncExitStack()
                self._open[member] = await stack.enter_async_context(self.connect(member)), stack
            return self._open[member][0]

    async def close(self):
        while self._open:
            await self._open.popitem()[1][1].aclose()

    def any_member(self):
        return self._chance.choice(self.cluster.members)

    async def once(self, member, request):
        """`request` is given a client."""
        value, fate, client = None, "answered", None
        began = time.monotonic()
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                client = await self._client(member)
                value = await request(client)
        except TimeoutError:
            raise AssertionError(f"{member.address} never answered {request.__qualname__}") from None
        except (Disconnected, ComputerdError) as failure:
            if not (fate := fate_of(failure)):
                raise
            value, fate = failure, fate if client else "refused"
            if client:
                self._tally[f"requests: {'cut off' if isinstance(failure, Disconnected) else fate}"] += 1
        reply = Reply(fate, value, began, time.monotonic(), member.address)
        if fate != "answered":
            await asyncio.sleep(0.05)
        return reply

    async def until_answered(self, member, request):
        """The reply began with the first try that may have done something."""
        doubted, deadline = [], time.monotonic() + PATIENCE_SECONDS
        while (reply := await self.once(member, request)).fate != "answered":
            assert time.monotonic() < deadline, f"{request.__qualname__} was never settled: {reply}"
            if reply.fate == "unknown":
                doubted.append(reply)
            member = self.any_member()
        reply.began, reply.doubts = [*doubted, reply][0].began, len(doubted)
        self._tally["requests: settled by a retry"] += bool(doubted)
        return reply
