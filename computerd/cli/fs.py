"""`computerd fs`: a workspace's files."""

import dataclasses
import stat
import sys
import time

import click

from computerd.cli import common, fs_get, fs_put
from computerd.cli.common import connected, existing_workspace, workspace_option
from computerd.cli.progress import Progress
from computerd.client import Client
from computerd.client.files import FileEntry
from computerd.client.wording import printable

TYPE_LETTERS = {"file": "-", "directory": "d", "symlink": "l"}

# Copies are always recursive. The flag is accepted because people type it out of habit.
ignored_recursive_option = click.option("-r", "--recursive", is_flag=True, hidden=True, expose_value=False)


@click.group()
def fs() -> None:
    """List, read, copy and remove a workspace's files.

    Paths in a workspace are absolute, or relative to /workspace. No command waits for a running cell.
    """


def _line(entry: FileEntry, long: bool) -> str:
    name = printable(entry.path, one_line=True) + ("/" if entry.kind == "directory" else "")
    if not long:
        return name
    if entry.target:
        name += f" -> {printable(entry.target, one_line=True)}"
    mode = TYPE_LETTERS[entry.kind] + stat.filemode(entry.mode)[1:]
    return (
        f"{mode} {entry.size:>11} {time.strftime('%Y-%m-%d %H:%M', time.localtime(entry.modified_at))} {name}"
    )


@fs.command()
@click.argument("path", default=".")
@click.option("-l", "long", is_flag=True, help="Show modes, sizes and times.")
@click.option("-r", "-R", "--recursive", is_flag=True, help="List what is in directories too.")
@common.json_option
@workspace_option
@connected
async def ls(client: Client, workspace: str, path: str, long: bool, recursive: bool, as_json: bool) -> None:
    """List a directory, or one file."""
    files = (await existing_workspace(client, workspace)).fs
    top = await files.stat(path, follow=False)
    if top.kind == "directory":
        entries = await files.list(path, recursive=recursive)
    else:
        entries = [dataclasses.replace(top, path=path)]
    entries.sort(key=lambda entry: entry.path.split("/"))
    if as_json:
        common.print_json([dataclasses.asdict(entry) for entry in entries])
    elif entries:
        common.say("\n".join(_line(entry, long) for entry in entries))


@fs.command()
@click.argument("paths", nargs=-1, required=True)
@workspace_option
@connected
async def cat(client: Client, workspace: str, paths: tuple[str, ...]) -> None:
    """Write files to standard output. On a terminal, control characters are shown as escapes."""
    files = (await existing_workspace(client, workspace)).fs
    for path in paths:
        await fs_get.to_stdout(files, path)


@fs.command()
@click.argument("local")
@click.argument("remote", default=".")
@ignored_recursive_option
@workspace_option
@connected
async def put(client: Client, workspace: str, local: str, remote: str) -> None:
    """Copy a file or a tree into the workspace.

    If REMOTE is a directory or ends in "/", the copy goes inside it. Missing directories are made.
    LOCAL may be "-" for standard input, and "DIR/." copies what is in DIR.
    """
    files = client.workspace(workspace).fs
    with Progress() as progress:
        if local == "-":
            await files.upload(remote, progress.counting(sys.stdin.buffer), parents=True)
            return
        skipped = await fs_put.put(files, local, remote, progress)
    for problem in skipped:
        common.say(f"skipped {printable(problem, one_line=True)}", err=True)
    if skipped:
        raise common.Failure(f"all but {len(skipped)} of the entries were copied")


@fs.command()
@click.argument("remote")
@click.argument("local", default=".")
@ignored_recursive_option
@workspace_option
@connected
async def get(client: Client, workspace: str, remote: str, local: str) -> None:
    """Copy a file or a tree out of the workspace.

    If LOCAL is a directory or ends in "/", the copy goes inside it. LOCAL may be "-" for standard
    output, and "DIR/." copies what is in DIR. Nothing is written through a symbolic link in the copy.
    """
    files = (await existing_workspace(client, workspace)).fs
    if local == "-":
        await fs_get.to_stdout(files, remote)
        return
    with Progress() as progress:
        await fs_get.get(files, remote, local, progress)


@fs.command()
@click.argument("paths", nargs=-1, required=True)
@click.option("-r", "-R", "--recursive", is_flag=True, help="Remove directories and what is in them.")
@click.option("-f", "--force", is_flag=True, help="Ignore paths that do not exist.")
@workspace_option
@connected
async def rm(client: Client, workspace: str, paths: tuple[str, ...], recursive: bool, force: bool) -> None:
    """Remove files, for good."""
    files = (await existing_workspace(client, workspace)).fs
    for path in paths:
        if not recursive and await fs_put.is_directory(files, path, follow=False):
            raise common.Failure(f"{path} is a directory: pass -r to remove it and what is in it")
        await files.remove(path, recursive=recursive, force=force)
