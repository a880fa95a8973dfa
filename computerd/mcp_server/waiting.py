"""A cell that waits: asking the person about its calls, or else telling the model how things stand."""

import contextlib
import dataclasses

from computerd import fairness
from computerd.client import notation, wording
from computerd.client.results import Result
from computerd.client.waiting import PendingCall
from computerd.client.workspace import Workspace
from computerd.errors import ComputerdError
from computerd.mcp_server import outcome
from computerd.mcp_server.pager import call_text
from computerd.mcp_server.person import Verdict
from computerd.mcp_server.tool import Answer, Context
from computerd.protocol import values

FIELDS = {**outcome.FIELDS, "pending": "array"}
MAX_QUESTION_CHARACTERS = 20_000
MAX_LISTED = 20
MAX_PREVIEW_CHARACTERS = 300
_DECLINED = "the person declined"


def ways_on(session: str) -> str:
    check, cancel = (call_text(tool, session=session) for tool in ("outcome", "cancel"))
    return (
        "You cannot answer for the person. Tell the user what is waiting, and do not run the code again. "
        "Until the wait ends this session takes no new cell, but other sessions and the other tools work. "
        "Where your client can ask the person, the outcome tool asks again.\n"
        f"[to learn the outcome later: {check}]\n[to give up: {cancel}]"
    )


async def settle(
    context: Context, session: str, result: Result | None, verdicts: dict[str, Verdict] | None = None
) -> Result | Answer | None:
    """Continues the session's cell for as long as the person answers.

    Gives the cell's last result, or an answer that says that it waits, or None if it ended elsewhere.
    """
    verdicts = verdicts or {}
    while True:
        for id, verdict in verdicts.items():
            result = await _pass_on(context, id, verdict) or result
        if result and not result.is_waiting:
            return result
        if not (calls := await context.ask(lambda workspace: _pending(context, workspace, session))):
            return None
        questions = {} if "cancel" in verdicts.values() else await _questions(context, calls)
        if not questions:
            return await _still_waiting(context, session, result, calls)
        verdicts = await context.person.ask(session, questions)


async def _pending(context: Context, workspace: Workspace, session: str) -> list[PendingCall]:
    """If the cell was answered elsewhere and is running again, this waits until it stops or ends."""
    if calls := await workspace.pending(session):
        return calls
    with contextlib.suppress(ComputerdError):
        await workspace.repl(session).variables(on_replay=context.progress)  # it queues behind the cell
    return await workspace.pending(session)


async def _pass_on(context: Context, id: str, verdict: Verdict) -> Result | None:
    async def answer(workspace: Workspace) -> Result:
        if verdict == "accept":
            return await workspace.approve(id, on_replay=context.progress)
        return await workspace.deny(id, _DECLINED, on_replay=context.progress)

    if verdict == "cancel":
        return None
    try:
        return await context.change(answer, repeatable=True, check="outcome")
    except ComputerdError as error:
        if error.code == "notFound":  # it was answered elsewhere, or its cell has ended
            return None
        message = f"The answer was not taken: {error.message}\nSee the outcome tool."
        raise ComputerdError(error.code, message) from None


async def _questions(context: Context, calls: list[PendingCall]) -> dict[str, str]:
    """A call that is too long to show whole is not asked about, as the person could not check it."""
    calls = [each for each in calls if each.needs_approval]
    if not calls or not context.person.can_be_asked:
        return {}
    if not (await context.ask(lambda workspace: workspace.describe())).may_approve:
        return {}
    exact = await fairness.run(fairness.LARGE_BYTES, lambda: {each.id: _exactly(each) for each in calls})
    return {
        each.id: _question(each, exact[each.id])
        for each in calls
        if len(exact[each.id]) <= MAX_QUESTION_CHARACTERS
    }


def _question(call: PendingCall, text: str) -> str:
    opening = f"Allow this call, made by a cell in the session {wording.quote(call.session)}?"
    ending = "Accept makes the call, once. Decline makes it fail."
    return "\n\n".join(filter(None, (opening, text, wording.visible(call.reason), ending)))


def _exactly(call: PendingCall) -> str:
    return wording.visible(_written(call, None)[: MAX_QUESTION_CHARACTERS + 1])


def _written(call: PendingCall, most: int | None) -> str:
    arguments = notation.value_text(values.pack(call.args), most)[1:-1]
    return f"{wording.printable(call.target, one_line=True)}({arguments})"


async def _still_waiting(
    context: Context, session: str, result: Result | None, calls: list[PendingCall]
) -> Answer:
    listed = calls[:MAX_LISTED]
    lines = await fairness.run(fairness.LARGE_BYTES, lambda: [*map(_line, listed)])
    lines += [f"  ... and {len(calls) - len(listed):,} more"] * (len(calls) > len(listed))
    text = "\n".join(
        ["The cell has not failed, and has not finished. It waits for:", *lines, ways_on(session)]
    )
    answer = Answer([text])
    if result and (result.logs.entries or result.results):
        answer = await outcome.answer(dataclasses.replace(result, error=None), context, text)
    fields = {
        "error": {"kind": "waiting"},
        "pending": [
            {"id": each.id, "target": each.target, "needs_approval": each.needs_approval} for each in listed
        ],
    }
    return dataclasses.replace(answer, fields=answer.fields | fields)


def _line(call: PendingCall) -> str:
    reason = wording.printable(wording.clip(call.reason, MAX_PREVIEW_CHARACTERS), one_line=True)
    what = "a person's approval of" if call.needs_approval else "the answer to"
    return f"  {what} {_written(call, MAX_PREVIEW_CHARACTERS)}{f': {reason}' * bool(reason)} (id {call.id})"
