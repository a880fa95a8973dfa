"""The `Workspace` capability."""

import asyncio
import dataclasses
import functools
import math
from typing import Any, ClassVar

from computerd import rpc
from computerd.calls import module_starts
from computerd.config import HOST_MODULE_NAME
from computerd.errors import ComputerdError
from computerd.hosts.module import HostFunction
from computerd.hosts.provided import ProvidedModule
from computerd.rpc import Capability, Fields
from computerd.rpc.structs import Rows
from computerd.server import backup
from computerd.server.api import evals, fields
from computerd.server.api.commands import CommandMethods
from computerd.server.api.files import FilesService
from computerd.server.api.grants import GrantMethods
from computerd.server.api.repl import ReplService
from computerd.server.api.service import PIECE_BYTES
from computerd.server.api.tokens import TokenMethods
from computerd.server.api.waiting import WaitingMethods
from computerd.server.peer import MAX_PROVIDED_MODULES
from computerd.store import history, sessions


class WorkspaceService(CommandMethods, GrantMethods, TokenMethods, WaitingMethods):
    interface = "computer.Workspace"
    narrowing = frozenset({"repl", "files", "readOnly"})
    prompt: ClassVar = {"sessions": PIECE_BYTES, "provide": 0, "describe": 0}

    @rpc.method
    def repl_context(self, name: str = "") -> Fields:
        return {"repl": ReplService(self._access, name)}

    @rpc.method
    def files_context(self) -> Fields:
        return {"files": FilesService(self._access)}

    @rpc.method
    def readOnly_context(self) -> Fields:
        return {"workspace": WorkspaceService(dataclasses.replace(self._access, read_only=True))}

    @rpc.method
    def exec_context(self, **params: Any) -> "asyncio.Future[Fields] | Fields":
        if self._access.read_only and params.get("requestId"):
            raise ComputerdError("readOnly", "a read-only workspace cannot store a request id")
        return evals.submit(self._access, self.tasks, "", **params)

    @rpc.method
    def provide_context(
        self,
        packed: bool,
        callTimeoutMs: int,
        name: str = "",
        functions: list[Fields] | None = None,
        module: Capability = None,
    ) -> None:
        access = self._access
        self._require_writable_here()
        if not HOST_MODULE_NAME.match(name) or module is None:
            raise ComputerdError(
                "invalid", f"a host module needs a capability and a name like ws:NAME, not {name[:80]!r}"
            )
        if access.workspaces.modules.gives(access.name, name):
            raise ComputerdError("exists", f"{name} is defined in the daemon's configuration")
        if len(access.peer.on_close) >= MAX_PROVIDED_MODULES:
            raise ComputerdError("busy", f"a connection may provide {MAX_PROVIDED_MODULES} modules")
        described = [HostFunction(**{"name": "", **function}) for function in functions or []]
        provided = ProvidedModule(
            name,
            described,
            module,
            packed,
            access.peer.caught_up,
            access.peer.calls_to,
            callTimeoutMs or None,
        )
        access.provide(name, provided)

    @rpc.method
    async def sessions_context(self) -> Fields:
        listing = await self._access.open().database.run(sessions.listing)
        newest = self._access.workspaces.pool.runtime().version
        return {"sessions": Rows(listing, functools.partial(_session_info, newest))}

    @rpc.method
    async def describe_context(self) -> Fields:
        workspaces = self._access.workspaces
        workspaces.lease(self._access.name)
        grants = workspaces.grants(self._access.name, self._access.read_only)
        if not grants.read_only:
            await module_starts.list_all(grants.host_modules)
        offer = {
            "hostModules": [
                {"name": name, "functions": [dataclasses.asdict(each) for each in module.functions.values()]}
                for name, module in sorted(grants.host_modules.items())
                if not grants.read_only
            ],
            "sourceModules": sorted(grants.source_modules),
            "builtinModules": sorted(workspaces.pool.ready.builtin_modules),
            "egress": [] if grants.read_only else list(grants.egress),
            "container": grants.container and not grants.read_only,
            "mayApprove": self._access.may_approve,
            "readOnly": self._access.read_only,
            "mounts": sorted(workspaces.config.mounts),
            "timeoutMs": grants.in_force().limits.timeout_ms,
            "maxTimeoutMs": grants.in_force().limits.max_timeout_ms,
            "runtime": workspaces.pool.runtime().version,
        }
        return {"offer": offer}

    @rpc.method
    async def delete_context(self) -> None:
        access = self._access
        access.require_writable()
        access.admit()
        await access.workspaces.delete(access.name)

    @rpc.method
    def history_context(self, since: float, limit: int, packed: bool) -> "asyncio.Task[Fields]":
        async def read() -> Fields:
            entries, following = await self._access.read_record(
                lambda db, running: history.of_workspace(db, since, limit, running)
            )
            return {"entries": fields.history_entries(entries, packed), "next": following}

        if math.isnan(since):
            raise ComputerdError("invalid", "`since` is not a number")
        return self.tasks.spawn(read())

    @rpc.method
    def calls_context(self, start: int, packed: bool, attempt: str = "") -> "asyncio.Task[Fields]":
        async def read() -> Fields:
            actions, following = await self._access.read_record(
                lambda db, _: history.calls(db, attempt, start)
            )
            return {"calls": fields.calls(actions, packed), "next": following}

        return self.tasks.spawn(read())

    @rpc.method
    async def export_context(self, sink: Capability = None) -> None:
        await backup.export(self._access, sink)

    @rpc.method
    async def import_context(self, source: Capability = None) -> None:
        await backup.restore(self._access, source)

    @rpc.method
    async def verify_context(self) -> Fields:
        return {"verdicts": await backup.verify(self._access)}


def _session_info(newest: int, session: sessions.Listed) -> Fields:
    tip = session.tip
    return {
        "name": session.name,
        "cells": tip.cells,
        "backupOf": session.backup_of,
        "runtime": tip.runtime or newest,
    }
