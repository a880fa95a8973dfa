"""Commands that list, check and delete workspaces and what is in them."""

import dataclasses
import sys
import textwrap
from typing import Any

import click

from computerd.cli import common
from computerd.client import Client, wording
from computerd.client.address import Address
from computerd.client.results import CellError, Verdict
from computerd.errors import ComputerdError

yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask. Needed outside a terminal.")


@click.command()
@common.json_option
@common.connected
async def workspaces(client: Client, as_json: bool) -> None:
    """List the workspaces and their sizes on disk."""
    listing = await client.workspaces()
    if as_json:
        common.print_json([dataclasses.asdict(each) for each in listing])
    else:
        common.print_table(("WORKSPACE", "BYTES"), [(each.name, f"{each.bytes:,}") for each in listing])


@click.command()
@click.option("-w", "--workspace", metavar="NAME", help="Only this workspace. Default: all of them.")
@common.json_option
@common.connected
async def verify(client: Client, workspace: str | None, as_json: bool) -> None:
    """Check that every session still replays.

    Each is replayed from its source, which fires no effect and changes nothing. Exits 1 if one diverges or
    cannot be read. Run this with a new version, on a copy, before you upgrade.
    """
    workspace = client.own_workspace if workspace is None else workspace
    names = [each.name for each in await client.workspaces()] if workspace is None else [workspace]
    verdicts: list[dict[str, Any]] = []
    for name in names:
        try:
            found = [dataclasses.asdict(each) for each in await client.workspace(name).verify()]
        except ComputerdError as refusal:  # one damaged file must not hide the others
            if refusal.code in ("notFound", "invalid") and workspace is not None:
                raise
            error = CellError("crashed", refusal.message, code=refusal.code)
            found = [] if refusal.code == "notFound" else [dataclasses.asdict(Verdict("", 0, error))]
        for verdict in found:
            verdicts.append({"workspace": name, **verdict})
            if not as_json:
                _print_verdict(**verdicts[-1])
    failed = sum(bool(verdict["error"]) for verdict in verdicts)
    if as_json:
        common.print_json(verdicts)
    else:
        common.say(
            f"{len(verdicts) - failed:,} ok, {failed:,} failed, in {wording.count(len(names), 'workspace')}."
        )
    if failed:
        sys.exit(common.FAILED)


def _print_verdict(workspace: str, session: str, cells: int, error: dict[str, Any] | None) -> None:
    what = f"{workspace!r} {session!r}: {wording.count(cells, 'cell')}" if session else repr(workspace)
    if error:
        common.say(f"FAILED {what}\n{textwrap.indent(error['message'], '       ')}", fg="red")
    else:
        common.say(f"ok     {what}")


@click.group()
def delete() -> None:
    """Delete a session or a workspace for good."""


@delete.command("session")
@click.argument("name")
@common.address_options
@common.workspace_option
@yes_option
def delete_session(name: str, address: Address, workspace: str, yes: bool) -> None:
    """Delete a session, its backups and its failed attempts.

    Files belong to the workspace, and stay. To empty a session in a way that can be undone, use `reset`.
    """
    _confirm(f"the session {name!r} of the workspace {workspace!r}, with its backups", yes)

    async def work(client: Client) -> None:
        await (await common.existing_session(client, workspace, name)).delete()

    common.run(address, work)


@delete.command("workspace")
@click.argument("name")
@common.address_options
@yes_option
def delete_workspace(name: str, address: Address, yes: bool) -> None:
    """Delete a workspace, with all its sessions and files.

    `export` makes a copy to keep.
    """
    _confirm(f"the workspace {name!r}, with all its sessions and files", yes)
    common.run(address, lambda client: client.workspace(name).delete())


def _confirm(what: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise common.BadInput(f"add --yes to delete {what}")
    click.confirm(f"Delete {what}?", abort=True, err=True)
