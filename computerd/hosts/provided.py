"""Host modules that a client provides through its connection."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from computerd import fairness, rpc
from computerd.errors import GuestError
from computerd.hosts.module import DONE, HostCall, HostFunction, HostModule, Wait
from computerd.protocol import nodes, values
from computerd.rpc.structs import Deferred
from computerd.rpc.value_nodes import as_nodes

# Returns once the client is reading. Calls wait for that, since one that is in the socket cannot be aborted.
CaughtUp = Callable[[], Awaitable[None]]


class _Provided:
    """A client's capability whose methods give a `HostModule.Reply`."""

    may_change_answer = False

    def __init__(
        self, name: str, capability: rpc.Capability, caught_up: CaughtUp, order: fairness.InOrder
    ) -> None:
        self._name = name
        self._capability = capability
        self._caught_up = caught_up
        self._order = order

    async def _ask(self, method: str, **params: Any) -> rpc.Fields:
        name = self._name
        try:
            async with self._order:
                await self._caught_up()
                promise = await rpc.send_long(self._capability, method, params)
            params.clear()
            reply = await rpc.results_of(promise, "host", method)
        except rpc.RpcError as error:
            if rpc.is_disconnection(error):
                message = (
                    f"{name} is not available: its provider has gone, and may or may not have done this call"
                )
                raise GuestError(message, code="ERR_MODULE_UNAVAILABLE") from None
            raise GuestError(
                f"the provider of {name} failed: {getattr(error, 'description', error)}"
            ) from None
        finally:
            promise = None  # dropping it cancels the call, and a traceback may keep this frame
        if "error" in reply:
            raise GuestError(**{"message": "", **{key: text for key, text in reply["error"].items() if text}})
        if "wait" in reply:
            raise Wait(reply["wait"])
        return reply

    async def _value(self, reply: rpc.Fields) -> Any:
        field = reply.get("value")
        try:
            return await fairness.run(nodes.size_of(field), nodes.from_field, field)
        except ValueError as error:
            raise GuestError(f"the provider of {self._name} sent a malformed value: {error}") from None


class ProvidedModule(_Provided):
    def __init__(
        self,
        name: str,
        functions: list[HostFunction],
        capability: rpc.Capability,
        packed: bool,
        caught_up: CaughtUp,
        order: fairness.InOrder,
        call_timeout_ms: int | None = None,
    ) -> None:
        super().__init__(name, capability, caught_up, order)
        self.call_timeout_ms = call_timeout_ms
        self.functions: Mapping[str, HostFunction] = {function.name: function for function in functions}
        self._packed = packed
        self.token = ""  # the id of the workspace's token that provides it, if one does
        self.token_may_approve = False

    async def call(self, function: str, args: list[Any], call: HostCall) -> Any:
        whose = {"callId": call.id, "deadline": call.deadline, "workspace": call.workspace}
        reply = await self._ask("call", function=function, args=self._as_field(args), **whose)
        if "done" in reply or ("stream" in reply) != self.functions[function].yields:
            raise GuestError(f"{self._name}#{function} does not answer as its provider declared")
        if "stream" in reply:
            return _ProvidedStream(self._name, reply["stream"], self._caught_up, self._order)
        return await self._value(reply)

    def _as_field(self, args: list[Any]) -> rpc.Fields | Deferred:
        packed = values.pack(args)
        return {"packed": packed} if self._packed else as_nodes(packed)


def providing_token(module: HostModule | None) -> str:
    return module.token if isinstance(module, ProvidedModule) else ""


class _ProvidedStream(_Provided):
    async def next(self, call: HostCall) -> Any:
        reply = await self._ask("next", callId=call.id, deadline=call.deadline)
        return DONE if "done" in reply else await self._value(reply)

    async def close(self) -> None:
        await self._ask("close")
