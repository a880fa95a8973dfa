"""The calls that a workspace's cells wait for, and how a client answers them."""

from dataclasses import dataclass
from typing import Any

from computerd.client.callbacks import MAX_REPLY_BYTES
from computerd.client.link import Link, Route, require_text
from computerd.client.repl import OnLog, OnReplay, run
from computerd.client.results import Fields, Result
from computerd.errors import ComputerdError
from computerd.hosts.module import answering
from computerd.protocol import plain, values


@dataclass(frozen=True, slots=True)
class PendingCall:
    id: str
    session: str
    target: str  # such as "ws:mail#send"
    args: list[Any]  # whole, and with no credential hidden: an approval covers exactly these
    needs_approval: bool  # else its function has run and raised `Wait`, so it needs `respond` or `deny`
    reason: str
    since: float  # seconds since 1970

    @classmethod
    def read(cls, call: Fields) -> "PendingCall":
        args = list(values.to_python(call["args"]["packed"]))
        rest = call["needsApproval"], call.get("reason", ""), call["since"]
        return cls(call["id"], call["session"], call["target"], args, *rest)


class Answering:
    """A part of `Workspace`. Each answer continues the call's cell, and gives that cell's next result."""

    _link: Link
    _route: Route

    async def pending(self, session: str | None = None) -> list[PendingCall]:
        """The calls that cells wait for, oldest first: in one session, or in all."""
        calls: list[PendingCall] = []
        params = {"session": require_text(session or "", "session name"), "after": 0}
        while True:
            page = await self._link.call(self._route, "pending", packed=True, **params)
            calls += map(PendingCall.read, page.get("calls", ()))
            if not page["next"]:
                return calls
            params["after"] = page["next"]

    async def approve(self, id: str, *, on_log: OnLog = None, on_replay: OnReplay = None) -> Result:
        """Make the call, once, with the arguments that `pending` shows."""
        return await self._answer("approve", id, on_log, on_replay)

    async def deny(
        self, id: str, reason: str = "", *, on_log: OnLog = None, on_replay: OnReplay = None
    ) -> Result:
        """Make the call throw an error with the code ERR_DENIED, which the cell may catch."""
        return await self._answer("deny", id, on_log, on_replay, reason=require_text(reason, "reason"))

    async def respond(
        self, id: str, value: Any, *, on_log: OnLog = None, on_replay: OnReplay = None
    ) -> Result:
        """Make the call return `value`, which is plain data. Its function is not called."""
        try:
            packed = plain.pack(value, MAX_REPLY_BYTES)
        except plain.TooLarge:
            raise ComputerdError("invalid", "the value is larger than max_payload_bytes") from None
        return await self._answer("respond", id, on_log, on_replay, value={"packed": packed})

    async def _answer(
        self, method: str, id: str, on_log: OnLog, on_replay: OnReplay, **params: Any
    ) -> Result:
        params["id"] = require_text(id, "id of a pending call")
        with answering(id):
            return await run(self._link, self._route, method, on_log, on_replay, **params)
