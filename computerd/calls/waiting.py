"""The calls of one execution that wait for an answer from outside, and the answers that they can get."""

import time
from dataclasses import dataclass
from typing import Any, Literal

from computerd.calls.checked import CheckedCall
from computerd.calls.grants import Grants
from computerd.config import Limits
from computerd.errors import GuestError
from computerd.hosts.module import HostFunction
from computerd.hosts.provided import ProvidedModule
from computerd.protocol import records
from computerd.store.attempts import AttemptRecord
from computerd.store.waits import Outline, WaitingCall

MAX_WAITING_CALLS = 1000  # in one cell
MAX_REASON_CHARACTERS = 2000


@dataclass(slots=True)
class Answer:
    call_id: str
    verdict: Literal["approved", "denied", "responded"]
    reason: str = ""  # for a denial
    value: Any = None  # plain data


def host_function(grants: Grants, target: str) -> HostFunction | None:
    name, _, function = target.partition("#")
    module = grants.host_modules.get(name) if function and not grants.read_only else None
    return module.functions.get(function) if module else None


def provider_note(grants: Grants, target: str) -> str:
    """The `reason` of a call that needs approval. It names the token that is to receive the call.

    A provider that may approve is not named. It could give the call any answer anyway.
    """
    module = grants.host_modules.get(target.partition("#")[0])
    if isinstance(module, ProvidedModule) and module.token and not module.token_may_approve:
        return f"The module is provided by the workspace's token {module.token}."
    return ""


class WaitingCalls:
    def __init__(self, attempt: AttemptRecord, limits: Limits) -> None:
        self._attempt = attempt
        self._limits = limits
        self.calls: dict[int, Outline] = {}  # all that wait
        self.unsaved: list[WaitingCall] = []

    @property
    def size(self) -> int:
        return sum(each.size for each in self.calls.values())

    def add(self, call: records.Call, checked: CheckedCall, reason: str, *, needs_approval: bool) -> None:
        """Raises GuestError if it cannot wait."""
        assert checked.action
        if obstacle := self._obstacle(call):
            wanted = "needs approval, and was not called" if needs_approval else "has no answer yet"
            raise GuestError(f"{call.target} {wanted}: {obstacle}", code="ERR_CANNOT_WAIT")
        self.calls[call.seq] = Outline(call.target, checked.action.args, len(call.args))
        why = records.well_formed(reason[:MAX_REASON_CHARACTERS])
        which = f"{self._attempt.token}:{call.seq}", call.seq, call.target, checked.action.args
        self.unsaved.append(WaitingCall(*which, needs_approval, why, time.time(), call.args))

    def _obstacle(self, call: records.Call) -> str:
        limit = self._limits.max_payload_bytes
        if self._attempt.kind != "cell":
            who = "a script" if self._attempt.kind == "script" else "a timer between two cells"
            return f"only a cell of a session can wait, and {who} cannot"
        if "#" not in call.target:
            return "a stream cannot wait, since it ends when its cell is parked"
        if len(self.calls) >= MAX_WAITING_CALLS:
            return f"at most {MAX_WAITING_CALLS} calls may wait in one cell"
        if self.calls and self.size + len(call.args) > limit:
            return f"the arguments of a cell's waiting calls may not exceed max_payload_bytes ({limit})"
        return ""
