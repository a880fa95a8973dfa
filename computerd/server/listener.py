"""The daemon's socket: binding it, deciding who may connect, and keeping every Cap'n Proto connection."""

import asyncio
import contextlib
import grp
import os
import pwd
import socket
import stat
from collections.abc import Callable
from pathlib import Path

from computerd import paths, rpc
from computerd.config import Access, Config, ConfigError
from computerd.errors import ComputerdError
from computerd.logs import log
from computerd.rpc.polling import PollingWire
from computerd.rpc.transport import CREDENTIALS
from computerd.rpc.wire import Wire
from computerd.server.acceptor import Acceptor
from computerd.server.peer import MAX_BACKLOG_BYTES, Peer
from computerd.server.rights import Right
from computerd.server.routing import Router
from computerd.store.grants_file import Token

SO_PEERGROUPS = 59
MAX_REFUSED = 64  # connections that are kept just long enough to be told why
REFUSED_SECONDS = 2
FINISHING_SECONDS, PARTING_SECONDS = 15, 2
LAST_ANSWER_SECONDS = 0.1
HANDOVER_SECONDS = 0.005  # an answer takes a few turns of the loop to pass through pycapnp


def bind(path: Path, access: Access) -> socket.socket:
    """A socket that a dead daemon left behind is replaced. Anything else at `path` is an error."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with paths.socket_address(path) as address:
        if os.path.lexists(path):
            if not path.is_symlink() and not stat.S_ISSOCK(path.lstat().st_mode):
                raise ComputerdError("exists", f"{path} exists and is not a socket")
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(address) == 0:
                    raise ComputerdError("busy", f"another daemon is listening on {path}")
            path.unlink()
        sock = socket.socket(socket.AF_UNIX)
        sock.bind(address)
    # Before `listen`, so nobody gets in earlier. Others who may connect are told apart by SO_PEERCRED.
    path.chmod(0o666 if access.users or access.groups else 0o600)
    return sock


class Listener:
    def __init__(self, sock: socket.socket, config: Config, bootstrap: Callable[[Peer], rpc.Server]) -> None:
        self._acceptor = Acceptor(sock, self._welcome)
        self._limits = config.limits
        self._bootstrap = bootstrap
        self.max_message_bytes = max(64 << 20, 3 * config.limits.max_payload_bytes)
        try:
            self._users = {
                os.geteuid(),
                0,
                *(_id(user, lambda name: pwd.getpwnam(name).pw_uid) for user in config.access.users),
            }
            self._groups = {
                _id(group, lambda name: grp.getgrnam(name).gr_gid) for group in config.access.groups
            }
        except KeyError as error:
            raise ConfigError(f"access: {error.args[0]}") from None
        self.connections: dict[Peer, rpc.Connection] = {}
        self.new_router: Callable[[Peer], Router] | None = None  # in a cluster
        self._on_socket: set[Peer] = set()
        self._refused: set[Peer] = set()
        self._loop = asyncio.get_running_loop()

    def start(self) -> None:
        self._acceptor.start()

    def stop_accepting(self) -> None:
        self._acceptor.stop()

    async def close(self) -> None:
        """Hang up on all clients, once their last answers are ready and they have had a moment to read."""
        for seconds, is_busy in (FINISHING_SECONDS, _is_answering), (PARTING_SECONDS, _is_sending):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await asyncio.sleep(HANDOVER_SECONDS)
                    while peer := next(filter(is_busy, self.connections), None):
                        await peer.progress()
        for connection in list(self.connections.values()):
            connection.close()

    def new_peer(self, right: Right, token: Token | None = None) -> Peer:
        return Peer(right, token, self._limits.max_waiting_bytes)

    def serve(self, wire: Wire, peer: Peer) -> rpc.Connection:
        if self.new_router and not peer.router:
            peer.router = self.new_router(peer)
        connection = self.connections[peer] = rpc.Connection(
            wire,
            bootstrap=self._bootstrap(peer),
            max_message_bytes=1 << 16 if peer.refusal else self.max_message_bytes,
            max_backlog=MAX_BACKLOG_BYTES,
            on_close=lambda: self._on_close(peer),
        )
        peer.transport = connection.transport
        return connection

    def dismiss(self, peer: Peer, connection: rpc.Connection, why: str) -> None:
        """Close a connection whose token has ended."""
        connection.transport.wire.farewell = why
        peer.refusal = ComputerdError("denied", why)
        if peer.own_workspace is None:  # an administrator may have revoked its own
            self._loop.call_later(LAST_ANSWER_SECONDS, connection.close)
        else:
            connection.close()

    def _welcome(self, sock: socket.socket) -> None:
        _, uid, gid = CREDENTIALS.unpack(
            sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size)
        )
        peer = self.new_peer(Right.OPERATE if uid in (0, os.geteuid()) else Right.ADMINISTER)
        peer.refusal = self._refusal(sock, uid, gid)
        if peer.refusal and len(self._refused) >= MAX_REFUSED:
            sock.close()
            return
        (self._refused if peer.refusal else self._on_socket).add(peer)
        connection = self.serve(PollingWire(sock), peer)
        if peer.refusal:
            log.warning("connection refused", uid=uid, reason=peer.refusal.code)
            self._loop.call_later(REFUSED_SECONDS, connection.close)

    def _refusal(self, sock: socket.socket, uid: int, gid: int) -> ComputerdError | None:
        if uid not in self._users and self._groups.isdisjoint([gid, *_peer_groups(sock)]):
            return ComputerdError("denied", f"user {uid} is not among the users and groups under [access]")
        if len(self._on_socket) >= self._limits.max_connections:
            return ComputerdError(
                "busy", f"the daemon has max_connections ({self._limits.max_connections}) already"
            )
        return None

    def _on_close(self, peer: Peer) -> None:
        peer.gone = True
        self._on_socket.discard(peer)
        self._refused.discard(peer)
        if peer.router:
            peer.router.close()
        self._loop.call_soon(self.connections.pop(peer).close)
        while peer.on_close:
            peer.on_close.popitem()[1]()


def _is_answering(peer: Peer) -> bool:
    return peer.transport.owed_bytes > 0


def _is_sending(peer: Peer) -> bool:
    return peer.transport.sending


def _id(who: str | int, look_up: Callable[[str], int]) -> int:
    return who if isinstance(who, int) else look_up(who)


def _peer_groups(sock: socket.socket) -> list[int]:
    try:
        return list(memoryview(sock.getsockopt(socket.SOL_SOCKET, SO_PEERGROUPS, 1024)).cast("I"))
    except OSError:  # more than 256
        return []
