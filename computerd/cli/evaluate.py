"""`computerd eval` and `computerd exec`."""

import asyncio
import contextlib
import json
import math
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, BinaryIO, TypeVar

import click
import webencodings

from computerd.cli import common
from computerd.cli.output import CellOutput, pending_json, pending_text
from computerd.client import Client, render
from computerd.client.address import Address
from computerd.client.results import Result
from computerd.client.waiting import PendingCall
from computerd.errors import Disconnected
from computerd.protocol import plain, values

T = TypeVar("T")
Calls = list[PendingCall]
WAITING = 4  # the exit status
HOW_TO_ANSWER = "In the same workspace, answer with `computerd approve`, `deny` or `respond`, or `cancel`."
MAX_FILE_BYTES = 64 << 20  # more than any request can hold
CANCELLED = (
    "cancelled. Unless it had just finished, the cell leaves the session's variables as they were. "
    "Its file writes and calls stay done: `computerd log` lists them."
)


def read_text(file: BinaryIO) -> str:
    """UTF-8, or what a byte order mark says."""
    name = "standard input" if file is sys.stdin.buffer else file.name
    with common.reporting():
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise common.Failure(f"{name} is larger than {MAX_FILE_BYTES >> 20} MiB")
    try:
        return webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise common.BadInput(f"{name} is not valid text at line {line}: save it as UTF-8") from None


def _source(code: str | None, file: BinaryIO | None) -> str:
    if file and code is None:
        return read_text(file)
    if file or code is None:
        raise click.UsageError("Give one of CODE, -f FILE, or - for standard input.")
    return read_text(sys.stdin.buffer) if code == "-" else code


def _not_empty(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text == "":  # an unset shell variable, which would silently stand for no id
        raise click.BadParameter("it is empty.")
    return text


request_id_option = click.option(
    "--request-id",
    metavar="ID",
    callback=_not_empty,
    help="Repeating an ID with the same code runs nothing, and prints the first result.",
)


def _running_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        common.json_option,
        request_id_option,
        common.timeout_option,
        click.option("-f", "--file", type=click.File("rb"), metavar="FILE", help="Read the code from FILE."),
        common.workspace_option,
        common.address_options,
        click.argument("code", required=False),
    ):
        command = option(command)
    return command


async def until_interrupted(work: Coroutine[Any, Any, T], client: Client, cancelled: str = CANCELLED) -> T:
    """Ctrl-C cancels this one cell, and no other client's."""
    task = asyncio.create_task(work)
    loop = asyncio.get_running_loop()
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        loop.add_signal_handler(signal.SIGINT, task.cancel)
    try:
        return await task
    except asyncio.CancelledError:
        pass
    finally:
        loop.remove_signal_handler(signal.SIGINT)
    with contextlib.suppress(Disconnected):
        await client.round_trip()  # disconnecting before the daemon has heard would cancel nothing
    raise common.Failure(cancelled)


def run_and_report(
    address: Address,
    as_json: bool,
    start: Callable[[Client, CellOutput], Coroutine[Any, Any, Result]],
    list_pending: Callable[[Client], Awaitable[Calls]] | None = None,
) -> None:
    output = CellOutput()

    async def run(client: Client) -> tuple[Result, Calls]:
        result = await until_interrupted(start(client, output), client)
        return result, await list_pending(client) if list_pending and result.is_waiting else []

    try:
        result, calls = common.run(address, run)
    finally:
        output.clear_progress()
    with common.reporting():
        if as_json:
            listed = {"pending": list(map(pending_json, calls))} if result.is_waiting else {}
            common.print_json(render.result_json(result) | listed)
        else:
            output.finish(result)
            tell_how_to_answer(calls)
    exit_for(result)


def tell_how_to_answer(calls: Calls) -> None:
    if calls:
        common.say("\n".join([*(pending_text(each.id, each) for each in calls), HOW_TO_ANSWER]), err=True)


def exit_for(result: Result) -> None:
    if result.error:
        sys.exit(WAITING if result.is_waiting else common.FAILED)


@click.command("eval")
@_running_options
@common.session_option
def evaluate(
    code: str | None,
    file: BinaryIO | None,
    address: Address,
    workspace: str,
    session: str,
    timeout_ms: int | None,
    request_id: str | None,
    as_json: bool,
) -> None:
    """Run one cell in a session, and print its value.

    The cell is CODE, a file, or standard input if CODE is -. What it declares stays for later cells; if
    it fails, the variables are as they were, and the writes and calls that stay done are listed. Its
    logs appear as it runs, and Ctrl-C cancels it. If it waits for a person, its pending calls are listed,
    and the exit status is 4.

    \b
      computerd eval 'const n = 6'
      computerd eval --json 'n * 7'
    """
    source = _source(code, file)
    run_and_report(
        address,
        as_json,
        lambda client, output: (
            client.workspace(workspace)
            .repl(session)
            .eval(
                source,
                timeout_ms,
                request_id,
                on_log=None if as_json else output.log,
                on_replay=output.replaying,
            )
        ),
        lambda client: client.workspace(workspace).pending(session),
    )


@click.command("exec")
@_running_options
@click.option("--input", "input_text", metavar="JSON", help="The argument for the default export.")
@click.option("--input-file", type=click.File("rb"), metavar="FILE", help="Read that JSON from FILE, or -.")
def execute(
    code: str | None,
    file: BinaryIO | None,
    address: Address,
    workspace: str,
    timeout_ms: int | None,
    request_id: str | None,
    as_json: bool,
    input_text: str | None,
    input_file: BinaryIO | None,
) -> None:
    """Run an ES module once, outside any session.

    The module is CODE, a file, or standard input if CODE is -. Its default export is called with the
    input, and the result is printed. It can use the workspace's files and host modules.

    \b
      computerd exec --input '{"n": 21}' 'export default (x) => x.n * 2'
    """
    if input_file and input_text is not None:
        raise click.UsageError("Give --input or --input-file, not both.")
    if input_file is sys.stdin.buffer and (code == "-" or file is input_file):
        raise click.UsageError("Standard input can hold the code or the input, not both.")
    source = _source(code, file)
    argument = _parse_input(read_text(input_file) if input_file else input_text)
    run_and_report(
        address,
        as_json,
        lambda client, output: client.workspace(workspace).exec(
            source,
            argument,
            timeout_ms=timeout_ms,
            request_id=request_id,
            on_log=None if as_json else output.log,
        ),
    )


def _parse_input(text: str | None) -> Any:
    if text is None:
        return None
    value = parse_json(text, "input")
    # The client takes None for "no input". So JSON's null is sent as undefined, which arrives as null.
    return values.UNDEFINED_VALUE if value is None else value


def parse_json(text: str, what: str) -> Any:
    try:
        value = json.loads(text, parse_float=_finite, parse_constant=_finite)
        return plain.Walk(sys.maxsize).normalize(value)
    except plain.NotPlain as error:
        raise common.BadInput(f"in the {what}, {error}") from None
    except (ValueError, RecursionError) as error:
        raise common.BadInput(f"the {what} is not JSON: {error}") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number
