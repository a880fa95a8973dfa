"""A daemon's part in forwarding: a router for each connection, and a door for the other daemons."""

import asyncio
import contextlib
import functools
import math
import secrets
import time

from computerd import rpc
from computerd.cluster.member import Member
from computerd.cluster.providers import ProviderRows
from computerd.errors import ComputerdError
from computerd.logs import log
from computerd.ownership import Daemon
from computerd.rpc.websocket import WebSocketWire
from computerd.server.forwarding.credentials import PROOF_HEADER, SCHEME, Credentials, Identity
from computerd.server.forwarding.links import LEAVING, PARTING_SECONDS, Dialer, Links, Pulse
from computerd.server.forwarding.neighbours import Neighbours
from computerd.server.forwarding.providers import Providers
from computerd.server.forwarding.router import Router
from computerd.server.http.listener import HttpListener
from computerd.server.listener import Listener
from computerd.server.peer import Peer
from computerd.server.rights import Right
from computerd.server.routing import Visit
from computerd.server.token_check import TokenCheck
from computerd.session.workspaces import DRAIN_SECONDS, Workspaces
from computerd.store.grants_file import Token
from computerd.tasks import Tasks

TAKEOVER_LEASES, TAKEOVER_SECONDS = 1.5, 2


class Forwarder:
    def __init__(self, member: Member, workspaces: Workspaces, door: Listener, http: HttpListener) -> None:
        lease_seconds = member.settings.lease_seconds
        self.workspaces = workspaces
        self._roster = member.roster
        self.closing_since = math.inf
        self.sent = Tasks()  # the calls that other daemons are carrying out
        self.chores = Tasks()
        self._door = door
        self._advertise = member.settings.advertise
        self._credentials = Credentials(member.identity.secret)
        self._rows = ProviderRows(member.postgres)
        self._pulse = Pulse(lease_seconds)
        self._clients: dict[str, Router] = {}
        self._relayed: dict[str, Router] = {}  # other daemons' clients
        self._visitors: dict[WebSocketWire, rpc.Connection] = {}
        self.dialer = Dialer(self._credentials, self._pulse, lease_seconds)
        self.neighbours = Neighbours(workspaces, Links(self.dialer, None), self._provide_again)
        self.providers = Providers(workspaces, self._rows, self.neighbours)
        workspaces.ownership.on_departure.append(self._on_departure)
        door.new_router, http.meet_daemon = self._new_router, self._meet

    @property
    def patience_seconds(self) -> float:
        """How long a call waits for an owner: enough for any daemon's lease to run out, and a takeover."""
        return TAKEOVER_LEASES * self._roster.longest_lease_seconds + TAKEOVER_SECONDS

    async def check_address(self) -> None:
        """It only warns, since some networks do not lead a machine back to its own public address."""
        try:
            (await self.dialer.dial(self.workspaces.ownership.me, None)).connection.close()
        except ComputerdError as error:
            log.warning("cluster.advertise does not lead to this daemon", reason=error.message)

    def _new_router(self, peer: Peer) -> Router:
        token_id = peer.token.id if peer.token else ""
        client = Identity(secrets.token_hex(16), self._advertise, peer.right, token_id, peer.own_workspace)
        router = self._clients[client.id] = Router(self, peer, client, is_relayed=False)
        return router

    def forget(self, router: Router) -> None:
        del (self._relayed if router.is_relayed else self._clients)[router.client.id]
        self.providers.forget(router)

    def _on_departure(self, daemon: Daemon) -> None:
        self.chores.spawn(self._drop(daemon))

    async def _drop(self, daemon: Daemon) -> None:
        """A deposed daemon may still answer pings. Check first, since a heartbeat can miss a newcomer."""
        with contextlib.suppress(ComputerdError):
            if all(each.id != daemon.id for each in await self._rows.daemons()):
                self.dialer.hang_up_on(daemon)

    async def _provide_again(self, workspace: str, client: str, modules: list[str]) -> list[str]:
        router = self._clients.get(client)
        return await router.provide_again(workspace, modules) if router else modules

    def _meet(self, authorization: str, certificate: bytes) -> Visit | None:
        if not authorization.startswith(SCHEME):
            return None
        client = self._credentials.check(authorization, self.workspaces.ownership.me.id, certificate)
        headers = {PROOF_HEADER: self._credentials.proof(authorization)}
        return Visit(headers, functools.partial(self._serve, client))

    def _serve(self, client: Identity | None, wire: WebSocketWire) -> None:
        if client:
            connection = self._serve_client(client, wire)
        else:
            most = self._door.max_message_bytes
            connection = rpc.Connection(wire, bootstrap=self.neighbours, max_message_bytes=most)
        self._visitors[wire] = connection
        wire.closed.add_done_callback(lambda _: self._visitors.pop(wire))
        self._pulse.keep(wire, connection.close)

    def _serve_client(self, client: Identity, wire: WebSocketWire) -> rpc.Connection:
        peer = self._door.new_peer(client.right, _token_of(client))
        if earlier := self._relayed.get(client.id):  # calls on its old link would come out of order
            earlier.peer.refusal = ComputerdError("busy", "the connection has been replaced")
            self._door.connections[earlier.peer].close()
        peer.router = self._relayed[client.id] = Router(self, peer, client, is_relayed=True)
        connection = self._door.serve(wire, peer)
        if peer.token:
            peer.token_check = TokenCheck(self.workspaces.tokens, peer.token)
            self.chores.spawn(self._end_with_token(peer, peer.token, connection))
        return connection

    async def _end_with_token(self, peer: Peer, token: Token, connection: rpc.Connection) -> None:
        """Close a relayed connection when its token ends, even if the client's daemon is cut off."""
        tokens = self.workspaces.tokens
        try:
            if not tokens.by_id(token.id):
                await tokens.confirm()
        except ComputerdError:
            return connection.close()
        if not peer.gone and (known := tokens.by_id(token.id)):
            end = functools.partial(
                self._door.dismiss, peer, connection, "the token has expired or been revoked"
            )
            peer.on_close[token.id] = tokens.watch(known, lambda _: end())

    async def close(self) -> None:
        """Call it once this daemon owns nothing. Calls that it has forwarded finish first.

        The other daemons are asked to hang up. If this one did, a call that was just on its way would
        have an unknown fate.
        """
        self.closing_since = time.monotonic()
        for wire in self._visitors:
            wire.ping(LEAVING)
        self.providers.tasks.cancel()
        await asyncio.gather(*(each.pumps.wait(PARTING_SECONDS) for each in self._clients.values()))
        await self.sent.wait(DRAIN_SECONDS)
        await self.neighbours.links.close()
        if self._visitors:
            await asyncio.wait([wire.closed for wire in self._visitors], timeout=PARTING_SECONDS)
        for connection in list(self._visitors.values()):
            connection.close()


def _token_of(client: Identity) -> Token | None:
    """A stand-in for the client's token, since one that has just been made may not be known here yet."""
    if not client.token_id:
        return None
    read_only, may_approve = client.right is Right.READ, client.right is Right.APPROVE
    return Token(bytes.fromhex(client.token_id), client.workspace, "", read_only, may_approve, 0, None)
