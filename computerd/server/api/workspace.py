"""The `Computer` and `Workspace` capabilities. The schema specifies what each method means."""

import asyncio
import dataclasses
import os
from collections.abc import Callable
from importlib import metadata
from typing import Any, ClassVar

from computerd import rpc
from computerd.config import HOST_MODULE_NAME
from computerd.errors import ComputerdError
from computerd.hosts.module import HostFunction
from computerd.hosts.provided import ProvidedModule
from computerd.protocol import nodes, plain, values
from computerd.protocol.steps import Steps
from computerd.rpc import Capability, Fields
from computerd.rpc.pace import Pace
from computerd.rpc.structs import Rows
from computerd.server import backup
from computerd.server.access import WorkspaceAccess
from computerd.server.api.files import FilesService
from computerd.server.api.repl import ReplService
from computerd.server.api.service import PIECE_BYTES, ClientService, WorkspaceBound
from computerd.server.peer import Peer
from computerd.session.workspaces import Workspaces
from computerd.store import format, sessions

MAX_PROVIDED_MODULES = 1000  # for one connection


class ComputerService(ClientService):
    interface = "computer.Computer"
    narrowing = frozenset({"workspace"})
    prompt: ClassVar = {"workspaces": PIECE_BYTES, "status": 0, "stop": 0}

    def __init__(
        self, workspaces: Workspaces, peer: Peer, connections: Callable[[], int], stop: Callable[[], None]
    ) -> None:
        super().__init__(peer, Pace(workspaces.traffic, ""))
        self._workspaces = workspaces
        self._connections = connections
        self._stop = stop

    def _admit(self) -> None:
        if refusal := self._peer.refusal:
            raise ComputerdError(refusal.code, refusal.message)

    @rpc.method
    def workspace_context(self, name: str = "", caller: str = "") -> Fields:
        if refusal := self._peer.refusal:
            return {"workspace": Refusing(refusal)}
        return {
            "workspace": WorkspaceService(
                WorkspaceAccess(self._workspaces, self._peer, name, caller.partition(":")[0])
            )
        }

    @rpc.method
    async def workspaces_context(self) -> Fields:
        self._admit()
        sizes = await asyncio.to_thread(self._workspaces.folder.sizes)
        return {"workspaces": Rows(list(sizes), lambda name: {"name": name, "bytes": sizes[name]})}

    @rpc.method
    def status_context(self) -> Fields:
        self._admit()
        pool = self._workspaces.pool
        ready = pool.ready
        status = {
            "version": metadata.version("computerd"),
            "pid": os.getpid(),
            "stateDir": os.fsencode(self._workspaces.folder.path).decode(errors="replace"),
            "runtime": ready.fingerprint,
            "sandbox": [
                {"name": name, "on": on, "problem": ready.problems.get(name, "")}
                for name, on in ready.layers.items()
            ],
            "connections": self._connections(),
            "openWorkspaces": len(self._workspaces.open),
            "isolates": max(pool.living() - 1, 0),
        }
        return {"status": status}

    @rpc.method
    def stop_context(self) -> None:
        self._admit()
        if not self._peer.is_operator:
            raise ComputerdError("denied", "only the daemon's own user and root may stop it")
        self._stop()


class Refusing(rpc.Server):
    """Stands for any capability of a connection that was turned away, so that pipelined calls learn why."""

    def __init__(self, refusal: ComputerdError, what: str = "workspace") -> None:
        self.interface = f"computer.{what.title()}"
        self._refusal = refusal

    def __getattr__(self, name: str) -> Any:
        if not name.endswith("_context"):
            raise AttributeError(name)
        narrowed = {"repl_context": "repl", "files_context": "files", "readOnly_context": "workspace"}.get(
            name
        )

        def answer(_: object, **params: object) -> Fields:
            if narrowed:
                return {narrowed: Refusing(self._refusal, narrowed)}
            raise ComputerdError(self._refusal.code, self._refusal.message)

        return rpc.method(answer).__get__(self)


