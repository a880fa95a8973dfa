"""One client's connection, and how much of the daemon's memory it may hold.

A request that the daemon can finish by itself is *owed* its answer: while too much is owed or unread, the
socket is not read, and later requests wait in the client. One that may have to wait for the client, as a
cell does for a host function, cannot be held back like that. Too many of those are refused.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from computerd import fairness
from computerd.errors import ComputerdError
from computerd.rpc.transport import Transport
from computerd.server.rights import Right
from computerd.server.routing import Router
from computerd.server.token_check import TokenCheck
from computerd.store.grants_file import Token

MAX_BACKLOG_BYTES = 64 << 20
MAX_PROVIDED_MODULES = 1000
LARGE_READS = 8  # at once
WAITING_CALL_BYTES = 8 << 10
STUCK_SECONDS = 0.02
MAX_UNFINISHED_ANSWERS = 2  # with more answers being put together, the client's next cell waits


class Held:
    """Bytes that count for the length of a `with` block."""

    __slots__ = ("_count", "_size")

    def __init__(self, count: Callable[[int], None], size: int) -> None:
        self._count = count
        self._size = size

    def __enter__(self) -> None:
        self._count(self._size)

    def __exit__(self, *_: object) -> None:
        self._count(-self._size)


class Peer:
    transport: Transport

    def __init__(self, right: Right, token: Token | None, max_waiting_bytes: int) -> None:
        self.right = right
        self.token = token
        self.token_check: TokenCheck | None = None  # in a cluster
        self.own_workspace = token.workspace if token else None  # if set, the only one that it may open
        self.refusal: ComputerdError | None = None  # if set, the answer to every request
        self.gone = False
        self.router: Router | None = None  # in a cluster
        self.on_close: dict[object, Callable[[], object]] = {}
        self.calls_from, self.calls_to = fairness.InOrder(), fairness.InOrder()
        self._unfinished_answers = 0
        self._waiting_bytes = 0
        self.large_reads = asyncio.Semaphore(LARGE_READS)
        self._max_waiting_bytes = max_waiting_bytes

    def owing(self, size: int) -> Held:
        return Held(self.transport.owe, size)

    @contextlib.contextmanager
    def owing_unless_stuck(self, size: int, admitted: "asyncio.Future[None]") -> Iterator[None]:
        """Like `owing`, for a workspace that waits for a place among the open ones.

        The workspace in that place may be waiting for this client's host function. So if the wait lasts, the
        bytes stop counting, and the socket is read again.
        """
        owed = 0

        def owe(now_owed: int) -> None:
            nonlocal owed
            self.transport.owe(now_owed - owed)
            owed = now_owed

        def on_admitted(_: object) -> None:
            patience.cancel()
            owe(size)

        owe(size)
        patience = asyncio.get_running_loop().call_later(STUCK_SECONDS, owe, 0)
        admitted.add_done_callback(on_admitted)
        try:
            with self.waiting(WAITING_CALL_BYTES):
                yield
        finally:
            admitted.remove_done_callback(on_admitted)
            patience.cancel()
            size = 0  # in case that callback is already on its way
            owe(0)

    @contextlib.contextmanager
    def making_answer(self, size: int) -> Iterator[None]:
        with self.owing(size):
            self._unfinished_answers += 1
            try:
                yield
            finally:
                self._unfinished_answers -= 1

    def waiting(self, size: int) -> Held:
        return Held(self._count_waiting, size)

    def _count_waiting(self, size: int) -> None:
        self._waiting_bytes += size

    def require_room_to_wait(self) -> None:
        if self._waiting_bytes >= self._max_waiting_bytes:
            limit = f"max_waiting_bytes is {self._max_waiting_bytes}"
            raise ComputerdError("busy", f"this connection has too many requests waiting ({limit})")

    @property
    def seconds_behind(self) -> float:
        """For how long the client has left more than MAX_BACKLOG_BYTES unread, or 0."""
        since = self.transport.clogged_since
        return time.monotonic() - since if since else 0

    @property
    def is_ready(self) -> bool:
        return not self.transport.clogged_since and self._unfinished_answers <= MAX_UNFINISHED_ANSWERS

    async def caught_up(self) -> None:
        """Wait for this before making a large answer."""
        while self.transport.clogged_since:
            await self.progress()
        if self.token_check:
            await self.token_check.before_sending()

    async def progress(self, news: asyncio.Event | None = None, seconds: float | None = None) -> None:
        """Wait until the client is owed less or has read more, for `news`, or for `seconds`."""
        news = news or asyncio.Event()
        news.clear()
        self.transport.watchers.add(news)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await news.wait()
        finally:
            self.transport.watchers.discard(news)
