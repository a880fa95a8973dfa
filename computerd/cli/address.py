"""The options that say which daemon a command uses: a socket, or a URL and a token."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from computerd.client.address import Address, is_url

F = TypeVar("F", bound=Callable[..., Any])
TOKEN_VARIABLE = "COMPUTERD_TOKEN"
MAX_TOKEN_FILE_BYTES = 4096


def address_options(command: F) -> F:
    """Gives the command the parameter `address`. No option takes a token, since `ps` would show it."""
    early: dict[str, Any] = {"is_eager": True, "expose_value": False, "callback": _remember}
    for option in (
        click.option(
            "--token-file",
            metavar="PATH",
            envvar="COMPUTERD_TOKEN_FILE",
            help=f"A file with the token for --url. Default: the token in ${TOKEN_VARIABLE}.",
            **early,
        ),
        click.option(
            "--url",
            metavar="URL",
            envvar="COMPUTERD_URL",
            help="A daemon that serves HTTP. Default: $COMPUTERD_URL.",
            **early,
        ),
        click.option(
            "--socket",
            "address",
            metavar="PATH",
            callback=_choose,
            help="The daemon's socket. Default: your own daemon's.",
        ),
    ):
        command = option(command)
    return command


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    context.meta[f"computerd.{option.name}"] = value


def _choose(context: click.Context, _: click.Parameter, socket: str | None) -> Address:
    """An option on the command line overrules the environment."""
    url, token_file = context.meta["computerd.url"], context.meta["computerd.token_file"]
    typed = {
        name
        for name in ("url", "token_file")
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }
    if socket is not None:
        if "url" in typed:
            raise click.UsageError("give --socket or --url, not both")
        url = socket if is_url(socket) else None
    if url is None:
        if "token_file" in typed:
            raise click.UsageError("--token-file needs --url")
        return None if socket is None else Path(socket)
    token = os.environ.get(TOKEN_VARIABLE) if token_file is None else _read_token(token_file)
    if not token:
        raise click.UsageError(f"a URL needs a token: set {TOKEN_VARIABLE}, or give --token-file")
    from computerd.client.remote import Remote  # a socket's client need not load its libraries

    try:
        return Remote(url, token)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _read_token(path: str) -> str:
    """The error leaves the path out, in case it was the token itself."""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_TOKEN_FILE_BYTES).decode("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise click.UsageError(f"the token's file cannot be read: {error.strerror}") from None