class WorkspaceService(WorkspaceBound):
    interface = "computer.Workspace"
    narrowing = frozenset({"repl", "files", "readOnly"})
    queueing = frozenset({"exec", "provide", "delete"})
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
    def exec_context(
        self, input: Fields | None = None, **params: Any
    ) -> "Steps[asyncio.Future[Fields] | Fields]":
        limit, packed = self._access.workspaces.config.limits.max_payload_bytes, b""
        try:
            value, walk = (yield from nodes.from_field(input)), plain.Walk(limit)
            if value != values.UNDEFINED_VALUE:
                packed = yield from walk.pack((yield from walk.normalize(value)))
        except plain.TooLarge:
            raise ComputerdError("invalid", f"the input is larger than max_payload_bytes ({limit})") from None
        except (ValueError, TypeError) as error:
            raise ComputerdError("invalid", f"in the input, {error}") from None
        if self._access.read_only and params.get("requestId"):
            raise ComputerdError("readOnly", "a read-only workspace cannot store a request id")
        return self._access.evaluate("", input=packed, **params)

    @rpc.method
    def provide_context(
        self, packed: bool, name: str = "", functions: list[Fields] | None = None, module: Capability = None
    ) -> None:
        access = self._access
        access.require_writable()
        access.workspaces.folder.claim(access.name)
        if not HOST_MODULE_NAME.match(name) or module is None:
            raise ComputerdError(
                "invalid", f"a host module needs a capability and a name like ws:NAME, not {name[:80]!r}"
            )
        if name in access.workspaces.config.modules:
            raise ComputerdError("exists", f"{name} is defined in the daemon's configuration")
        if len(access.peer.on_close) >= MAX_PROVIDED_MODULES:
            raise ComputerdError("busy", f"a connection may provide {MAX_PROVIDED_MODULES} modules")
        described = [HostFunction(**{"name": "", **function}) for function in functions or []]
        provided = ProvidedModule(name, described, module, packed, access)
        everywhere = access.workspaces.provided
        everywhere.setdefault(access.name, {})[name] = provided

        def withdraw() -> None:
            if everywhere.get(access.name, {}).get(name) is provided:
                del everywhere[access.name][name]
                if not everywhere[access.name]:
                    del everywhere[access.name]

        access.peer.on_close[access.name, name] = withdraw

    @rpc.method
    async def sessions_context(self) -> Fields:
        listing = await self._access.open().database.run(sessions.listing)
        return {"sessions": Rows(listing, lambda row: {"name": row[0], "cells": row[1], "backupOf": row[2]})}

    @rpc.method
    def describe_context(self) -> Fields:
        workspaces = self._access.workspaces
        workspaces.folder.claim(self._access.name)
        grants = workspaces.grants(self._access.name, self._access.read_only)
        offer = {
            "hostModules": [
                {"name": name, "functions": [dataclasses.asdict(each) for each in module.functions.values()]}
                for name, module in sorted(grants.host_modules.items())
                if not grants.read_only
            ],
            "sourceModules": sorted(grants.source_modules),
            "builtinModules": sorted(workspaces.pool.ready.builtin_modules),
            "egress": [] if grants.read_only else list(grants.egress),
            "timeoutMs": workspaces.config.limits.timeout_ms,
            "maxTimeoutMs": workspaces.config.limits.max_timeout_ms,
        }
        return {"offer": offer}

    @rpc.method
    async def delete_context(self) -> None:
        access = self._access
        access.require_writable()
        access.workspaces.admit(access.name, access.caller)
        path = access.workspaces.folder.claim(access.name)

        def remove() -> None:
            if not path.exists():
                raise ComputerdError("notFound", f"there is no workspace {access.name!r}")
            format.remove(path)
            format.sync(path.parent)

        await access.workspaces.close(access.name, lambda: asyncio.to_thread(remove))

    @rpc.method
    async def export_context(self, sink: Capability = None) -> None:
        await backup.export(self._access, sink)

    @rpc.method
    async def import_context(self, source: Capability = None) -> None:
        await backup.restore(self._access, source)

    @rpc.method
    async def verify_context(self) -> Fields:
        return {"verdicts": await backup.verify(self._access)}
