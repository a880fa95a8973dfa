"""The tool that shows what has run."""

import datetime
import textwrap
from collections.abc import Iterator
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from computerd import fairness
from computerd.client import moments, render, wording
from computerd.client.results import HistoryEntry
from computerd.client.workspace import Workspace
from computerd.errors import ComputerdError
from computerd.mcp_server import outcome
from computerd.mcp_server.pager import Pager, call_text
from computerd.mcp_server.tool import Answer, Context, SessionTool

MAX_GLIMPSE_CHARACTERS = 300
MAX_GLIMPSED_CALLS = 5
MAX_COUNT = 2**32
Position = Annotated[int, Meta(ge=1, le=MAX_COUNT)]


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
                lines += await _glimpsed(entry, f"{_title(entry, with_session=True)}  {when:%F %T}")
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
        lines = [f"Session {wording.quote(repl.name)} has {wording.count(cells, 'cell')}."]
        if runtime := next((each.runtime for each in known if each.name == repl.name), 0):
            lines[0] += f" It keeps runtime {runtime}."
        if others := [
            wording.quote(each.name) for each in known if each.name != repl.name and not each.backup_of
        ]:
            lines[0] += f" Other sessions: {wording.clip(', '.join(others), MAX_GLIMPSE_CHARACTERS)}"
        for entry in page.entries:
            lines += await _glimpsed(entry, _title(entry))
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
        return await fairness.run(_size_of(entries), _in_full, entries, context.pager)


def _size_of(entries: list[HistoryEntry]) -> int:
    return sum(len(each.source) + outcome.size_of(each.result) for each in entries)


def _in_full(entries: list[HistoryEntry], pager: Pager) -> Answer:
    lines, images = [], []
    for entry in entries:
        calls = [f"  * {each.detail}" for each in entry.effects if each.kind in ("call", "more")]
        lines += [_title(entry), _quoted(entry.source), *map(wording.printable, calls)]
        lines.append(outcome.whole_text(entry.result, pager))
        images += outcome.images_of(entry.result)
    return Answer([pager.fit("\n".join(filter(None, lines)))], images=images)


def _title(entry: HistoryEntry, *, with_session: bool = False) -> str:
    return render.entry_title(entry, with_session=with_session, noun="cell ")


async def _glimpsed(entry: HistoryEntry, title: str) -> Iterator[str]:
    return await fairness.run(_size_of([entry]), _glimpse, entry, title)


def _glimpse(entry: HistoryEntry, title: str) -> Iterator[str]:
    calls = [f"  * {each.preview}" for each in entry.result.calls[:MAX_GLIMPSED_CALLS]]
    if more := len(entry.result.calls) + entry.result.calls_dropped - len(calls):
        calls.append(f"  * ... {wording.count(more, 'more call')}")
    source = _quoted(wording.clip(entry.source, MAX_GLIMPSE_CHARACTERS))
    output = textwrap.indent(render.output_text(entry.result, MAX_GLIMPSE_CHARACTERS), "  ")
    return filter(None, [title, source, *(wording.printable(each, one_line=True) for each in calls), output])


def _quoted(source: str) -> str:
    return textwrap.indent(wording.printable(source.rstrip("\n")), "  > ", lambda _: True)


async def latest(context: Context, session: str) -> Answer:
    """The last cell of a session in which none waits."""

    async def read(workspace: Workspace) -> list[HistoryEntry]:
        cells = next((each.cells for each in await workspace.sessions() if each.name == session), 0)
        return (await workspace.repl(session).history_page(max(cells, 1), 2)).entries

    entries = [each for each in await context.ask(read) if each.kind == "cell"]
    if not entries:
        return context.text("No cell waits in this session, and none has run.")
    answer = await outcome.answer(entries[-1].result, context)
    source = _quoted(wording.clip(entries[-1].source, MAX_GLIMPSE_CHARACTERS))
    answer.texts[0] = f"No cell waits. The latest is {_title(entries[-1])}:\n{source}\n{answer.texts[0]}"
    return answer
