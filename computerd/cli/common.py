"""What the commands share: options, a connected client, exit codes and safe output."""

import asyncio
import contextlib
import errno
import functools
import json
import os
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, TextIO, TypeVar

import click
from click.core import ParameterSource

from computerd.cli.address import address_options as address_options
from computerd.client import DEFAULT_WORKSPACE as DEFAULT_WORKSPACE
from computerd.client import Client, launch
from computerd.client.address import Address
from computerd.client.repl import Repl
from computerd.client.wording import printable
from computerd.client.workspace import Workspace
from computerd.errors import ComputerdError, Disconnected

T = TypeVar("T")
FAILED, USAGE, NO_DAEMON = 1, 2, 3
DEFAULT_SESSION = "main"
COUNT = click.IntRange(0, 2**63 - 1)


def _unless_given(context: click.Context, _: click.Parameter, name: str) -> str:
    return DEFAULT_WORKSPACE if context.get_parameter_source("workspace") is ParameterSource.DEFAULT else name


workspace_option = click.option(
    "-w",
    "--workspace",
    default="default",
    callback=_unless_given,
    metavar="NAME",
    help='The workspace. Default: "default", or the one that the token opens.',
)
session_option = click.option(
    "-s", "--session", default=DEFAULT_SESSION, show_default=True, metavar="NAME", help="The session."
)
timeout_option = click.option(
    "--timeout-ms",
    type=click.IntRange(min=1),
    metavar="N",
    help="A cell's time. Default: the daemon's limit.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


class Failure(click.ClickException):
    """Ends the command with a message."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class BadInput(Failure):
    exit_code = USAGE


class NoDaemon(Failure):
    exit_code = NO_DAEMON


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Turn what can go wrong into a message and an exit code."""
    try:
        yield
    except Disconnected as error:
        raise NoDaemon(str(error)) from None
    except ComputerdError as error:
        raise Failure(error.message) from None
    except OSError as error:
        if error.errno == errno.EPIPE:  # click ends quietly
            raise
        try:
            sys.stdout.flush()
        except OSError:
            discard(sys.stdout)
        raise Failure(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from None


def discard(stream: TextIO) -> None:
    """For a stream that cannot be written. Otherwise Python would fail again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def run(address: Address, work: Callable[[Client], Awaitable[T]], *, start: bool = True) -> T:
    """Await `work` with a connected client. With `start` and no address, the daemon is started if need be."""

    async def connect_and_work() -> T:
        async with launch.connect(address, start=start) as client:
            return await work(client)

    with reporting():
        return asyncio.run(connect_and_work())


def connected(command: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Make a command of `async def command(client, ...)`. It gains --socket and --url.

    Put this decorator nearest to the function.
    """

    @functools.wraps(command)
    def callback(address: Address, **params: Any) -> None:
        run(address, lambda client: command(client, **params))

    return address_options(callback)


async def existing_workspace(client: Client, name: str) -> Workspace:
    """For a command that needs the workspace to exist already, so that a mistyped name creates nothing."""
    may_be_mistyped = name != DEFAULT_WORKSPACE and not client.own_workspace
    if may_be_mistyped and all(each.name != name for each in await client.workspaces()):
        raise Failure(f"there is no workspace {name!r}")
    return client.workspace(name)


async def existing_session(client: Client, workspace: str, name: str) -> Repl:
    found = await existing_workspace(client, workspace)
    repl = found.repl(name)
    listed = name == DEFAULT_SESSION or any(each.name == name for each in await found.sessions())
    if not listed and not (await repl.history_page(limit=1)).entries:  # it may have only failed attempts
        raise Failure(f"there is no session {name!r} in the workspace {found.name!r}")
    return repl


async def count_cells(workspace: Workspace, session: str) -> int:
    return next((each.cells for each in await workspace.sessions() if each.name == session), 0)


def say(text: str, *, err: bool = False, **style: Any) -> None:
    """Print a line of untrusted text. `style` is for `click.style`, and applies on a terminal."""
    stream = sys.stderr if err else sys.stdout
    text = printable(text)
    stream.write(f"{click.style(text, **style) if style and _in_colour(stream) else text}\n")
    stream.flush()


@functools.cache
def _in_colour(stream: Any) -> bool:
    return bool(stream.isatty()) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def print_json(data: object) -> None:
    """One line of ASCII, so it cannot drive a terminal."""
    print(json.dumps(data, allow_nan=False), flush=True)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [[printable(str(cell), one_line=True) for cell in row] for row in [headings, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        say(text) if number else say(text, bold=True)
