"""How many calls one execution may make, and how many bytes it may send and receive."""

import msgspec

from computerd.config import Limits
from computerd.errors import GuestError
from computerd.protocol import plain, records
from computerd.protocol.records import CallError

MAX_NAME_CHARACTERS = 100
Spent = tuple[int, int, int]  # calls, and bytes of requests and of responses


def _exceeded(target: str, what: str, key: str, limit: int) -> GuestError:
    return GuestError(f"{target}: {what} {key} ({limit})", code=f"ERR_{key.upper()}")


class Budget:
    """It raises GuestError for what does not fit."""

    def __init__(self, limits: Limits, spent: Spent = (0, 0, 0)) -> None:
        self._limits = limits
        self._calls, self._request_bytes, self._response_bytes = spent

    @property
    def spent(self) -> Spent:
        return self._calls, self._request_bytes, self._response_bytes

    def admit(self, target: str, in_flight: int) -> None:
        limits = self._limits
        if in_flight >= limits.max_concurrent_calls:
            raise _exceeded(
                target, "more calls at once than", "max_concurrent_calls", limits.max_concurrent_calls
            )
        self._calls += 1
        if self._calls > limits.max_calls:
            raise _exceeded(target, "this cell made more calls than", "max_calls", limits.max_calls)

    def spend_on_request(self, target: str, size: int) -> None:
        limit = self._limits.max_request_bytes
        if self._request_bytes + size > limit:
            raise _exceeded(target, "this cell's requests exceed", "max_request_bytes", limit)
        self._request_bytes += size

    def refusal(self, target: str, error: GuestError) -> CallError:
        """The error, cut down to what may be sent."""
        limit = self._limits.max_payload_bytes
        message, code, path = (
            None if text is None else records.well_formed(str(text))
            for text in (error.message, error.code, error.path)
        )
        size = sum(plain.text_bytes(text) for text in (message, code, path) if text)
        if size > limit:
            message, code, path = (message or "").encode()[:limit].decode(errors="ignore"), None, None
            size = plain.text_bytes(message)
        try:
            self.spend_on_response(target, size or 1)
        except GuestError as exhausted:
            return CallError(exhausted.message, code=exhausted.code)
        return CallError(message or "", records.well_formed(error.name[:MAX_NAME_CHARACTERS]), code, path)

    def spend_on_response(self, target: str, size: int) -> None:
        limit = self._limits.max_response_bytes
        if self._response_bytes + size > limit:
            raise _exceeded(target, "this cell's responses exceed", "max_response_bytes", limit)
        self._response_bytes += size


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
            self._imports = Budget(self._import_limits())
        return self._imports

    def _import_limits(self) -> Limits:
        keys = "max_calls", "max_request_bytes", "max_response_bytes"
        totals = {key: max(getattr(self._limits, key), getattr(Limits(), key)) for key in keys}
        return msgspec.structs.replace(self._limits, **totals)

    @property
    def spent(self) -> tuple[Spent, Spent]:
        return self._calls.spent, self.of("import.").spent

    def restore(self, spent: tuple[Spent, Spent]) -> None:
        """A cell has one budget, however often it waits."""
        self._calls, self._imports = Budget(self._limits, spent[0]), Budget(self._import_limits(), spent[1])
