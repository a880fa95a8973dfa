"""The `Computer` capability, which is what a client gets by connecting."""

import asyncio
import os
from collections.abc import Callable
from importlib import metadata
from typing import Any, ClassVar

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.rpc import Fields
from computerd.rpc.structs import Rows
from computerd.server.access import WorkspaceAccess
from computerd.server.api import tokens
from computerd.server.api.service import PIECE_BYTES, ClientService
from computerd.server.api.workspace import WorkspaceService
from computerd.server.peer import Peer
from computerd.session.workspaces import Workspaces


class ComputerService(ClientService):
    interface = "computer.Computer"
    narrowing = frozenset({"workspace"})
    prompt: ClassVar = {"workspaces": PIECE_BYTES, "status": 0, "stop": 0}

    def __init__(
        self, workspaces: Workspaces, peer: Peer, connections: Callable[[], int], stop: Callable[[], None]
    ) -> None:
        super().__init__(peer)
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
            "runtime": pool.runtime().fingerprint,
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

    @rpc.method
    async def createToken_context(self, expiresIn: float, label: str = "") -> Fields:
        self._admit()
        return {"token": await self._workspaces.tokens.create(None, label, expiresIn)}

    @rpc.method
    async def revokeToken_context(self, token: str = "") -> None:
        self._admit()
        await self._workspaces.tokens.revoke(token)

    @rpc.method
    def tokens_context(self) -> Fields:
        self._admit()
        return tokens.listed(self._workspaces.tokens.listing())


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
