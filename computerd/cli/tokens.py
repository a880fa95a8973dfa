"""`computerd token`: making, listing and revoking bearer tokens."""

import dataclasses
import re
from datetime import datetime

import click

from computerd.cli import common
from computerd.cli.grants import read_unseen
from computerd.client import Client
from computerd.client.address import Address
from computerd.client.moments import UNIT_SECONDS
from computerd.client.tokens import TokenInfo

only_option = click.option("-w", "--workspace", metavar="NAME", help="Only this workspace's. Default: any.")


@click.group()
def token() -> None:
    """Make, list and revoke the tokens that open the daemon over HTTP."""


@token.command()
@click.option("-w", "--workspace", metavar="NAME", help="The one workspace that it opens. Default: default.")
@click.option("--admin", is_flag=True, help="An administrator's token, which does all that the socket does.")
@click.option("--read-only", is_flag=True, help="It changes no file and no log.")
@click.option("--may-approve", is_flag=True, help="It may answer the calls that wait for a person.")
@click.option("--label", default="", metavar="TEXT", help="For you to know it by, in `token list`.")
@click.option("--expires-in", metavar="TIME", help="Such as 90s, 15m, 12h or 30d. Default: never.")
@common.connected
async def create(
    client: Client,
    workspace: str | None,
    admin: bool,
    read_only: bool,
    may_approve: bool,
    label: str,
    expires_in: str | None,
) -> None:
    """Print a new token. It cannot be shown again."""
    seconds = None if expires_in is None else _seconds(expires_in)
    if not admin:
        found = client.workspace(common.DEFAULT_WORKSPACE if workspace is None else workspace)
        common.say(
            await found.create_token(read_only, may_approve=may_approve, label=label, expires_in=seconds)
        )
    elif workspace is not None or read_only or may_approve:
        raise common.BadInput("--admin cannot be narrowed by --workspace, --read-only or --may-approve")
    else:
        common.say(await client.create_token(label=label, expires_in=seconds))


@token.command("list")
@only_option
@common.json_option
@common.connected
async def list_tokens(client: Client, workspace: str | None, as_json: bool) -> None:
    """List the tokens that have not ended."""
    tokens = await (client if workspace is None else client.workspace(workspace)).tokens()
    if as_json:
        common.print_json([dataclasses.asdict(each) for each in tokens])
    else:
        common.print_table(("ID", "WORKSPACE", "RIGHTS", "CREATED", "EXPIRES", "LABEL"), [*map(_row, tokens)])


@token.command()
@click.argument("which", metavar="ID")
@only_option
@common.address_options
def revoke(which: str, workspace: str | None, address: Address) -> None:
    """End a token and its open connections.

    Give its id or its text, or - to read the text from standard input.
    """
    given = read_unseen("the token") if which == "-" else which
    common.run(
        address,
        lambda client: (client if workspace is None else client.workspace(workspace)).revoke_token(given),
    )


def _seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)", text)
    if not found or not float(found[1]):
        raise common.BadInput(f"--expires-in takes a time such as 90s, 15m, 12h or 30d, not {text!r}")
    return float(found[1]) * UNIT_SECONDS[found[2] or "s"]


def _row(info: TokenInfo) -> tuple[str, ...]:
    def when(seconds: float | None) -> str:
        return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}" if seconds else "never"

    rights = "read-only" if info.read_only else "write, approve" if info.may_approve else "write"
    opens = (info.workspace, rights) if info.workspace else ("", "administrator")
    return info.id, *opens, when(info.created_at), when(info.expires_at), info.label
