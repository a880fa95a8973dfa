"""The methods of `Workspace` that list and answer the calls which cells wait for."""

import asyncio
import functools
from typing import Any

from computerd import rpc
from computerd.calls.waiting import MAX_REASON_CHARACTERS, Answer
from computerd.errors import ComputerdError
from computerd.rpc import Fields
from computerd.rpc.structs import Rows
from computerd.server.api import evals, fields
from computerd.server.api.service import WorkspaceBound
from computerd.store import waits

MAX_KEY = (1 << 63) - 1


class WaitingMethods(WorkspaceBound):
    @rpc.method
    def pending_context(self, packed: bool, after: int, session: str = "") -> "asyncio.Task[Fields]":
        async def read() -> Fields:
            calls, following = await self._access.read_record(
                lambda db, running: waits.pending(db, session, min(after, MAX_KEY), running)
            )
            return {"calls": Rows(calls, functools.partial(fields.pending, packed=packed)), "next": following}

        return self.tasks.spawn(read())

    @rpc.method
    def approve_context(self, id: str = "", **params: Any) -> "asyncio.Task[Fields]":
        return self._continue_with(Answer(id, "approved"), **params)

    @rpc.method
    def deny_context(self, id: str = "", reason: str = "", **params: Any) -> "asyncio.Task[Fields]":
        return self._continue_with(Answer(id, "denied", reason[:MAX_REASON_CHARACTERS]), **params)

    @rpc.method
    def respond_context(self, id: str = "", **params: Any) -> "asyncio.Task[Fields]":
        return self._continue_with(Answer(id, "responded"), **params)

    def _continue_with(self, answer: Answer, **params: Any) -> "asyncio.Task[Fields]":
        self._access.require_writable()
        if self._access.caller:
            why = "a host function acts for a cell, and code may not answer a waiting call"
            raise ComputerdError("denied", why)
        return self.tasks.spawn(evals.continue_cell(self._access, self.tasks, answer, **params))
