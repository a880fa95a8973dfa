"""Host modules from the configuration, and those that clients provide."""

import contextlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from computerd.config import Config, ConfigError
from computerd.errors import GuestError
from computerd.wire import nodes, rpc, values
from computerd.wire.host import DONE, HostCall, HostFunction, HostModule, PythonModule


async def configured(config: Config, cleanup: contextlib.AsyncExitStack) -> dict[str, HostModule]:
    modules: dict[str, HostModule] = {}
    for name, module in config.modules.items():
        if module.python:
            try:
                modules[name] = PythonModule(pkgutil.resolve_name(module.python))
            except Exception as error:
                raise ConfigError(f"modules.{name}: cannot load {module.python}: {error!r}") from None
        elif module.mcp:
            from computerd.daemon import mcp_module  # the SDK takes most of a second to import

            modules[name] = await cleanup.enter_async_context(
                mcp_module.serving(name, module.mcp, module.env)
            )
    return modules


class ProvidedModule:
    """A client's `HostModule` capability."""

    def __init__(
        self, name: str, functions: list[HostFunction], capability: rpc.Capability, packed: bool
    ) -> None:
        self.functions: Mapping[str, HostFunction] = {function.name: function for function in functions}
        self._name = name
        self._capability = capability
        self._packed = packed

    async def call(self, function: str, args: list[Any], call: HostCall) -> Any:
        sent = nodes.to_field(values.pack(args), keep_packed=self._packed)
        reply = await _ask(
            self._name,
            self._capability,
            "call",
            function=function,
            args=sent,
            callId=call.id,
            deadline=call.deadline,
        )
        if "done" in reply or ("stream" in reply) != self.functions[function].yields:
            raise GuestError(f"{self._name}#{function} does not answer as its provider declared")
        return (
            _ProvidedStream(self._name, reply["stream"]) if "stream" in reply else _value(self._name, reply)
        )


class _ProvidedStream:
    def __init__(self, name: str, capability: rpc.Capability) -> None:
        self._name = name
        self._capability = capability

    async def next(self, call: HostCall) -> Any:
        reply = await _ask(self._name, self._capability, "next", callId=call.id, deadline=call.deadline)
        return DONE if "done" in reply else _value(self._name, reply)

    async def close(self) -> None:
        await _ask(self._name, self._capability, "close")


async def _ask(name: str, capability: rpc.Capability, method: str, **params: Any) -> rpc.Fields:
    try:
        reply = await rpc.ask(capability, "host", method, params)
    except rpc.RpcError as error:
        if getattr(error, "type", "") == "DISCONNECTED":
            message = (
                f"{name} is not available: its provider has gone, and may or may not have done this call"
            )
            raise GuestError(message, code="ERR_MODULE_UNAVAILABLE") from None
        raise GuestError(f"the provider of {name} failed: {getattr(error, 'description', error)}") from None
    if "error" in reply:
        raise GuestError(**{"message": "", **{key: text for key, text in reply["error"].items() if text}})
    return reply


def _value(name: str, reply: rpc.Fields) -> Any:
    try:
        return values.unpack(nodes.from_field(reply.get("value")))
    except ValueError as error:
        raise GuestError(f"the provider of {name} sent a malformed value: {error}") from None
