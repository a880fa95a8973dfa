"""`computerd sh`."""

import os
import shlex
import sys
from typing import BinaryIO

import click

from computerd.cli import common, evaluate
from computerd.cli.output import ByteOutput
from computerd.client import Client
from computerd.client.address import Address
from computerd.client.commands import CommandResult

CANCELLED = "cancelled. The changes to files that the command had made are kept."
MAX_STDIN_BYTES = 64 << 20


class _Printer:
    """After a failed write the command still runs to its end, so that its changes to files are whole."""

    def __init__(self) -> None:
        self._outputs = {"stdout": ByteOutput(sys.stdout), "stderr": ByteOutput(sys.stderr)}

    def __call__(self, name: str, data: bytes) -> None:
        try:
            self._outputs[name].write(data)
        except OSError:
            common.discard(getattr(sys, name))

    def finish(self) -> None:
        """Raises OSError if output was lost, unless its reader had left, as `head` does."""
        for name, output in self._outputs.items():
            self(name, b"")
            if output.error and not isinstance(output.error, BrokenPipeError):
                raise output.error


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals and name not in os.environ:
        raise click.BadParameter(
            f"give NAME=VALUE, or the name of a variable of yours, not {text!r}.", param_hint="-e"
        )
    return name, value if equals else os.environ[name]


@click.command("sh", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="COMMAND [ARGUMENT]...", nargs=-1, required=True)
@common.address_options
@common.workspace_option
@click.option("--cwd", metavar="PATH", help="Where it starts. Default: /workspace.")
@click.option(
    "-e", "--env", multiple=True, metavar="NAME[=VALUE]", help="Set a variable, or pass one of yours."
)
@click.option("--stdin", type=click.File("rb"), metavar="FILE", help="Give it FILE as input, or - for yours.")
@click.option("--timeout-ms", type=click.IntRange(min=1), metavar="N", help="Default: the daemon's limit.")
@evaluate.request_id_option
@common.json_option
def sh(
    words: tuple[str, ...],
    address: Address,
    workspace: str,
    cwd: str | None,
    env: tuple[str, ...],
    stdin: BinaryIO | None,
    timeout_ms: int | None,
    request_id: str | None,
    as_json: bool,
) -> None:
    """Run a command on the workspace's files, in its container.

    One argument is a line for bash. Several are a program and its arguments. Options come first. The
    output appears as it is written, and the exit status is the command's.

    \b
      computerd sh 'grep -r TODO . | wc -l'
      computerd sh -w shop npm test
    """
    command, variables = words[0] if len(words) == 1 else shlex.join(words), dict(map(_variable, env))
    with common.reporting():
        data = stdin.read(MAX_STDIN_BYTES) if stdin else None

    printer = _Printer()

    async def run(client: Client) -> CommandResult:
        running = client.workspace(workspace).sh(
            command,
            cwd=cwd,
            env=variables,
            stdin=data,
            timeout_ms=timeout_ms,
            request_id=request_id,
            on_output=None if as_json else printer,
        )
        return await evaluate.until_interrupted(running, client, CANCELLED)

    result = common.run(address, run)
    with common.reporting():
        printer.finish()
        if as_json:
            fields = ("exit_code", "stdout", "stderr", "timed_out", "output_files", "calls_dropped")
            calls = [{"target": each.target, "preview": each.preview} for each in result.calls]
            common.print_json({name: getattr(result, name) for name in fields} | {"calls": calls})
    sys.exit(result.exit_code)
