"""A workspace, as a client sees it."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, BinaryIO

from computerd.client import moments
from computerd.client.callbacks import MAX_REPLY_BYTES, FileStream, HostModuleServer
from computerd.client.commands import Commands
from computerd.client.files import Files
from computerd.client.grants import WorkspaceGrants
from computerd.client.link import Link, Route
from computerd.client.moments import Moment
from computerd.client.repl import OnLog, Repl, evaluate
from computerd.client.results import (
    CallInfo,
    CellError,
    HistoryEntry,
    Offer,
    Result,
    SessionInfo,
    Verdict,
    WorkspaceHistoryPage,
    read_calls,
)
from computerd.client.waiting import Answering
from computerd.errors import ComputerdError
from computerd.hosts.module import PythonModule
from computerd.protocol import plain


class Workspace(WorkspaceGrants, Answering, Commands):
    def __init__(self, link: Link, route: Route, name: str) -> None:
        self.name = name
        self._link = link
        self._route = route
        self._files_route = (*route, ("files", "files", None))
        self.fs = Files(link, self._files_route)

    def repl(self, name: str = "main") -> Repl:
        """A session, created by its first cell."""
        return Repl(self._link, self._route, name)

    def read_only(self) -> "Workspace":
        """This workspace, narrowed so that it changes no file and no log."""
        return Workspace(self._link, (*self._route, ("readOnly", "workspace", None)), self.name)

    async def exec(
        self,
        source: str,
        input: Any = None,
        *,
        timeout_ms: int | None = None,
        request_id: str | bytes | None = None,
        on_log: OnLog = None,
    ) -> Result:
        """Run an ES module in a fresh isolate with no session, and call its default export with `input`."""
        try:
            params = {} if input is None else {"input": {"packed": plain.pack(input, MAX_REPLY_BYTES)}}
        except plain.TooLarge:
            raise ComputerdError("invalid", "the input is larger than max_payload_bytes") from None
        return await evaluate(
            self._link, self._route, "exec", source, timeout_ms, request_id, on_log, None, **params
        )

    async def provide(
        self,
        name: str,
        functions: Mapping[str, Callable[..., Any]],
        *,
        approve: Iterable[str] = (),
        call_timeout_ms: int | None = None,
    ) -> None:
        """Let cells import `functions` as `name` ("ws:NAME"), for as long as this connection lasts.

        A call of a function that `approve` names waits for a person: see `pending`.
        """
        module = PythonModule(functions, approve, call_timeout_ms)
        described = [dataclasses.asdict(function) for function in module.functions.values()]
        await self._link.call(
            self._route,
            "provide",
            name=name,
            functions=described,
            module=HostModuleServer(module),
            callTimeoutMs=module.call_timeout_ms or 0,
            packed=True,
        )

    async def sessions(self) -> list[SessionInfo]:
        listing = (await self._link.call(self._route, "sessions"))["sessions"]
        return [
            SessionInfo(each["name"], each["cells"], each["backupOf"] or None, each["runtime"])
            for each in listing
        ]

    async def history(self, since: Moment = None) -> list[HistoryEntry]:
        """What ran here from `since` on, oldest first: every session's cells and failures, and scripts."""
        page = await self.history_page(since)
        entries = page.entries
        while page.next:
            page = await self.history_page(page.next, 1000)
            entries += page.entries
        return entries

    async def history_page(self, since: Moment = None, limit: int = 100) -> WorkspaceHistoryPage:
        """About `limit` entries of `history`."""
        if not isinstance(limit, int) or limit < 0:
            raise ValueError(f"limit must be a count of entries, not {limit!r}")
        params = {"since": moments.seconds(since), "limit": min(limit, 0xFFFFFFFF)}
        page = await self._link.call(self._route, "history", packed=True, **params)
        return WorkspaceHistoryPage(
            [HistoryEntry.read(each) for each in page["entries"]], page["next"] or None
        )

    async def calls(self, entry: HistoryEntry) -> list[CallInfo]:
        """Every call of a history entry, with its whole arguments as long as those are kept."""
        calls: list[CallInfo] = []
        while entry.attempt:
            page = await self._link.call(
                self._route, "calls", attempt=entry.attempt, start=len(calls), packed=True
            )
            calls += read_calls(page["calls"]["packed"])
            if not page["next"]:
                break
        return calls or entry.result.calls

    async def describe(self) -> Offer:
        """What cells can use here."""
        return Offer.read((await self._link.call(self._route, "describe"))["offer"])

    async def delete(self) -> None:
        """Delete the workspace for good."""
        await self._link.call(self._route, "delete")

    async def export_to(self, file: BinaryIO) -> None:
        """Write a consistent copy of the workspace, while it stays in use."""
        await self._link.call(self._route, "export", sink=FileStream(file, "computer.ByteSink"))

    async def import_from(self, file: BinaryIO) -> None:
        """Create this workspace from an export."""
        await self._link.call(self._route, "import", source=FileStream(file, "computer.ByteSource"))

    async def verify(self) -> list[Verdict]:
        """Replay every session from its source, firing nothing."""
        verdicts = (await self._link.call(self._route, "verify"))["verdicts"]
        return [
            Verdict(each["session"], each["cells"], CellError.read(each.get("error"))) for each in verdicts
        ]
