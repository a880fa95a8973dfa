"""`computerd mcp`."""

import asyncio
import contextlib
import gc
import importlib
import signal

import click

from computerd.cli import common
from computerd.client import launch
from computerd.client.address import Address
from computerd.errors import Disconnected


@click.command()
@common.address_options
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
def mcp(address: Address, workspace: str, session: str, max_characters: int) -> None:
    """Serve a workspace to an MCP client.

    The client runs this command and speaks on its standard input and output. Most are set up with:

    \b
      {"mcpServers": {"computerd": {"command": "computerd", "args": ["mcp"]}}}

    The tool `eval` runs cells, in --session unless the call names another.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # nothing else interrupts the SDK's read of the input
    asyncio.run(_serve(address, workspace, session, max_characters))


async def _serve(address: Address, workspace: str, session: str, max_characters: int) -> None:
    """Importing the SDK and starting a daemon each take about half a second, so they happen together."""
    starting = asyncio.create_task(_start_daemon_unless_given(address))
    try:
        await asyncio.to_thread(_import_server)
        from computerd.mcp_server import server

        await server.serve_stdio(address, workspace, session, max_characters)
    finally:
        starting.cancel()


async def _start_daemon_unless_given(address: Address) -> None:
    if address is None:
        with contextlib.suppress(Disconnected):  # the first tool call tries again, and reports why
            async with launch.connect():
                pass


def _import_server() -> None:
    """The SDK defines hundreds of pydantic models, and we use few. So each is compiled at its first use."""
    gc.disable()  # importing makes many objects and little garbage
    import pydantic

    pydantic.BaseModel.model_config["defer_build"] = True
    importlib.import_module("computerd.mcp_server.server")
    gc.freeze()
    gc.enable()
