"""The tools that run cells and look at sessions."""

import asyncio
import datetime
import textwrap
import time
from collections.abc import Iterator
from typing import Annotated, ClassVar

from msgspec import UNSET, Meta, UnsetType

from computerd.client import moments, render
from computerd.client.reconnect import RESTART_SECONDS, new_request_id
from computerd.client.repl import Repl
from computerd.client.results import HistoryEntry, Result
from computerd.client.workspace import Workspace
from computerd.errors import ComputerdError
from computerd.mcp_server import description, outcome
from computerd.mcp_server.pager import call_text
from computerd.mcp_server.tool import Answer, Context, Tool

BUSY_PAUSE_SECONDS = 0.1
MAX_GLIMPSE_CHARACTERS = 300
MAX_GLIMPSED_CALLS = 5
WAY_OUT = 'Use the rewind tool, which can be undone ({"cells": 0} starts afresh), or another session.'
_ADVICE = {
    "timeout": "Pass a larger timeout_ms, or do the work in several cells.",
    "diverged": WAY_OUT,
    "interrupted": "Check what those calls did before you run it again.",
}
_MAX_COUNT = 2**32
Position = Annotated[int, Meta(ge=1, le=_MAX_COUNT)]
SessionName = Annotated[str, Meta(description="Omit for the default. Each has its own variables.")]


class SessionTool(Tool, kw_only=True):
    session: SessionName | UnsetType = UNSET

    def repl(self, context: Context, workspace: Workspace) -> Repl:
        return workspace.repl(self.session or context.session)


class Eval(SessionTool):
    read_only: ClassVar[bool] = False
    code: Annotated[str, Meta(description="JavaScript source.")]
    timeout_ms: Annotated[int, Meta(ge=1)] | UnsetType = UNSET

    async def run(self, context: Context) -> Answer:
        result = await self._evaluate(context)
        parts = outcome.parts(result, context.pager)
        if result.error and result.error.kind in _ADVICE:
            parts[0] = f"{parts[0]}\n{_ADVICE[result.error.kind]}"
        return Answer(parts, failed=bool(result.error))

    async def _evaluate(self, context: Context) -> Result:
        """Every try has the same request id. A daemon that is about to restart is busy."""
        request_id, deadline = new_request_id(), time.monotonic() + RESTART_SECONDS
        while True:
            result = await context.change(
                lambda ws: self.repl(context, ws).eval(
                    self.code, self.timeout_ms or None, request_id, on_replay=context.on_replay
                ),
                repeatable=True,
                check="history",
            )
            if not result.error or result.error.kind != "busy" or time.monotonic() > deadline:
                return result
            await asyncio.sleep(BUSY_PAUSE_SECONDS)


class ReadOutput(Tool):
    """Read what an answer cut, by the id in its note. Nothing runs again."""

    id: str
    offset: Annotated[int, Meta(ge=0, description="In characters.")] = 0

    async def run(self, context: Context) -> Answer:
        return Answer(context.pager.read(self.id, self.offset))


class Describe(Tool):
    """What cells can use right now: host functions with their docs, modules, network and limits."""

    search: Annotated[str, Meta(description="Only the host functions that match these words.")] = ""

    async def run(self, context: Context) -> Answer:
        offer = await context.ask(lambda workspace: workspace.describe())
        return context.text(
            description.matching(offer, self.search) if self.search else description.in_full(offer)
        )


class Variables(SessionTool):
    """List a session's top-level variables, with types and previews."""

    async def run(self, context: Context) -> Answer:
        variables = await context.ask(
            lambda workspace: self.repl(context, workspace).variables(on_replay=context.on_replay)
        )
        lines = [
            render.printable(f"{each.name}: {each.type} = {each.preview}", one_line=True)
            for each in variables
        ]
        return context.text("\n".join(lines) or "No variables.")


