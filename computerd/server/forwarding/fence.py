"""A daemon that has lost a workspace may not know it yet. So it asks PostgreSQL before it sends anything."""

import asyncio

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.ownership import Lease, Ownership
from computerd.server import rights
from computerd.server.token_check import TokenCheck
from computerd.session.workspaces import Workspaces
from computerd.store.replication import moment

_TELL_NOTHING = "busy", "unknown"  # refusals that say nothing about the workspace's contents


class StreamFence:
    """For what leaves ahead of an answer, such as logs or the pieces of a file. Each part asks anew."""

    def __init__(self, ownership: Ownership, lease: Lease, token_check: TokenCheck | None) -> None:
        self._ownership = ownership
        self._lease = lease
        self._token_check = token_check
        self._failure: tuple[str, str] | None = None

    async def __call__(self) -> None:
        if self._failure:  # or the client would get a stream with a gap
            raise ComputerdError(*self._failure)
        try:
            await self._ownership.confirm(self._lease)
            if self._token_check:
                await self._token_check.before_sending()
        except ComputerdError as error:
            self._failure = error.code, error.message
            raise


class AnswerFence:
    """For a call's answer. Make it before the call reads anything."""

    __slots__ = ("_lease", "_since", "_workspace", "_workspaces")

    def __init__(self, workspaces: Workspaces, lease: Lease) -> None:
        self._workspaces = workspaces
        self._lease = lease
        self._workspace = workspaces.open.get(lease.name)  # it may be closed by the time that it has answered
        self._since = moment()

    async def let_through(self, request: rpc.Request, results: rpc.Results) -> rpc.Fields | None:
        """The call's results or its refusal, if they may leave."""
        try:
            fields = await results if isinstance(results, asyncio.Future) else results
        except ComputerdError as refusal:
            if refusal.code not in _TELL_NOTHING:
                await self._confirm(request)
            raise
        error = (fields or {}).get("outcome", {}).get("error", {})
        if (error.get("kind"), error.get("code")) == ("crashed", "unknown"):  # a cell can fake only the code
            return fields
        try:
            await self._confirm(request)
        except ComputerdError as doubt:
            if error.get("kind") == "busy" or rights.only_reads(request.server.interface, request.method):
                raise
            raise ComputerdError("unknown", f"the request's outcome is unknown: {doubt.message}") from None
        return fields

    async def _confirm(self, request: rpc.Request) -> None:
        """A change ends with a commit, which is proof enough. A read or a script may go on long after one."""
        workspace = self._workspace or self._workspaces.open.get(self._lease.name)
        is_change = rights.NEEDED.get((request.server.interface, request.method)) is not rights.Right.READ
        database = workspace.database if workspace and workspace.lease is self._lease else None
        if not (is_change and database and database.is_confirmed(self._since)):
            await self._workspaces.ownership.confirm(self._lease)
