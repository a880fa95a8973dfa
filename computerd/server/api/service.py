"""How a client's call is answered: if it has the right, in order, and within its connection's bounds."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, cast

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.server import rights
from computerd.server.access import WorkspaceAccess
from computerd.server.peer import WAITING_CALL_BYTES, Peer
from computerd.server.routing import Route, Step
from computerd.session.workspaces import Workspaces

PIECE_BYTES = 1 << 20  # of a file or a listing, in one message
# What a small answer counts for. It is far more than the truth, to keep one turn of the loop to 128 answers.
SMALL_ANSWER_BYTES = 512 << 10
UNCOPIED_BYTES = 4 << 20  # a guess, for a call whose lists have yet to be copied in or out


class ClientService(rpc.Server):
    # The methods that return a capability. Calls pipelined on one would be overtaken if it waited.
    narrowing: ClassVar[frozenset[str]] = frozenset()
    # The methods that wait for neither a cell nor the client, and the size of their answers.
    prompt: ClassVar[Mapping[str, int]] = {}

    def __init__(self, peer: Peer, read_only: bool = False) -> None:
        self._peer = peer
        self._read_only = read_only

    async def answer(self, call: rpc.IncomingCall) -> None:
        peer, method = self._peer, call.method
        rights.require(self.interface, method, peer.right, self._read_only)
        if method in self.narrowing:
            call.fill(self._narrow(call))
            return
        if (check := peer.token_check) and not peer.refusal:
            with peer.owing(call.params.size + WAITING_CALL_BYTES):
                await check.before_call()
        if refusal := peer.refusal:
            raise ComputerdError(refusal.code, refusal.message)
        if method not in self.prompt:
            peer.require_room_to_wait()
        if call.params.left or peer.calls_from.waiting:
            with peer.owing(UNCOPIED_BYTES):
                async with peer.calls_from:
                    await call.read_lists()
                    results = self._start(call)
        else:
            results = self._start(call)
        if isinstance(results, asyncio.Future):
            with self._pending(method, call.params.size):
                results = await results
                if check and method != "revokeToken":  # an administrator may revoke its own
                    await check.before_answer()
        if (filling := call.fill(results or {})).left:  # capnp-es cannot read results that were never made
            with peer.making_answer(UNCOPIED_BYTES):
                await call.fill_lists(filling, results or {})

    def _narrow(self, call: rpc.IncomingCall) -> rpc.Fields:
        return cast(rpc.Fields, call.start())

    def _start(self, call: rpc.IncomingCall) -> rpc.Results:
        return call.start()

    def _pending(self, method: str, size: int) -> AbstractContextManager[None]:
        if method in self.prompt:
            return self._owing(size + self.prompt[method])
        return self._peer.waiting(size + WAITING_CALL_BYTES)

    def _owing(self, size: int) -> AbstractContextManager[None]:
        return self._peer.owing(size)


class WorkspaceBound(ClientService):
    """In a cluster, each of its calls is carried out by whichever daemon owns the workspace then."""

    route: Route = ()

    def __init__(self, access: WorkspaceAccess) -> None:
        super().__init__(access.peer, access.read_only)
        self._access = access

    def _require_writable_here(self) -> Workspaces:
        """For a change that does not open the workspace's file, which would check its lease."""
        access = self._access
        access.require_writable()
        access.workspaces.lease(access.name)
        return access.workspaces

    def _narrow(self, call: rpc.IncomingCall) -> rpc.Fields:
        params = tuple(call.params.fields.items())
        results = super()._narrow(call)
        for field, service in results.items():
            service.route = *self.route, Step(call.method, params, field)
        return results

    def _start(self, call: rpc.IncomingCall) -> rpc.Results:
        if lane := self._access.lane:
            return lane.start(call.detach(), self.route, call.method in self.prompt)
        return call.start()

    def _owing(self, size: int) -> AbstractContextManager[None]:
        if not (router := self._peer.router):
            return self._access.owing(size)
        # Any call may have to wait for its workspace. The daemon that has the client holds it back.
        return nullcontext() if router.is_relayed else self._access.owing(size + WAITING_CALL_BYTES)
