"""The two kinds of call: an operation that the workspace's file answers, and a call that goes outside."""

import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from computerd.hosts.module import HostCall


@dataclass(slots=True)
class OperationContext:
    db: sqlite3.Connection
    now_ms: float
    max_bytes: int  # the largest reply that could be delivered: refuse before building a larger one
    free_bytes: int  # how much the workspace may still grow
    source_modules: Mapping[str, str]  # from the configuration: name to text
    host_modules: Mapping[str, Mapping[str, bool]]  # "ws:NAME" to its functions, and whether each yields
    mounts: Mapping[str, str] = field(default_factory=dict)  # as in the configuration


@dataclass(frozen=True, slots=True)
class Operation:
    """`run` gets untrusted arguments from the guest. If it raises, it changed nothing."""

    run: Callable[[OperationContext, list[Any]], Any]
    grows: bool = False  # refused when the workspace is full
    small: bool = False  # it looks up one path, and usually does little more: see `Database.run`


@dataclass(slots=True)
class Outside:
    """A call that leaves the workspace."""

    perform: Callable[[HostCall], Awaitable[Any]]
    may_change_answer: bool = False  # see HostModule
    timeout_ms: int | None = None  # in place of call_timeout_ms
    is_command: bool = False  # an abort waits until the command's changes to files are stored
