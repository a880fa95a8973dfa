"""The `computerd` command."""

import click

from computerd.cli.serve import serve


@click.group()
def main() -> None:
    """A durable JavaScript REPL for AI agents."""


main.add_command(serve)
