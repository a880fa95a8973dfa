"""The tools that run cells and look at sessions."""

import asyncio
import time
from typing import Annotated, ClassVar

from msgspec import UNSET, Meta, UnsetType

from computerd import fairness
from computerd.client import wording
from computerd.client.reconnect import RESTART_SECONDS, new_request_id
from computerd.client.results import Result
from computerd.mcp_server import description, history, outcome, waiting
from computerd.mcp_server.person import Verdict
from computerd.mcp_server.tool import Answer, Context, SessionTool, Tool

BUSY_PAUSE_SECONDS = 0.1
WAY_OUT = 'Use the rewind tool, which can be undone ({"cells": 0} starts afresh), or another session.'
_ADVICE = {
    "timeout": "Pass a larger timeout_ms, or do the work in several cells.",
    "diverged": WAY_OUT,
    "interrupted": "Check what those calls did before you run it again.",
}


class Eval(SessionTool):
    read_only: ClassVar[bool] = False
    fields: ClassVar = waiting.FIELDS
    code: Annotated[str, Meta(description="JavaScript source.")]
    timeout_ms: Annotated[int, Meta(ge=1)] | UnsetType = UNSET

    async def run(self, context: Context) -> Answer:
        return await conclude(context, self.session or context.session, await self._evaluate(context))

    async def _evaluate(self, context: Context) -> Result:
        """A daemon that is about to restart answers `busy`, so we try again under the same request id."""
        request_id, deadline = new_request_id(), time.monotonic() + RESTART_SECONDS
        while True:
            result = await context.change(
                lambda ws: self.repl(context, ws).eval(
                    self.code, self.timeout_ms or None, request_id, on_replay=context.progress
                ),
                repeatable=True,
                check="history",
            )
            is_busy = result.error and result.error.kind == "busy" and result.error.code != "waiting"
            if not is_busy or time.monotonic() > deadline:
                return result
            await asyncio.sleep(BUSY_PAUSE_SECONDS)


async def conclude(
    context: Context, session: str, result: Result | None, verdicts: dict[str, Verdict] | None = None
) -> Answer:
    """The answer for a cell, once the person has been asked about whatever it waits for."""
    ended = await waiting.settle(context, session, result, verdicts)
    if isinstance(ended, Answer):
        return ended
    if ended is None:
        return await history.latest(context, session)
    advice = _ADVICE.get(ended.error.kind, "") if ended.error else ""
    if ended.error and (ended.error.kind, ended.error.code) == ("busy", "waiting"):
        advice = waiting.ways_on(session)
    return await outcome.answer(ended, context, advice)


class Outcome(SessionTool):
    """For a cell that was left waiting: what it still waits for, or else how it ended. Nothing runs again."""

    read_only: ClassVar[bool] = False  # the person may be asked, and the cell then goes on
    fields: ClassVar = waiting.FIELDS

    async def run(self, context: Context) -> Answer:
        return await conclude(context, self.session or context.session, None)


class Cancel(SessionTool):
    """Give up a session's waiting or running cell. It fails, and no call that awaits approval is made.
    Without `session`, this also kills the commands that sh is running."""

    read_only: ClassVar[bool] = False

    async def run(self, context: Context) -> Answer:
        commands = [] if self.session else list(context.commands)
        for command in commands:
            command.cancel()
        await context.change(lambda ws: self.repl(context, ws).cancel(), repeatable=True, check="outcome")
        text = "No cell waits or runs in the session now. What one had already done stays done."
        if commands:
            text += f" Cancelled {wording.count(len(commands), 'command')} of sh."
        elif context.commands:
            text += " sh is still running a command: to kill it, call cancel without a session."
        return context.text(text)


class ReadOutput(Tool):
    """Read what an answer cut, by the id in its note. Nothing runs again."""

    id: str
    offset: Annotated[int, Meta(ge=0, description="In characters.")] = 0

    async def run(self, context: Context) -> Answer:
        texts, images = await fairness.run(fairness.LARGE_BYTES, context.pager.read, self.id, self.offset)
        return Answer(texts, images=images)


class Describe(Tool):
    """What cells can use right now: host functions with their docs, modules, network and limits."""

    search: Annotated[str, Meta(description="Only the host functions that match these words.")] = ""

    async def run(self, context: Context) -> Answer:
        offer = await context.ask(lambda workspace: workspace.describe())
        if self.search:
            return context.text(
                await fairness.run(description.size_of(offer), description.matching, offer, self.search)
            )
        return context.text(await fairness.run(description.size_of(offer), description.in_full, offer))


class Variables(SessionTool):
    """List a session's top-level variables, with types and previews."""

    async def run(self, context: Context) -> Answer:
        variables = await context.ask(
            lambda workspace: self.repl(context, workspace).variables(on_replay=context.progress)
        )
        lines = [
            wording.printable(f"{each.name}: {each.type} = {each.preview}", one_line=True)
            for each in variables
        ]
        return context.text("\n".join(lines) or "No variables.")


class Rewind(SessionTool):
    """Keep only a session's first cells, so that its variables are as they were then; 0 resets it. This is
    the way out if replay has diverged. Files are not rewound. restore undoes it."""

    read_only: ClassVar[bool] = False
    cells: Annotated[int, Meta(ge=0, le=history.MAX_COUNT, description="How many to keep.")]

    async def run(self, context: Context) -> Answer:
        backup = await context.change(
            lambda workspace: self.repl(context, workspace).rewind(self.cells),
            repeatable=False,
            check="history",
        )
        done = "Files are unchanged, and restore undoes this." if backup else "Nothing was cut."
        return context.text(f"The session has {wording.count(self.cells, 'cell')}. {done}")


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
            lambda workspace: self.repl(context, workspace).upgrade(on_replay=context.progress),
            repeatable=True,
            check="history",
        )
        return context.text(
            "Upgraded. restore undoes this."
            if backup
            else "Nothing to upgrade: it has the newest runtime, or no cells."
        )