class History(SessionTool):
    """List a session's cells and failed attempts in brief, by default the latest, or show one cell in full.
    Nothing runs again."""

    start: Position | UnsetType = UNSET
    limit: Annotated[int, Meta(ge=1, le=1000)] = 10
    cell: Annotated[Position, Meta(description="Show this one in full.")] | UnsetType = UNSET
    since: Annotated[
        str, Meta(description='List all sessions and scripts from then: "2h", "yesterday", a date.')
    ] = ""

    async def run(self, context: Context) -> Answer:
        show = self._one if self.cell else self._by_time if self.since else self._list
        return await context.ask(lambda workspace: show(context, workspace))

    async def _by_time(self, context: Context, workspace: Workspace) -> Answer:
        try:
            page = await workspace.history_page(moments.parse(self.since), self.limit)
        except ValueError as error:
            raise ComputerdError("invalid", f"since: {error}.") from None
        lines: list[str] = []
        for entry in page.entries:
            if self.session in (UNSET, entry.session):
                when = datetime.datetime.fromtimestamp(entry.started_at)
                lines += _glimpse(entry, f"{_title(entry, with_session=True)}  {when:%F %T}")
        if page.next:
            chosen = {"session": self.session} if self.session else {}
            more = call_text("history", **chosen, since=moments.written(page.next), limit=self.limit)
            lines.append(f"[more: {more}]")
        return context.text("\n".join(lines) or "Nothing has run since then.")

    async def _list(self, context: Context, workspace: Workspace) -> Answer:
        repl = self.repl(context, workspace)
        known = await workspace.sessions()
        cells = next((each.cells for each in known if each.name == repl.name), 0)
        page = await repl.history_page(self.start or max(cells - self.limit + 1, 1), self.limit)
        lines = [f"Session {render.quote(repl.name)} has {render.count(cells, 'cell')}."]
        if runtime := next((each.runtime for each in known if each.name == repl.name), 0):
            lines[0] += f" It keeps runtime {runtime}."
        if others := [
            render.quote(each.name) for each in known if each.name != repl.name and not each.backup_of
        ]:
            lines[0] += f" Other sessions: {render.clip(', '.join(others), MAX_GLIMPSE_CHARACTERS)}"
        for entry in page.entries:
            lines += _glimpse(entry, _title(entry))
        if page.next:
            lines.append(
                f"[more: {call_text('history', session=repl.name, start=page.next, limit=self.limit)}]"
            )
        if page.entries:
            lines.append('[Add "cell": N for all of one, or "start": N to begin elsewhere.]')
        return context.text("\n".join(lines))

    async def _one(self, context: Context, workspace: Workspace) -> Answer:
        """The cell, and before it the attempts that failed in its place."""
        page = await self.repl(context, workspace).history_page(self.cell or 1, 1)
        entries = [entry for entry in page.entries if entry.position == self.cell]
        if not entries:
            raise ComputerdError("notFound", f"The session has no cell {self.cell}.")
        lines, images = [], []
        for entry in entries:
            calls = [f"  * {each.detail}" for each in entry.effects if each.kind in ("call", "more")]
            lines += [_title(entry), _quoted(entry.source), *map(render.printable, calls)]
            lines.append(outcome.whole_text(entry.result))
            images += outcome.images_of(entry.result)
        return Answer([context.pager.fit("\n".join(filter(None, lines))), *context.pager.fit_images(images)])


def _title(entry: HistoryEntry, *, with_session: bool = False) -> str:
    return render.entry_title(entry, with_session=with_session, noun="cell ")


def _glimpse(entry: HistoryEntry, title: str) -> Iterator[str]:
    calls = [f"  * {each.preview}" for each in entry.result.calls[:MAX_GLIMPSED_CALLS]]
    if more := len(entry.result.calls) + entry.result.calls_dropped - len(calls):
        calls.append(f"  * ... {render.count(more, 'more call')}")
    source = _quoted(render.clip(entry.source, MAX_GLIMPSE_CHARACTERS))
    output = textwrap.indent(render.output_text(entry.result, MAX_GLIMPSE_CHARACTERS), "  ")
    return filter(None, [title, source, *(render.printable(each, one_line=True) for each in calls), output])


def _quoted(source: str) -> str:
    return textwrap.indent(render.printable(source.rstrip("\n")), "  > ", lambda _: True)


class Rewind(SessionTool):
    """Keep only a session's first cells, so that its variables are as they were then; 0 resets it. This is
    the way out if replay has diverged. Files are not rewound. restore undoes it."""

    read_only: ClassVar[bool] = False
    cells: Annotated[int, Meta(ge=0, le=_MAX_COUNT, description="How many to keep.")]

    async def run(self, context: Context) -> Answer:
        backup = await context.change(
            lambda workspace: self.repl(context, workspace).rewind(self.cells),
            repeatable=False,
            check="history",
        )
        done = "Files are unchanged, and restore undoes this." if backup else "Nothing was cut."
        return context.text(f"The session has {render.count(self.cells, 'cell')}. {done}")


class Restore(SessionTool):
    """Undo a session's last rewind or upgrade. Calling it again undoes that."""

    read_only: ClassVar[bool] = False

    async def run(self, context: Context) -> Answer:
        await context.change(
            lambda workspace: self.repl(context, workspace).restore(), repeatable=False, check="history"
        )
        return context.text("Restored. The cells that this replaced are kept, and restore brings them back.")


class Upgrade(SessionTool):
    """Move a session to the newest runtime, when an error says that it needs that. Its cells are replayed,
    and no call is made again. If one would diverge, nothing changes. restore undoes it."""

    read_only: ClassVar[bool] = False

    async def run(self, context: Context) -> Answer:
        backup = await context.change(
            lambda workspace: self.repl(context, workspace).upgrade(on_replay=context.on_replay),
            repeatable=True,
            check="history",
        )
        return context.text(
            "Upgraded. restore undoes this."
            if backup
            else "Nothing to upgrade: it has the newest runtime, or no cells."
        )
