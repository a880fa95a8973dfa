"""The bridge of a cell that is being continued. It takes no call until the isolate has caught up."""

from collections.abc import Callable

from computerd import fairness, rpc
from computerd.calls import checked
from computerd.calls.bridge import Bridge
from computerd.calls.checked import CheckedCall
from computerd.calls.grants import Grants
from computerd.calls.waiting import Answer, host_function, provider_note
from computerd.config import Limits
from computerd.errors import ComputerdError, GuestError
from computerd.protocol.records import Call
from computerd.store.parked import ParkedCell
from computerd.store.waits import WaitingCall


async def approved_call(call: WaitingCall, grants: Grants, limits: Limits) -> CheckedCall:
    """From the daemon's own record, whatever the isolate says. Raises ComputerdError if it cannot be made."""
    if not call.needs_approval:
        why = f"{call.target} has already run, and waits for its answer"
        raise ComputerdError(
            "invalid", f"there is nothing to approve: {why}. Respond with a value, or deny it"
        )
    await _start_module(grants, call.target)
    require_function(grants, call)
    batch = [Call(call.seq, call.target, call.args)]
    [result] = await fairness.run(len(call.args), checked.check_calls, batch, limits.max_payload_bytes)
    if not isinstance(result, CheckedCall):
        raise ComputerdError("invalid", f"the call cannot be made, and still waits: {result}")
    return result


async def _start_module(grants: Grants, target: str) -> None:
    """An MCP server may have to be started, and no approval is spent on one that does not start."""
    module = grants.host_modules.get(target.partition("#")[0])
    try:
        if start := getattr(module, "list_functions", None):
            await start()
    except GuestError as error:
        raise ComputerdError("busy", f"the call still waits. {error.message}") from None


def require_function(grants: Grants, call: WaitingCall) -> None:
    """While a provider is away, a workspace's token may take its module's name. It must not get the call."""
    if host_function(grants, call.target) is None:
        why = f"{call.target} is not available, so the call still waits"
        raise ComputerdError("busy", f"{why}: approve it again once its module is provided")
    if provider_note(grants, call.target) not in call.reason:
        why = f"{call.target} is now provided by another token, so the call still waits"
        raise ComputerdError("busy", f"{why}: approve it again once its own provider is back, or deny it")


class ResumedBridge(Bridge):
    def await_isolate(
        self, cell: ParkedCell, answer: Answer, approved: CheckedCall | None, begin: Callable[[], bool]
    ) -> None:
        """`begin` spends the answer, unless it returns False."""
        self._open = False
        self._resumption: tuple[WaitingCall, Answer, CheckedCall | None, Callable[[], bool]] | None
        self._resumption = cell.call, answer, approved, begin
        self.budgets.restore(cell.progress.spent)

    @rpc.method
    def resume_context(self) -> None:
        if self._resumption is None:
            self._protocol_error()
            return
        (call, answer, approved, begin), self._resumption = self._resumption, None
        if not begin():
            return
        self._open, self.last_seq = True, self._journal.last_call
        if approved:
            try:
                self._start(Call(call.seq, call.target, call.args), approved)
            except Exception as error:
                self._refuse(call.seq, call.target, error)
        else:
            self._in_flight[call.seq] = self.tasks.spawn(self._deliver(call, answer))

    async def _deliver(self, call: WaitingCall, answer: Answer) -> None:
        """Only once it is on disk: a crash must not make a call pending again that the cell saw denied."""
        try:
            await self._journal.before_outside_call()
        except Exception as failure:
            self._refuse(call.seq, call.target, failure)
            return
        if answer.verdict == "responded":
            self._succeed(call.seq, call.target, answer.value)
        else:
            message = f"{call.target} was denied" + (f": {answer.reason}" if answer.reason else "")
            self._fail(call.seq, call.target, GuestError(message, code="ERR_DENIED"))

    async def drain(self, gathered: list[Call]) -> None:
        self._resumption = None
        await super().drain(gathered)
