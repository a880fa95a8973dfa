"""Host modules from the configuration, and those that clients provide."""

import contextlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from computerd import rpc
from computerd.config import Config, ConfigError
from computerd.errors import GuestError
from computerd.hosts.module import DONE, Arguments, HostCall, HostFunction, HostModule, PythonModule
from computerd.protocol import nodes
from computerd.protocol.steps import Steps
from computerd.rpc import paced
from computerd.rpc.pace import Line
from computerd.server.access import WorkspaceAccess


async def configured(config: Config, cleanup: contextlib.AsyncExitStack) -> dict[str, HostModule]:
    modules: dict[str, HostModule] = {}
    for name, module in config.modules.items():
        if module.python:
            try:
                modules[name] = PythonModule(pkgutil.resolve_name(module.python))
            except Exception as error:
                raise ConfigError(f"modules.{name}: cannot load {module.python}: {error!r}") from None
        elif module.mcp:
            from computerd.hosts import mcp_module  # the SDK takes most of a second to import

            modules[name] = await cleanup.enter_async_context(
                mcp_module.serving(name, module.mcp, module.env)
            )
    return modules


class _Provided:
    """A client's capability whose methods give a `HostModule.Reply`."""

    lends = False

    def __init__(self, name: str, capability: rpc.Capability, access: WorkspaceAccess) -> None:
        self._name = name
        self._capability = capability
        self._access = access
        self._pace = access.pace
        self._held_back = Line()

    async def _ask(self, method: str, **params: Any) -> rpc.Fields:
        name, peer = self._name, self._access.peer
        if self._held_back.length or peer.seconds_behind:  # an aborted call could not be taken out again
            async with self._held_back:
                await peer.caught_up()
        try:
            reply = await paced.ask(self._pace, self._capability, "host", method, params)
        except rpc.RpcError as error:
            if getattr(error, "type", "") == "DISCONNECTED":
                message = (
                    f"{name} is not available: its provider has gone, and may or may not have done this call"
                )
                raise GuestError(message, code="ERR_MODULE_UNAVAILABLE") from None
            raise GuestError(
                f"the provider of {name} failed: {getattr(error, 'description', error)}"
            ) from None
        if "error" in reply:
            raise GuestError(**{"message": "", **{key: text for key, text in reply["error"].items() if text}})
        return reply

    async def _value(self, reply: rpc.Fields) -> Any:
        try:
            return await self._pace.run(nodes.from_field(reply.get("value")))
        except ValueError as error:
            raise GuestError(f"the provider of {self._name} sent a malformed value: {error}") from None


class ProvidedModule(_Provided):
    def __init__(
        self,
        name: str,
        functions: list[HostFunction],
        capability: rpc.Capability,
        packed: bool,
        access: WorkspaceAccess,
    ) -> None:
        super().__init__(name, capability, access)
        self.functions: Mapping[str, HostFunction] = {function.name: function for function in functions}
        self._packed = packed

    async def call(self, function: str, args: Arguments, call: HostCall) -> Any:
        reply = await self._ask(
            "call", function=function, args=self._as_field(args), callId=call.id, deadline=call.deadline
        )
        if "done" in reply or ("stream" in reply) != self.functions[function].yields:
            raise GuestError(f"{self._name}#{function} does not answer as its provider declared")
        if "stream" in reply:
            return _ProvidedStream(self._name, reply["stream"], self._access)
        return await self._value(reply)

    def _as_field(self, args: Arguments) -> Steps[rpc.Fields]:
        return (yield from nodes.to_field((yield from args.walk.pack(args)), keep_packed=self._packed))


class _ProvidedStream(_Provided):
    async def next(self, call: HostCall) -> Any:
        reply = await self._ask("next", callId=call.id, deadline=call.deadline)
        return DONE if "done" in reply else await self._value(reply)

    async def close(self) -> None:
        await self._ask("close")
