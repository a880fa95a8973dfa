"""The `Computer` capability, which is what a client gets by connecting."""

import os
from collections.abc import Callable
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
from computerd.server.rights import Right
from computerd.session.workspaces import Workspaces

_NARROWED_TO = {"repl": "repl", "files": "files", "readOnly": "workspace"}  # by method of `Workspace`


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

    @rpc.method
    def workspace_context(self, name: str = "", caller: str = "") -> Fields:
        peer, caller = self._peer, caller.partition(":")[0]
        if peer.refusal:
            return {"workspace": Refusing(peer.refusal)}
        lane = peer.router.lane(peer.own_workspace or name, caller) if peer.router else None
        if own := peer.own_workspace:
            if name not in ("", own):
                refusal = ComputerdError("denied", f"this token opens only the workspace {own!r}")
                return {"workspace": Refusing(refusal)}
            # A call that names a caller is let in during a shutdown, so a tenant may name only its own.
            calling = self._workspaces.running().get(caller) if caller else None
            name, caller = own, caller if calling and calling[0].name == own else ""
        access = WorkspaceAccess(self._workspaces, peer, name, caller, peer.right is Right.READ, lane)
        return {"workspace": WorkspaceService(access)}

    @rpc.method
    async def workspaces_context(self) -> Fields:
        sizes = await self._workspaces.sizes()
        return {"workspaces": Rows(list(sizes), lambda name: {"name": name, "bytes": sizes[name]})}

    @rpc.method
    def status_context(self) -> Fields:
        from importlib import metadata  # slow to load, and a start does not need it

        pool, ownership = self._workspaces.pool, self._workspaces.ownership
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
            "daemons": [
                {
                    "id": each.id,
                    "advertise": each.advertise,
                    "workspaces": each.workspaces,
                    "stopping": each.is_stopping,
                    "isThis": each.id == ownership.me.id,
                }
                for each in ownership.daemons()
            ],
        }
        return {"status": status}

    @rpc.method
    def stop_context(self) -> None:
        self._stop()

    @rpc.method
    async def reload_context(self) -> None:
        await self._workspaces.reload()

    @rpc.method
    async def createToken_context(self, expiresIn: float, label: str = "") -> Fields:
        return {"token": await self._workspaces.tokens.create(None, label, expiresIn)}

    @rpc.method
    async def revokeToken_context(self, token: str = "") -> None:
        await self._workspaces.tokens.revoke(token)

    @rpc.method
    async def tokens_context(self) -> Fields:
        await self._workspaces.tokens.confirm()
        return tokens.listed(self._workspaces.tokens.listing())


class Refusing(rpc.Server):
    """Stands for any capability that was refused, so that pipelined calls learn why."""

    def __init__(self, refusal: ComputerdError, what: str = "workspace") -> None:
        self.interface = f"computer.{what.title()}"
        self._refusal = refusal

    def __getattr__(self, name: str) -> Any:
        if not name.endswith("_context"):
            raise AttributeError(name)
        narrowed = _NARROWED_TO.get(name.removesuffix("_context"))

        def answer(_: object, **params: object) -> Fields:
            if narrowed:
                return {narrowed: Refusing(self._refusal, narrowed)}
            raise ComputerdError(self._refusal.code, self._refusal.message)

        return rpc.method(answer).__get__(self)
