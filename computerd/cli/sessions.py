"""Commands that list, branch, rewind and upgrade sessions."""

import contextlib
import dataclasses
import shlex
from collections.abc import Callable, Iterator

import click

from computerd.cli import common
from computerd.cli.common import connected, json_option, session_option, workspace_option
from computerd.cli.output import CellOutput
from computerd.client import Client, wording
from computerd.client.results import Variable

FILES_STAY = "Files belong to the workspace and were not rewound."


@click.command()
@workspace_option
@json_option
@connected
async def sessions(client: Client, workspace: str, as_json: bool) -> None:
    """List a workspace's sessions and their backups, with the runtime that each keeps."""
    listing = await (await common.existing_workspace(client, workspace)).sessions()
    if as_json:
        common.print_json([dataclasses.asdict(each) for each in listing])
    else:
        rows = [(each.name, each.cells, each.backup_of or "", each.runtime) for each in listing]
        common.print_table(("SESSION", "CELLS", "BACKUP OF", "RUNTIME"), rows)


@click.command("vars")
@workspace_option
@session_option
@json_option
@connected
async def variables(client: Client, workspace: str, session: str, as_json: bool) -> None:
    """List a session's variables, with types and previews.

    This looks at a copy of the heap, and leaves no trace in the session.
    """
    repl = await common.existing_session(client, workspace, session)
    with _showing_replay() as on_replay:
        listing = await repl.variables(on_replay=on_replay)
    if as_json:
        common.print_json([dataclasses.asdict(each) for each in listing])
    else:
        print_variables(listing)


def print_variables(listing: list[Variable]) -> None:
    common.print_table(("NAME", "TYPE", "VALUE"), [(each.name, each.type, each.preview) for each in listing])


@click.command()
@click.argument("name")
@click.option("--at", type=common.COUNT, metavar="COUNT", help="Take only the first COUNT cells.")
@workspace_option
@session_option
@json_option
@connected
async def fork(
    client: Client, name: str, at: int | None, workspace: str, session: str, as_json: bool
) -> None:
    """Copy a session to a new one called NAME.

    Files belong to the workspace, so the two sessions share them.
    """
    await (await common.existing_session(client, workspace, session)).fork(name, at)
    cells = await common.count_cells(client.workspace(workspace), name)
    if as_json:
        common.print_json({"session": name, "cells": cells})
    else:
        common.say(f"Created {name!r} from {wording.count(cells, 'cell')} of {session!r}. They share files.")


@click.command()
@click.argument("count", type=common.COUNT)
@workspace_option
@session_option
@json_option
@connected
async def rewind(client: Client, count: int, workspace: str, session: str, as_json: bool) -> None:
    """Keep only a session's first COUNT cells.

    This is also the way out of a divergence. The old log becomes a backup, which `restore` brings back.
    Files belong to the workspace and are not rewound.
    """
    backup = await (await common.existing_session(client, workspace, session)).rewind(count)
    _report(workspace, session, count, backup, as_json)


@click.command()
@workspace_option
@session_option
@json_option
@connected
async def reset(client: Client, workspace: str, session: str, as_json: bool) -> None:
    """Empty a session.

    The same as `rewind 0`: `restore` undoes it, and files are not rewound.
    """
    _report(workspace, session, 0, await client.workspace(workspace).repl(session).reset(), as_json)


@click.command()
@click.argument("backup", required=False)
@workspace_option
@session_option
@json_option
@connected
async def restore(client: Client, backup: str | None, workspace: str, session: str, as_json: bool) -> None:
    """Undo a rewind, a reset or an upgrade.

    BACKUP, by default the newest, becomes the session, and the log that it replaces becomes a backup.
    `sessions` lists them. Files do not change.
    """
    replaced = await (await common.existing_session(client, workspace, session)).restore(backup)
    cells = await common.count_cells(client.workspace(workspace), session)
    _report(workspace, session, cells, replaced, as_json)


@click.command()
@workspace_option
@session_option
@json_option
@connected
async def upgrade(client: Client, workspace: str, session: str, as_json: bool) -> None:
    """Move a session to the newest runtime.

    A session keeps the JavaScript runtime that it began with. This replays it in the newest, which fires no
    effect, and changes nothing if a cell would diverge. The old log becomes a backup: `restore` undoes it.
    """
    repl = await common.existing_session(client, workspace, session)
    with _showing_replay() as on_replay:
        backup = await repl.upgrade(on_replay=on_replay)
    runtime = (await client.workspace(workspace).describe()).runtime
    if as_json:
        common.print_json({"session": session, "runtime": runtime, "backup": backup})
    elif backup:
        undo = f"The log as it was is kept as {backup!r}. To undo: {_undo_command(workspace, session)}"
        common.say(f"{session!r} now has runtime {runtime}.\n{undo}")
    else:
        common.say(f"{session!r} already has the newest runtime, {runtime}.")


@contextlib.contextmanager
def _showing_replay() -> Iterator[Callable[[int, int], None]]:
    output = CellOutput()
    try:
        yield output.replaying
    finally:
        output.clear_progress()


def _report(workspace: str, session: str, cells: int, backup: str | None, as_json: bool) -> None:
    if as_json:
        common.print_json({"session": session, "cells": cells, "backup": backup})
    else:
        common.say(rewound_text(session, cells, backup, _undo_command(workspace, session)))


def _undo_command(workspace: str, session: str) -> str:
    undo = ["computerd", "restore"]
    undo += ["-w", workspace] if workspace != common.DEFAULT_WORKSPACE else []
    undo += ["-s", session] if session != common.DEFAULT_SESSION else []
    return shlex.join(undo)


def rewound_text(session: str, cells: int, backup: str | None, undo: str) -> str:
    state = f"{session!r} has {wording.count(cells, 'cell')}."
    if backup is None:
        return f"{state} No cell was cut."
    return f"{state} {FILES_STAY}\nThe log as it was is kept as {backup!r}. To undo: {undo}"
