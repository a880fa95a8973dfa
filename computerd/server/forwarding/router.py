"""One connection in a cluster: its lanes, its links to owners, and the modules that it provides."""

import contextlib
import weakref
from typing import TYPE_CHECKING

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.server.forwarding.credentials import Identity
from computerd.server.forwarding.lane import Lane
from computerd.server.forwarding.links import PARTING_SECONDS, Links
from computerd.server.forwarding.upstream import Passage
from computerd.server.peer import MAX_PROVIDED_MODULES, Peer
from computerd.server.routing import Route
from computerd.tasks import Tasks

if TYPE_CHECKING:
    from computerd.server.forwarding.forwarder import Forwarder


class Router:
    def __init__(self, forwarder: "Forwarder", peer: Peer, client: Identity, *, is_relayed: bool) -> None:
        self.forwarder = forwarder
        self.peer = peer
        self.client = client
        self.is_relayed = is_relayed
        self._daemon_id = forwarder.workspaces.ownership.me.id
        self.links = Links(forwarder.dialer, client)
        self.pumps = Tasks()
        self.provides_to: set[str] = set()  # the workspaces here that have had a module from it
        self._lanes: weakref.WeakValueDictionary[tuple[str, str], Lane] = weakref.WeakValueDictionary()
        self._provisions: dict[tuple[str, str], tuple[rpc.Request, Route]] = {}  # by workspace and module

    @property
    def is_outdated(self) -> bool:
        """Whether this daemon was deposed after another opened this link. That one has given up its calls."""
        return self.is_relayed and self._daemon_id != self.forwarder.workspaces.ownership.me.id

    def lane(self, workspace: str, caller: str) -> Lane:
        """A host function gets its own lane, since calls in the client's may be waiting for its cell."""
        if self.is_relayed:
            return Lane(self, workspace, caller)
        lane = self._lanes.get((workspace, caller)) or Lane(self, workspace, caller)
        self._lanes[workspace, caller] = lane
        return lane

    def require_room_for(self, workspace: str, request: rpc.Request) -> None:
        is_new = (
            request.method == "provide" and (workspace, request.params.get("name")) not in self._provisions
        )
        if is_new and len(self._provisions) >= MAX_PROVIDED_MODULES:
            raise ComputerdError("busy", f"a connection may provide {MAX_PROVIDED_MODULES} modules")

    def note_success(self, workspace: str, passage: Passage) -> None:
        """Remember each `provide`, to repeat it when the workspace has a new owner."""
        if passage.request.method == "provide" and not self.is_relayed and not self.peer.gone:
            self._provisions[workspace, passage.request.params["name"]] = passage.request, passage.route

    async def provide_again(self, workspace: str, modules: list[str]) -> list[str]:
        """Returns the modules that this client no longer provides."""
        lane = Lane(self, workspace, "")  # a new one, since the client's other calls wait for these modules
        known = self._provisions
        calls = [lane.start(*known[workspace, each], True) for each in modules if (workspace, each) in known]
        for call in calls:
            with contextlib.suppress(ComputerdError):  # the owner asks again
                await call
        return [each for each in modules if (workspace, each) not in known]

    def close(self) -> None:
        self._provisions.clear()
        self.forwarder.forget(self)
        self.forwarder.chores.spawn(self._part())

    async def _part(self) -> None:
        await self.pumps.wait(PARTING_SECONDS)
        await self.links.close()
