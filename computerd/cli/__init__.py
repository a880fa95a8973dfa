"""The `computerd` command."""

import atexit
import gc
import importlib
import io
import os
import sys

import click

# Each command and its module, which is imported only when needed so that `eval` starts fast.
SECTIONS = {
    "Run code": {"repl": "repl", "eval": "evaluate", "exec": "evaluate", "sh": "sh", "mcp": "mcp"},
    "Sessions": {
        "sessions": "sessions",
        "vars": "sessions",
        "log": "history",
        "fork": "sessions",
        "rewind": "sessions",
        "reset": "sessions",
        "restore": "sessions",
        "upgrade": "sessions",
    },
    "Cells that wait": dict.fromkeys(["pending", "approve", "deny", "respond", "cancel"], "waiting"),
    "Workspaces": {
        "workspaces": "workspaces",
        "fs": "fs",
        "export": "copies",
        "import": "copies",
        "verify": "workspaces",
        "delete": "workspaces",
    },
    "Access": {"grant": "grants", "grants": "grants", "revoke": "grants", "token": "tokens"},
    "The daemon": {
        "serve": "serve",
        "status": "control",
        "reload": "control",
        "stop": "control",
        "schema": "control",
        "cluster": "cluster",
    },
}
MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        members = vars(importlib.import_module(f"{__name__}.{MODULES[cmd_name]}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, MODULES))
        for title, names in SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (name.ljust(width), each.get_short_help_str(80))
                        for name, each in commands.items()
                        if each
                    ]
                )


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="computerd", message="%(package)s %(version)s")
def main() -> None:
    """A durable JavaScript REPL for AI agents.

    Without --socket, a command starts your daemon if it is not running.

    Exit status: 0 done, 1 the cell or request failed, 2 bad usage, 3 no daemon answers, 4 the cell waits.
    """
    atexit.register(gc.freeze)  # the collections at exit would take a tenth of an eval's time
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
