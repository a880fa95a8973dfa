"""Where a call goes, and whether it may: files, imports, the network, host modules and their streams."""

import asyncio
import functools
import sqlite3
import time
from collections.abc import Iterator, Mapping
from typing import Any

from computerd.calls import fetch, files, imports, streams
from computerd.calls.checked import READ, CheckedCall
from computerd.calls.container import request as container
from computerd.calls.grants import Grants
from computerd.calls.journal import AttemptJournal
from computerd.calls.module_starts import ModuleStarts
from computerd.calls.operation import Operation, OperationContext, Outside
from computerd.config import Limits
from computerd.errors import GuestError
from computerd.protocol import records

OPERATIONS = {
    f"{prefix}.{name}": operation
    for prefix, module in (("fs", files), ("import", imports))
    for name, operation in module.OPERATIONS.items()
}
NO_TIMEOUT_MS = 1 << 32


class Routes:
    def __init__(self, grants: Grants, limits: Limits, journal: AttemptJournal, runtime: int) -> None:
        self._grants = grants
        self._limits = limits
        self._journal = journal
        self._answers_killed_commands = not 0 < runtime <= 3  # their child_process expects ABORT_ERR
        self.streams = streams.Streams()
        self.module_starts = ModuleStarts(grants.host_modules)

    def start(self, call: records.Call, checked: CheckedCall) -> "asyncio.Future[Any] | Outside":
        """Start a call that the workspace's file answers, or say how to make one that leaves it."""
        operation, args = OPERATIONS.get(call.target), checked.args
        if operation is None:
            outside = self._outside(call, args)
            self._journal.note_action(checked)
            return outside
        if call.target == READ:
            return self._journal.read(lambda db: self._run(operation, db, args), len(call.args))
        if checked.action:
            if self._grants.read_only:
                raise GuestError("EROFS: read-only file system", code="EROFS")
            self._journal.note_action(checked)
        answer = functools.partial(
            self._journal.run,
            lambda db: self._run(operation, db, args),
            writes=bool(checked.action),
            size=len(call.args) if operation.small else None,
        )
        if call.target.startswith("import."):
            return self.module_starts.before_import(call.target, args, answer)
        return answer()

    def _run(self, operation: Operation, db: sqlite3.Connection, args: list[Any]) -> Any:
        limits, grants = self._limits, self._grants
        free = limits.max_workspace_bytes - self._journal.database.used_bytes
        if operation.grows and free <= 0:
            limit = f"max_workspace_bytes is {limits.max_workspace_bytes}"
            raise GuestError(f"ENOSPC: the workspace is full: {limit}", code="ENOSPC")
        offered = _Offered(grants)
        now, most = time.time() * 1000, limits.max_payload_bytes
        context = OperationContext(db, now, most, max(free, 0), grants.source_modules, offered, grants.mounts)
        return operation.run(context, args)

    def _outside(self, call: records.Call, args: list[Any]) -> Outside:
        grants, target = self._grants, call.target
        if grants.read_only:
            raise GuestError(
                f"{target}: a read-only workspace has no host modules or network", code="ERR_ACCESS_DENIED"
            )
        if target == records.FETCH:
            limit = self._limits.max_payload_bytes
            return Outside(
                lambda _: fetch.request(
                    args, workspace=grants.workspace, in_force=grants.in_force, max_bytes=limit
                )
            )
        if target in (streams.NEXT, streams.CLOSE):
            return self.streams.using(target, args)
        name, _, function = target.partition("#")
        if target == container.EXEC and name not in grants.host_modules:
            container.require_grant(grants)
            command = container.parse(args)
            context = container.Context(
                grants, self._limits, self._journal, call.seq, None, self._answers_killed_commands
            )
            # It has a timeout of its own, which gives a result.
            return Outside(
                lambda _: grants.containers.run(command, context), timeout_ms=NO_TIMEOUT_MS, is_command=True
            )
        try:
            module = grants.host_modules[name]
        except KeyError:
            message = f"{name} is not available: its provider has gone, or it was never configured"
            raise GuestError(message, code="ERR_MODULE_UNAVAILABLE") from None
        if function not in module.functions:
            raise GuestError(f"{name} no longer has a function '{function}'", code="ERR_MODULE_UNAVAILABLE")
        if module.functions[function].yields:
            return self.streams.opening(target, module, function, args)
        perform = functools.partial(module.call, function, args)
        return Outside(perform, module.may_change_answer, module.call_timeout_ms)


class _Offered(Mapping[str, Mapping[str, bool]]):
    """Host modules as the import resolver sees them.

    The container can be imported without its grant, so that calling it can say how to get one.
    """

    def __init__(self, grants: Grants) -> None:
        self._grants = grants

    def __getitem__(self, name: str) -> Mapping[str, bool]:
        modules = self._grants.host_modules
        if name == container.MODULE and name not in modules:
            return {container.FUNCTION: False}
        return {each.name: each.yields for each in modules[name].functions.values()}

    def __iter__(self) -> Iterator[str]:
        return iter({*self._grants.host_modules, *[container.MODULE] * self._grants.container})

    def __len__(self) -> int:
        return sum(1 for _ in self)
