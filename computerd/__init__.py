"""A durable JavaScript REPL for AI agents. This is its client: start with `connect`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from computerd.client import Client as Client
    from computerd.client import connect as connect
    from computerd.client.blocking import connect_blocking as connect_blocking
    from computerd.client.commands import CommandResult as CommandResult
    from computerd.client.repl import Repl as Repl
    from computerd.client.results import CellError as CellError
    from computerd.client.results import Result as Result
    from computerd.client.waiting import PendingCall as PendingCall
    from computerd.client.workspace import Workspace as Workspace
    from computerd.errors import ComputerdError as ComputerdError
    from computerd.errors import Disconnected as Disconnected
    from computerd.errors import GuestError as GuestError
    from computerd.hosts.module import Wait as Wait
    from computerd.hosts.module import current_call as current_call

# Imported on first use: isolates and the command line import this package too, and need little of it.
_HOMES = {
    "connect": "client",
    "connect_blocking": "client.blocking",
    "Client": "client",
    "Workspace": "client.workspace",
    "Repl": "client.repl",
    "Result": "client.results",
    "CellError": "client.results",
    "CommandResult": "client.commands",
    "ComputerdError": "errors",
    "Disconnected": "errors",
    "GuestError": "errors",
    "current_call": "hosts.module",
    "Wait": "hosts.module",
    "PendingCall": "client.waiting",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'computerd' has no attribute {name!r}")
    return getattr(importlib.import_module(f"computerd.{_HOMES[name]}"), name)
