"""How many calls one execution may make, and how many bytes it may send and receive."""

from typing import Any

import msgspec

from computerd.config import Limits
from computerd.errors import GuestError
from computerd.hosts.module import Arguments
from computerd.protocol import plain, records, values
from computerd.protocol.records import CallError
from computerd.protocol.steps import Steps

MAX_NAME_CHARACTERS = 100


def _exceeded(target: str, what: str, key: str, limit: int) -> GuestError:
    return GuestError(f"{target}: {what} {key} ({limit})", code=f"ERR_{key.upper()}")


class Budget:
    """`admit` and `answer` raise GuestError for what does not fit."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._calls = self._request_bytes = self._response_bytes = 0

    def admit(self, call: records.Call, in_flight: int) -> Steps[Arguments]:
        limits, target = self._limits, call.target
        if in_flight >= limits.max_concurrent_calls:
            raise _exceeded(
                target, "more calls at once than", "max_concurrent_calls", limits.max_concurrent_calls
            )
        self._calls += 1
        if self._calls > limits.max_calls:
            raise _exceeded(target, "this cell made more calls than", "max_calls", limits.max_calls)
        if len(call.args) > records.most_packed_bytes(limits.max_payload_bytes):
            raise self._too_large(target, "request")
        try:
            unpacked = yield from values.unpack_in_steps(call.args)
        except ValueError:
            unpacked = None
        if type(unpacked) is not list:
            raise GuestError(f"{target}: the arguments are malformed", name="TypeError")
        walk = plain.Walk(limits.max_payload_bytes)
        try:
            args = Arguments((yield from walk.normalize(unpacked)))
        except (plain.TooLarge, plain.NotPlain) as error:
            raise self._unfit(target, "request", error) from None
        if self._request_bytes + walk.size > limits.max_request_bytes:
            raise _exceeded(
                target, "this cell's requests exceed", "max_request_bytes", limits.max_request_bytes
            )
        self._request_bytes += walk.size
        args.walk = walk
        return args

    def answer(self, target: str, value: Any) -> Steps[tuple[bytes, list[bytes]]]:
        """The packed value, and the byte arrays in it."""
        walk = plain.Walk(self._limits.max_payload_bytes)
        try:
            value = yield from walk.normalize(value)
        except (plain.TooLarge, plain.NotPlain) as error:
            raise self._unfit(target, "response", error) from None
        self._spend(target, walk.size)
        return (yield from walk.pack(value)), walk.blobs

    def refusal(self, target: str, error: GuestError) -> CallError:
        """The error, cut down to what may be sent."""
        limit = self._limits.max_payload_bytes
        message, code, path = (
            text and records.well_formed(text) for text in (error.message, error.code, error.path)
        )
        size = sum(plain.text_bytes(text) for text in (message, code, path) if text)
        if size > limit:
            message, code, path = (message or "").encode()[:limit].decode(errors="ignore"), None, None
            size = plain.text_bytes(message)
        try:
            self._spend(target, size or 1)
        except GuestError as exhausted:
            return CallError(exhausted.message, code=exhausted.code)
        return CallError(message or "", error.name[:MAX_NAME_CHARACTERS], code, path)

    def _spend(self, target: str, size: int) -> None:
        limit = self._limits.max_response_bytes
        if self._response_bytes + size > limit:
            raise _exceeded(target, "this cell's responses exceed", "max_response_bytes", limit)
        self._response_bytes += size

    def _unfit(self, target: str, what: str, error: Exception) -> GuestError:
        if isinstance(error, plain.TooLarge):
            return self._too_large(target, what)
        return GuestError(f"{target}: in the {what}, {error}", name="TypeError", code="ERR_NOT_PLAIN_DATA")

    def _too_large(self, target: str, what: str) -> GuestError:
        error = records.payload_too_large(target, what, self._limits.max_payload_bytes)
        return GuestError(error.message, code=error.code)


class Budgets:
    """Imports have totals of their own, so that limits set for a cell's calls count exactly those."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._calls = Budget(limits)
        self._imports: Budget | None = None

    def of(self, target: str) -> Budget:
        if not target.startswith("import."):
            return self._calls
        if self._imports is None:
            keys = "max_calls", "max_request_bytes", "max_response_bytes"
            totals = {key: max(getattr(self._limits, key), getattr(Limits(), key)) for key in keys}
            self._imports = Budget(msgspec.structs.replace(self._limits, **totals))
        return self._imports
