"""How a client's call is taken in and answered: at its workspace's pace, within its connection's bounds."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import ClassVar

from computerd import rpc
from computerd.rpc import paced
from computerd.rpc.pace import Pace
from computerd.server.access import WorkspaceAccess
from computerd.server.peer import WAITING_CALL_BYTES, Peer

PIECE_BYTES = 1 << 20  # of a file or a listing, in one message
SMALL_ANSWER_BYTES = 512 << 10  # far more than it takes, so that no more than 128 are answered in one turn
RESTING_CALL_BYTES = 4 << 20  # a guess, for one whose parameters or results have yet to be copied


class ClientService(paced.Server):
    # The methods that return a capability. Calls pipelined on one would be overtaken if it waited.
    narrowing: ClassVar[frozenset[str]] = frozenset()
    # The methods that wait for neither a cell nor the client, and the size of their answers.
    prompt: ClassVar[Mapping[str, int]] = {}

    def __init__(self, peer: Peer, pace: Pace) -> None:
        super().__init__(pace, pace.arrivals, pace.answers)
        self._peer = peer

    async def answer(self, call: rpc.Call) -> None:
        if call.method in self.narrowing:
            return await rpc.Server.answer(self, call)
        if call.method not in self.prompt:
            self._peer.require_room_to_wait()
        self._pace.begin_call()
        try:
            await super().answer(call)
        finally:
            self._pace.end_call()

    def waiting(self, call: rpc.Call, *, for_pace: bool) -> AbstractContextManager[None]:
        if for_pace:
            return self._peer.owing(RESTING_CALL_BYTES)
        if call.method in self.prompt:
            return self._owing(call.size + self.prompt[call.method])
        return self._peer.waiting(call.size + WAITING_CALL_BYTES)

    def _owing(self, size: int) -> AbstractContextManager[None]:
        return self._peer.owing(size)


class WorkspaceBound(ClientService):
    def __init__(self, access: WorkspaceAccess) -> None:
        super().__init__(access.peer, access.pace)
        self._access = access

    def _owing(self, size: int) -> AbstractContextManager[None]:
        return self._access.owing(size)
