"""What the server needs of `forwarding/`, which only a cluster loads."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from computerd import rpc

if TYPE_CHECKING:
    from computerd.rpc.websocket import WebSocketWire


class Step(NamedTuple):
    """A call that gives a capability, in the result `field`."""

    method: str
    params: tuple[tuple[str, Any], ...]
    field: str


Route = tuple[Step, ...]  # from a workspace's capability to another, so that any daemon can make its like
Fence = Callable[[], Awaitable[None]]  # raises ComputerdError if the lease or the client's token has ended


class Lane(Protocol):
    """Takes one client's calls on one workspace to its owner, in order."""

    waiting_caller: str  # the workspace's own execution that waits for these calls, through other daemons

    def start(self, request: rpc.Request, route: Route, is_prompt: bool) -> rpc.Results: ...

    def fence(self) -> Fence: ...


class Router(Protocol):
    """One connection's lanes."""

    is_relayed: bool  # the connection is another daemon's, for one of its clients

    def lane(self, workspace: str, caller: str) -> Lane: ...

    def close(self) -> None: ...


class Visit(NamedTuple):
    """Another daemon, which has proved that it is one."""

    headers: dict[str, str]  # for the handshake's answer
    serve: Callable[["WebSocketWire"], None]


# From an Authorization header and this daemon's certificate. None for a client's. Raises ComputerdError.
MeetDaemon = Callable[[str, bytes], Visit | None]
