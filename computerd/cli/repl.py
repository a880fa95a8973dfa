"""`computerd repl`."""

import asyncio
import sys

import click

from computerd.cli import common
from computerd.cli.evaluate import exit_for, read_text, tell_how_to_answer, until_interrupted
from computerd.cli.output import CellOutput
from computerd.client import Client
from computerd.client.address import Address
from computerd.client.reconnect import new_request_id, reconnecting
from computerd.client.results import Result


@click.command()
@common.address_options
@common.workspace_option
@common.session_option
@common.timeout_option
def repl(address: Address, workspace: str, session: str, timeout_ms: int | None) -> None:
    """Work in a session interactively.

    Everything that you declare is still there next time, even after a crash. Type .help for keys and
    commands. Piped input is run as one cell, whose value is the last line printed.
    """
    with common.reporting():
        if sys.stdin.isatty():
            from computerd.cli.terminal.conversation import converse  # prompt_toolkit is slow to import

            asyncio.run(converse(address, workspace, session, timeout_ms))
            return
        source = read_text(sys.stdin.buffer)
        if source.strip():
            exit_for(asyncio.run(_run_piped(address, workspace, session, timeout_ms, source)))


async def _run_piped(
    address: Address, workspace: str, session: str, timeout_ms: int | None, source: str
) -> Result:
    output, request_id = CellOutput(), new_request_id()

    async def evaluate(client: Client) -> Result:
        target = client.workspace(workspace).repl(session)
        work = target.eval(source, timeout_ms, request_id, on_log=output.log, on_replay=output.replaying)
        return await until_interrupted(work, client)

    async with reconnecting(address, output.reconnecting) as connection:
        result = await connection.call(evaluate)
        output.finish(result)
        if result.is_waiting:
            tell_how_to_answer(
                await connection.call(lambda client: client.workspace(workspace).pending(session))
            )
    return result
