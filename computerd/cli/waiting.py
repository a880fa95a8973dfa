"""Commands that list and answer the calls which cells wait for."""

import sys
from collections.abc import Callable, Coroutine
from typing import Any, BinaryIO

import click

from computerd.cli import common, evaluate
from computerd.cli.output import CellOutput, pending_json, pending_text
from computerd.client import Client
from computerd.client.address import Address
from computerd.client.results import Result
from computerd.client.workspace import Workspace


@click.command()
@common.workspace_option
@click.option("-s", "--session", metavar="NAME", help="Only this session's. Default: all.")
@common.json_option
@common.connected
async def pending(client: Client, workspace: str, session: str | None, as_json: bool) -> None:
    """List the calls that cells wait for, with their whole arguments."""
    calls = await (await common.existing_workspace(client, workspace)).pending(session)
    if as_json:
        common.print_json(list(map(pending_json, calls)))
    elif calls:
        common.say("\n".join(pending_text(each.id, each) for each in calls))
    else:
        common.say("No call is waiting.", err=True, dim=True)


def _answering_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in common.json_option, common.workspace_option, common.address_options:
        command = option(command)
    return click.argument("call_id", metavar="ID")(command)


def _answer(
    method: Callable[..., Coroutine[Any, Any, Result]],
    *args: Any,
    call_id: str,
    address: Address,
    workspace: str,
    as_json: bool,
) -> None:
    async def start(client: Client, output: CellOutput) -> Result:
        found = await common.existing_workspace(client, workspace)
        on_log = None if as_json else output.log
        return await method(found, call_id, *args, on_log=on_log, on_replay=output.replaying)

    async def still_pending(client: Client) -> evaluate.Calls:
        cell = call_id.partition(":")[0]
        return [each for each in await client.workspace(workspace).pending() if each.id.startswith(cell)]

    evaluate.run_and_report(address, as_json, start, still_pending)


@click.command()
@_answering_options
def approve(**options: Any) -> None:
    """Make a waiting call, and continue its cell.

    The call is made once, with the arguments that `computerd pending` shows. The cell's result is printed
    as by `computerd eval`.
    """
    _answer(Workspace.approve, **options)


@click.command()
@_answering_options
@click.argument("reason", default="")
def deny(reason: str, **options: Any) -> None:
    """Make a waiting call throw, and continue its cell.

    The error has the code ERR_DENIED, and REASON in its message.
    """
    _answer(Workspace.deny, reason, **options)


@click.command(context_settings={"ignore_unknown_options": True})  # for a negative number
@_answering_options
@click.argument("value", metavar="[JSON]", required=False)
@click.option("-f", "--file", type=click.File("rb"), metavar="FILE", help="Read the JSON from FILE.")
def respond(value: str | None, file: BinaryIO | None, **options: Any) -> None:
    """Make a waiting call return a value, and continue its cell.

    The value is JSON, a file, or standard input if JSON is -. The call's function is not called.

    \b
      computerd respond ID '"blue"'
    """
    if (file is None) == (value is None):
        raise click.UsageError("Give one of JSON, -f FILE, or - for standard input.")
    text = value if value not in (None, "-") else evaluate.read_text(file or sys.stdin.buffer)
    _answer(Workspace.respond, evaluate.parse_json(text or "", "value"), **options)


@click.command()
@common.workspace_option
@common.session_option
@common.connected
async def cancel(client: Client, workspace: str, session: str) -> None:
    """Fail a session's waiting cell, and its running and queued ones."""
    found = await common.existing_workspace(client, workspace)
    was_waiting = await found.pending(session)
    await found.repl(session).cancel()
    if not was_waiting:
        common.say(
            f"No cell was waiting in the session {session!r} of {found.name!r}. Any that ran are cancelled.",
            err=True,
        )
