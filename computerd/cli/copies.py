"""`computerd export` and `computerd import`."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import click
from click.core import ParameterSource

from computerd.cli import common
from computerd.cli.progress import Progress
from computerd.client import Client, documents, wording

FORMAT_OF_SUFFIX = {".ipynb": "notebook", ".js": "script", ".mjs": "script"}
DOCUMENTS = {"notebook": documents.notebook, "script": documents.script}


@click.command()
@click.argument("file", default="-", type=click.Path(dir_okay=False, readable=False, allow_dash=True))
@click.option(
    "--format",
    "form",
    type=click.Choice(["workspace", *DOCUMENTS]),
    help="Default: notebook for FILE.ipynb, script for FILE.js, else workspace.",
)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@common.workspace_option
@common.session_option
@common.connected
async def export(
    client: Client, file: str, form: str | None, force: bool, workspace: str, session: str
) -> None:
    """Save a workspace, or a session as a notebook or script.

    A workspace is saved as one consistent SQLite file with all its sessions and files, while it stays in
    use; `import` restores it. FILE appears whole or not at all. Without FILE, standard output is used.

    \b
      computerd export -w demo demo.db
      computerd export -w demo -s main analysis.ipynb
    """
    form = form or FORMAT_OF_SUFFIX.get(Path(file).suffix.lower(), "workspace")
    if form in DOCUMENTS:
        repl = await common.existing_session(client, workspace, session)
        with _destination(file, force) as output:
            on_terminal = output.isatty()
            async for piece in DOCUMENTS[form](repl):
                output.write((wording.printable(piece) if on_terminal else piece).encode())
        return
    if click.get_current_context().get_parameter_source("session") is not ParameterSource.DEFAULT:
        raise common.BadInput("one session is exported with --format notebook or --format script")
    with _destination(file, force) as output:
        if output.isatty():
            raise common.BadInput("a workspace is a binary file: give FILE, or redirect the output")
        with Progress() as progress:
            await client.workspace(workspace).export_to(progress.counting(output))


@contextlib.contextmanager
def _destination(file: str, force: bool) -> Iterator[BinaryIO]:
    if file == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif os.path.exists(file) and not os.path.isfile(file):  # a pipe or a device
        with open(file, "wb") as stream:
            yield stream
    else:
        try:
            with _whole_file(Path(os.path.realpath(file)), force) as stream:
                yield stream
        except FileExistsError:
            raise common.Failure(f"{file} exists: add --force to replace it") from None
        except OSError as error:
            if error.filename:
                error.filename = file  # not the draft's name
            raise


@contextlib.contextmanager
def _whole_file(path: Path, replace: bool) -> Iterator[BinaryIO]:
    """The file is private to its owner, and gets its name only once it is whole and on disk."""
    if not replace and path.exists():
        raise FileExistsError
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".computerd-")
    try:
        with open(descriptor, "wb") as stream:
            yield stream
            stream.flush()
            os.fsync(descriptor)
        if not replace:
            with contextlib.suppress(PermissionError):  # the file system has no hard links
                os.link(draft, path)  # unlike a rename, it refuses a file that has appeared meanwhile
        if replace or not path.exists():
            os.replace(draft, path)
        elif not path.samefile(draft):
            raise FileExistsError
    finally:
        Path(draft).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # not every folder can be read or synced
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@click.command("import")
@click.argument("file", type=click.File("rb"))
@common.workspace_option
@common.connected
async def import_workspace(client: Client, file: BinaryIO, workspace: str) -> None:
    """Create a workspace from an export.

    FILE may be - for standard input. The workspace must not exist yet, and appears whole or not at all.

    \b
      computerd import -w restored demo.db
    """
    created = client.workspace(workspace)
    with Progress() as progress:
        await created.import_from(progress.counting(file))
    common.say(f"Imported {created.name!r}, with {wording.count(len(await created.sessions()), 'session')}.")
