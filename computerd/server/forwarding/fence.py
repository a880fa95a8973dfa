"""A daemon that has lost a workspace may not know it yet. So nothing leaves without PostgreSQL's word."""

import asyncio

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.ownership import Lease, Ownership
from computerd.server import rights
from computerd.session.workspaces import Workspaces
from computerd.store.replication import moment

_TELL_NOTHING = "busy", "unknown"


class StreamFence:
    """For what leaves ahead of an answer, such as logs or the pieces of a file. Each part asks anew."""

    def __init__(self, ownership: Ownership, lease: Lease) -> None:
        self._ownership = ownership
        self._lease = lease
        self._failure: tuple[str, str] | None = None

    async def __call__(self) -> None:
        if self._failure:  # or the client would get a stream with a gap
            raise ComputerdError(*self._failure)
        try:
            await self._ownership.confirm(self._lease)
        except ComputerdError as error:
            self._failure = error.code, error.message
            raise


class AnswerFence:
    """Make it before its call reads anything."""

    __slots__ = ("_lease", "_since", "_workspace", "_workspaces")

    def __init__(self, workspaces: Workspaces, lease: Lease) -> None:
        self._workspaces = workspaces
        self._lease = lease
        self._workspace = workspaces.open.get(lease.name)  # it may be closed by the time that it has answered
        self._since = moment()

    async def _confirm(self) -> None:
        """A commit that began after the call did has done so already."""
        workspace = self._workspace or self._workspaces.open.get(self._lease.name)
        if not (
            workspace and workspace.lease is self._lease and workspace.database.is_confirmed(self._since)
        ):
            await self._workspaces.ownership.confirm(self._lease)

    async def let_through(self, request: rpc.Request, results: rpc.Results) -> rpc.Fields | None:
        """The call's results or its refusal, if they may leave."""
        try:
            fields = await results if isinstance(results, asyncio.Future) else results
        except ComputerdError as refusal:
            if refusal.code not in _TELL_NOTHING:
                await self._confirm()
            raise
        error = (fields or {}).get("outcome", {}).get("error", {})
        if (error.get("kind"), error.get("code")) != ("crashed", "unknown"):  # a cell can set the code alone
            try:
                await self._confirm()
            except ComputerdError as doubt:
                if error.get("kind") == "busy" or rights.only_reads(request.server.interface, request.method):
                    raise
                raise ComputerdError(
                    "unknown", f"the request's outcome is unknown: {doubt.message}"
                ) from None
        return fields
