"""`computerd mcp`."""

import asyncio
import signal

import click

from computerd.cli import common
from computerd.client.address import Address


@click.command()
@common.socket_option
@common.workspace_option
@common.session_option
@click.option(
    "--max-characters",
    type=click.IntRange(min=1000),
    default=12_000,
    show_default=True,
    metavar="N",
    help="About the most text in one answer. The model can ask for the rest.",
)
def mcp(socket_path: Address, workspace: str, session: str, max_characters: int) -> None:
    """Serve a workspace to an MCP client.

    The client runs this command and speaks on its standard input and output. Most are set up with:

    \b
      {"mcpServers": {"computerd": {"command": "computerd", "args": ["mcp"]}}}

    The tool `eval` runs cells, in --session unless the call names another.
    """
    from computerd.mcp_server import server  # the SDK takes most of a second to import

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # nothing else interrupts the SDK's read of the input
    asyncio.run(server.serve_stdio(socket_path, workspace, session, max_characters))
