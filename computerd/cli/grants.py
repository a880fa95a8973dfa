"""Commands that give a workspace grants, show them and take them away."""

import dataclasses
import os
import sys
from collections.abc import Sequence

import click

from computerd.cli import common
from computerd.client import Client
from computerd.client.address import Address
from computerd.client.workspace import Workspace

MAX_SECRET_BYTES = 1 << 16
egress_option = click.option(
    "--egress", multiple=True, metavar="ORIGIN", help="An origin to reach, such as https://api.example.com."
)
container_option = click.option("--container", is_flag=True, help="Running commands in the container.")


@click.command()
@common.workspace_option
@egress_option
@container_option
@click.option(
    "--header",
    "headers",
    nargs=2,
    multiple=True,
    metavar="ORIGIN NAME",
    help="A secret header for that origin. Its value is asked for, or is the next line of standard input.",
)
@click.option(
    "--header-env",
    "from_env",
    nargs=3,
    multiple=True,
    metavar="ORIGIN NAME VARIABLE",
    help="The same, with the value of an environment variable.",
)
@click.option("--limit", "limits", multiple=True, metavar="KEY=N", help="A limit of its own.")
@common.address_options
def grant(
    workspace: str,
    egress: Sequence[str],
    container: bool,
    headers: Sequence[tuple[str, str]],
    from_env: Sequence[tuple[str, str, str]],
    limits: Sequence[str],
    address: Address,
) -> None:
    """Add to what a workspace may do, at once and for good.

    \b
      computerd grant -w acme --egress https://api.example.com --limit timeout_ms=5000
      echo "Bearer $KEY" | computerd grant -w acme --header https://api.example.com Authorization
    """
    if not (egress or container or headers or from_env or limits):
        raise common.BadInput("say what to grant: --egress, --container, --header, --header-env or --limit")
    numbers = dict(map(_limit, limits))
    secrets: dict[str, dict[str, str]] = {}
    for origin, name in headers:
        secrets.setdefault(origin, {})[name] = _read_secret(origin, name)
    for origin, name, variable in from_env:
        if variable not in os.environ:  # it is not quoted, in case the value was given by mistake
            raise common.BadInput(f"the environment has no variable of the name that is given for {name}")
        secrets.setdefault(origin, {})[name] = os.environ[variable]

    async def work(client: Client) -> None:
        found = client.workspace(workspace)
        await found.grant(
            egress=egress, container=container or None, headers=secrets, limits=numbers, add=True
        )
        await _show(found)

    common.run(address, work)


@click.command()
@common.workspace_option
@egress_option
@container_option
@click.option("--header", "headers", nargs=2, multiple=True, metavar="ORIGIN NAME", help="A secret header.")
@click.option("--limit", "limits", multiple=True, metavar="KEY", help="A limit of its own.")
@click.option("--all", "everything", is_flag=True, help="All its grants. Its tokens stay.")
@common.connected
async def revoke(
    client: Client,
    workspace: str,
    egress: Sequence[str],
    container: bool,
    headers: Sequence[tuple[str, str]],
    limits: Sequence[str],
    everything: bool,
) -> None:
    """Take grants away from a workspace, at once.

    What the configuration grants is taken away there. For a token, use `token revoke`.
    """
    if everything == bool(egress or container or headers or limits):
        raise common.BadInput("give either --all, or some of --egress, --container, --header and --limit")
    found = await common.existing_workspace(client, workspace)
    if everything:
        await found.revoke_all()
    else:
        names = {origin: [name for at, name in headers if at == origin] for origin, _ in headers}
        await found.revoke(egress=egress, container=container, headers=names, limits=limits)
    await _show(found)


@click.command()
@common.workspace_option
@common.json_option
@common.connected
async def grants(client: Client, workspace: str, as_json: bool) -> None:
    """Show a workspace's grants, without the values of headers."""
    found = client.workspace(workspace)
    if as_json:
        common.print_json(dataclasses.asdict(await found.granted()))
    else:
        await _show(found)


async def _show(workspace: Workspace) -> None:
    granted = await workspace.granted()
    own = [
        *(("egress", origin) for origin in granted.egress),
        *[("container", "yes")] * granted.container,
        *(("header", f"{origin} {name}") for origin, names in granted.headers.items() for name in names),
        *(("limit", f"{name}={value}") for name, value in granted.limits.items()),
    ]
    configured = [
        *(("egress", origin) for origin in granted.configured_egress),
        *[("container", "yes")] * granted.configured_container,
    ]
    rows = [*((*each, "grant") for each in own), *((*each, "configuration") for each in configured)]
    if rows:
        common.print_table(("KIND", "WHAT", "FROM"), rows)
    else:
        common.say(f"The workspace {workspace.name!r} has no grants.")


def _limit(text: str) -> tuple[str, int]:
    name, _, number = text.partition("=")
    try:
        return name.strip(), int(number)
    except ValueError:
        raise common.BadInput(
            f"--limit takes a key and a whole number, as in timeout_ms=5000, not {text!r}"
        ) from None


def _read_secret(origin: str, name: str) -> str:
    if ":" in name:
        raise common.BadInput("--header takes only the name. The value comes from standard input")
    return read_unseen(f"{name} for {origin}")


def read_unseen(what: str) -> str:
    """One line, typed without echo or taken from standard input, so that no list of processes shows it."""
    if sys.stdin.isatty():
        return str(click.prompt(what, hide_input=True, err=True)).strip()
    if line := sys.stdin.buffer.readline(MAX_SECRET_BYTES).decode("utf-8-sig", "replace").strip():
        return line
    raise common.BadInput(f"standard input has no line with the value of {what}")
