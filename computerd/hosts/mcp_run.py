"""One life of an MCP server, or one session with a remote one: its greeting, and its list of tools."""

import asyncio
import contextlib
import importlib.metadata
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from mcp import ClientSession, types
from mcp.client.subscriptions import listen
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from computerd.logs import log

START_SECONDS = 30
PROBE_SECONDS = 2  # an older server may never answer `server/discover`
RELIST_SECONDS = 1  # at least, between listings that the server did not ask for
MAX_RELISTEN_SECONDS = 60
MAX_PAGES = 1000
MAX_TOOLS = 10_000
_ME = types.Implementation(name="computerd", version=importlib.metadata.version("computerd"))
_FAILURES = MCPError, ValueError, RuntimeError


class Link(Protocol):
    """A transport for the SDK: a process's pipes, or HTTP."""

    incoming: Any
    outgoing: Any
    ending: str | None  # why it can no longer be spoken to
    ended: asyncio.Event

    @property
    def alive(self) -> bool:
        """Whether it is fit for a new call."""


Connect = Callable[[], contextlib.AbstractAsyncContextManager[Link]]


class Run:
    """The SDK's cancel scopes stay within the task that runs `live`."""

    link: Link
    session: ClientSession

    def __init__(self, name: str, connect: Connect, offer: Callable[[Sequence[types.Tool]], None]) -> None:
        """`offer` is given each list of tools, and may refuse it with a ValueError."""
        self._name, self._connect, self._offer = name, connect, offer
        self._tools_changed = asyncio.Event()
        self._fresh_until = 0.0
        self._relisting: asyncio.TimerHandle | None = None
        self._calls = 0
        self._stopping = asyncio.Event()
        self.retired = False
        self.settled = asyncio.Event()  # it has started, or has a `problem`
        self.problem: str | None = None

    @property
    def over(self) -> bool:
        return self.retired or (self.settled.is_set() and bool(self.problem or not self.link.alive))

    def retire(self) -> None:
        """Stop, once the calls in flight have finished."""
        self.retired = True
        if not self._calls:
            self._stopping.set()

    @contextlib.contextmanager
    def calling(self) -> Iterator[ClientSession]:
        self._calls += 1
        try:
            yield self.session
        finally:
            self._calls -= 1
            if self.retired:
                self.retire()
            elif self.session.discover_result and not self._relisting:
                # The newest revision says how long a list holds. A server need not announce a later change.
                seconds = self._fresh_until - time.monotonic()
                self._relisting = asyncio.get_running_loop().call_later(seconds, self._tools_changed.set)

    async def live(self) -> None:
        try:
            await self._converse(probe=True)
            if not self.settled.is_set() and not self.retired:  # some servers exit on what they do not know
                await self._converse(probe=False)
            self._fail("it was stopped" if self.retired else f"it {self.link.ending}")
        except (OSError, ValueError) as error:
            self._fail(str(error))
        finally:
            self._fail("it was stopped")
            self.retired = True
            if self._relisting:
                self._relisting.cancel()

    def _fail(self, problem: str) -> None:
        if not self.settled.is_set():
            self.problem = problem
            self.settled.set()

    async def _converse(self, *, probe: bool) -> None:
        async with (
            self._connect() as self.link,
            ClientSession(
                self.link.incoming,
                self.link.outgoing,
                message_handler=self._on_message,
                client_info=_ME,
                validate_tool_results=False,  # by then the tool has run, and its answer is all there is
            ) as self.session,
            asyncio.TaskGroup() as group,
        ):
            ends = [group.create_task(each.wait()) for each in (self._stopping, self.link.ended)]
            chores = [*ends, group.create_task(self._follow_tools(probe))]
            await asyncio.wait(chores, return_when=asyncio.FIRST_COMPLETED)
            for chore in chores:
                chore.cancel()
            if self.link.ending and self.settled.is_set() and not self.problem:
                log.warning("MCP server ended", module=self._name, how=self.link.ending)

    async def _follow_tools(self, probe: bool) -> None:
        if problem := await self._list_tools(greet=True, probe=probe):
            if not self.link.ending:
                self._fail(problem)
            return
        self.settled.set()
        async with asyncio.TaskGroup() as group:
            if self.session.discover_result:
                group.create_task(self._listen())
            while await self._tools_changed.wait():
                self._tools_changed.clear()
                if problem := await self._list_tools():
                    log.warning("MCP server's new tools were not taken", module=self._name, why=problem)

    async def _listen(self) -> None:
        """From the revision 2026-07-28 on, a client must ask to hear of changes. They go to `_on_message`."""
        pause = 0.1
        while True:
            began = time.monotonic()
            with contextlib.suppress(*_FAILURES):
                async with listen(self.session, tools_list_changed=True) as events:
                    self._tools_changed.set()  # they may have changed while nobody listened
                    async for _ in events:
                        pass
            pause = 0.1 if time.monotonic() - began > MAX_RELISTEN_SECONDS else pause * 2
            pause = min(pause, MAX_RELISTEN_SECONDS)
            await asyncio.sleep(pause)

    async def _list_tools(self, *, greet: bool = False, probe: bool = False) -> str | None:
        """Returns what went wrong, or None."""
        if self._relisting:
            self._relisting.cancel()
            self._relisting = None
        try:
            async with asyncio.timeout(START_SECONDS):
                if greet:
                    await _greet(self.session, probe)
                began = time.monotonic()
                tools, fresh_seconds = await _all_tools(self.session)
            self._offer(tools)
        except TimeoutError:
            return f"it did not list its tools in {START_SECONDS} s"
        except _FAILURES as error:
            return why(error)
        now = time.monotonic()
        self._fresh_until = now + max(fresh_seconds, RELIST_SECONDS, 20 * (now - began))
        return None

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_changed.set()


class Refused(Exception):
    """Why a request failed, in words that hold no credential. The SDK gives it as an error's cause."""

    was_sent = True


def why(error: Exception) -> str:
    return str(error.__cause__ if isinstance(error.__cause__, Refused) else error)


async def _greet(session: ClientSession, probe: bool) -> None:
    """The newest revision comes first: a server that speaks both may announce changes only in that one."""
    if probe:
        with contextlib.suppress(TimeoutError, *_FAILURES):
            async with asyncio.timeout(PROBE_SECONDS):
                await session.discover()
            return
    try:
        await session.initialize()
    except ConnectionClosedError:
        raise
    except MCPError as refusal:  # it may only have been slow to answer the probe
        try:
            await session.discover()
        except _FAILURES:
            raise refusal from None


async def _all_tools(session: ClientSession) -> tuple[list[types.Tool], float]:
    """Also gives the seconds for which the list holds."""
    page = await session.list_tools()
    tools = {tool.name: tool for tool in page.tools}
    fresh_seconds = min(page.ttl_ms or 0, 1 << 31) / 1000
    for _ in range(MAX_PAGES):
        if len(tools) > MAX_TOOLS:
            raise ValueError(f"it has over {MAX_TOOLS} tools")
        if (cursor := page.next_cursor) is None:
            return list(tools.values()), fresh_seconds
        # An empty cursor is valid. But some servers end with one, and then refuse it or begin again.
        try:
            page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
        except MCPError as error:
            if cursor or isinstance(error, ConnectionClosedError):
                raise
            return list(tools.values()), fresh_seconds
        new = {tool.name: tool for tool in page.tools if tool.name not in tools}
        if not cursor and not new and (page.tools or not page.next_cursor):
            return list(tools.values()), fresh_seconds
        tools |= new
    raise ValueError(f"its list of tools did not end in {MAX_PAGES} pages")
