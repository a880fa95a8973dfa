"""`computerd serve`."""

import os
import sys
from pathlib import Path

import click

from computerd import config, paths
from computerd.daemon import serve as daemon
from computerd.errors import ComputerdError


@click.command()
@click.option("--state-dir", type=click.Path(path_type=Path), help="Where workspaces are kept.")
@click.option("--socket", "socket_path", type=click.Path(path_type=Path), help="The Unix socket to listen on.")
@click.option("--config", "config_file", type=click.Path(path_type=Path), help="A TOML configuration file.")
def serve(state_dir: Path | None, socket_path: Path | None, config_file: Path | None) -> None:
    """Run the daemon in the foreground, until SIGTERM or `computerd stop`."""
    try:
        settings = config.load(config_file or paths.config_file())
        daemon.serve(state_dir or paths.state_dir(), socket_path or paths.sockets(state_dir)[0], settings)
    except (ComputerdError, config.ConfigError, OSError) as error:
        raise click.ClickException(str(error)) from None
    sys.stderr.flush()
    os._exit(0)  # a host function's thread that ignored its abort must not keep us
