"""A client's command: an attempt that makes one call of `ws:container`, and needs no isolate for it."""

import asyncio
import os
from typing import TYPE_CHECKING

from computerd.calls import checked
from computerd.calls.container import request
from computerd.calls.journal import AttemptJournal
from computerd.calls.storage_failure import storage_failure
from computerd.errors import ComputerdError, GuestError
from computerd.protocol import records
from computerd.protocol.records import CellError, Outcome
from computerd.session.attempt import Attempt
from computerd.store.attempts import AttemptRecord

if TYPE_CHECKING:
    from computerd.session.workspace import Workspace


async def run(on_output: request.OnOutput | None, workspace: "Workspace", attempt: Attempt) -> None:
    """The attempt's source is the command, and its input the options of `exec`."""
    asked, limit = attempt.request, workspace.limits.max_payload_bytes
    call, command = await request.check(asked.source, asked.input, limit)
    await workspace.database.opened()
    if attempt.stopped:
        return attempt.refuse(_for_a_command(attempt.stopped))
    attempt.token, started = os.urandom(16).hex(), workspace.clock.steady()
    record = AttemptRecord(attempt.token, "command", "", 0, attempt.request.source, workspace.clock.wall())
    database, limits = workspace.database, workspace.limits
    journal = AttemptJournal(database, database.epoch, limits, record, attempt.key, list)
    journal.note_call(0, call)
    journal.note_action(call)
    context = request.Context(attempt.request.grants, limits, journal, 0, on_output)
    try:
        outcome = await _perform(attempt, command, context)
    finally:
        journal.close()
    record.duration_ms = (workspace.clock.steady() - started) * 1000
    save, size = journal.saving(records.encode(outcome))
    try:
        await database.run(save, writes=True, epoch=journal.epoch, size=size)
    except ComputerdError as error:
        outcome = Outcome(error=storage_failure(error))
    attempt.answer(records.answer(outcome, journal.actions))


async def _perform(attempt: Attempt, command: request.Command, context: request.Context) -> Outcome:
    journal = context.journal

    async def call() -> checked.CheckedAnswer:
        await journal.before_outside_call()
        result = await context.grants.containers.run(command, context)
        return checked.check_answer(request.EXEC, result, 2 * context.limits.max_payload_bytes + 4096)

    calling = asyncio.create_task(call())

    def stop(_: CellError) -> None:
        calling.cancel()

    attempt.on_stop = stop
    await asyncio.wait([calling])
    attempt.on_stop = None
    try:
        answer = calling.result()
    except asyncio.CancelledError:
        assert attempt.stopped
        error = _for_a_command(attempt.stopped)
    except GuestError as failure:
        error = CellError("exception", failure.message, failure.name, code=failure.code or "")
    except ComputerdError as failure:
        error = storage_failure(failure)
    else:
        journal.note_reply(records.Reply(0, answer.packed), answer)
        return Outcome(answer.packed)
    journal.note_reply(records.Reply(0, error=records.CallError(error.message)), None)
    return Outcome(error=error)


def _for_a_command(why: CellError) -> CellError:
    return CellError("cancelled", "The command was cancelled.") if why.kind == "cancelled" else why
