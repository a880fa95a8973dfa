"""Calling a capability, with plain data going in and coming out."""

from collections import defaultdict
from collections.abc import Coroutine
from typing import Any

import capnp

from computerd.rpc.structs import Fields, Filling, Reading, Shape

Capability = Any
RpcError: type[Exception] = capnp.KjException

_result_shapes: defaultdict[tuple[str, str], Shape] = defaultdict(Shape)


def send(capability: Capability, method: str, params: Fields) -> Any:
    """Start a call. Unlike an attribute call, this allows a parameter called `name`."""
    return capability._send_helper(method, None, None, params)


async def send_long(capability: Capability, method: str, params: Fields) -> Any:
    """Like `send`, for parameters with `Rows`, a `Deferred` or long lists. Others may overtake it."""
    return (await filled(capability, method, params)).send()


async def filled(capability: Capability, method: str, params: Fields) -> Any:
    """A call that is ready to `send()`."""
    request = capability._request(method)
    await Filling(request, params).finish()
    return request


async def results_of(promise: Any, interface: str, method: str) -> Fields:
    """Wait for a call, and copy its results. Raises RpcError. `interface` tells like-named methods apart."""
    try:
        results = Reading(await promise, _result_shapes[interface, method])
        if results.left:
            await results.finish()
        return results.fields
    except UnicodeDecodeError as error:
        raise RpcError(f"the answer is malformed: {error}") from None
    finally:
        del promise  # a traceback may keep this frame


async def uncopied_results_of(promise: Any, interface: str, method: str) -> Fields:
    """Like `results_of`, for passing them on: structs and lists stay in their message."""
    try:
        response, shape = await promise, _result_shapes[interface, method]
        return {name: response._get(name) for name in shape.present_in(response)}
    finally:
        promise = response = None  # a traceback may keep this frame


def is_disconnection(error: Exception) -> bool:
    return getattr(error, "type", "") == "DISCONNECTED"


def is_capability(value: object) -> bool:
    return isinstance(value, capnp.lib.capnp._DynamicCapabilityClient)


def ask(capability: Capability, interface: str, method: str, params: Fields) -> Coroutine[Any, Any, Fields]:
    return results_of(send(capability, method, params), interface, method)
