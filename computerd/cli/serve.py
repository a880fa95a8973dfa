"""`computerd serve`."""

import asyncio
import contextlib
import importlib
import os
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from computerd import paths
from computerd.errors import ComputerdError

if TYPE_CHECKING:
    from computerd.rpc.wire import Wire
    from computerd.server.http.mcp_servers import App

PATH = click.Path(path_type=Path, readable=False)


@click.command()
@click.option("--state-dir", type=PATH, help="Where workspaces are kept. Default: ~/.local/state/computerd.")
@click.option(
    "--socket",
    "socket_path",
    type=PATH,
    help="The Unix socket to listen on. Default: computerd.sock in $XDG_RUNTIME_DIR or the state folder.",
)
@click.option(
    "--config",
    "config_file",
    type=PATH,
    help="A TOML file. Default: ~/.config/computerd/config.toml, if any.",
)
def serve(state_dir: Path | None, socket_path: Path | None, config_file: Path | None) -> None:
    """Run the daemon in the foreground.

    On SIGTERM, Ctrl-C or `computerd stop` it finishes the cells it has accepted, and exits.
    On SIGHUP or `computerd reload` it reads its configuration again.
    COMPUTERD_STATE_DIR, COMPUTERD_SOCKET and the XDG variables change the defaults.
    """
    if sys.platform != "linux":
        advice = "Run it in a Linux container or virtual machine."
        raise click.ClickException(
            f"computerd's daemon needs Linux for its sandbox, and this is {sys.platform}. {advice}"
        )
    from computerd import config  # here, so that --help need not load the daemon
    from computerd.server import serve as daemon

    try:
        settings = config.load(config_file or paths.config_file())
        socket_path = socket_path or paths.sockets(state_dir)[0]
        daemon.serve(state_dir or paths.state_dir(), socket_path, settings, config_file, _mcp_application)
    except (ComputerdError, config.ConfigError, OSError) as error:
        raise click.ClickException(str(error)) from None
    sys.stderr.flush()
    os._exit(0)  # a host function's thread that ignored its abort must not keep us


@contextlib.asynccontextmanager
async def _mcp_application(wire: "Wire", workspace: str) -> AsyncIterator["App"]:
    """The SDK takes most of a second to load, so the first request to /mcp loads it, on a thread."""
    http = await asyncio.to_thread(importlib.import_module, "computerd.mcp_server.http")
    async with http.application(wire, workspace) as app:
        yield app
