"""Plain data: what may cross the bridge. One walk validates, normalizes and measures it."""

import math
from typing import Any

from computerd.protocol import values

SCALAR_BYTES = 8
_CONTAINERS = list, tuple, dict
_EXTENSIONS = {values.DATE: "a Date", values.BIGINT: "a BigInt", values.MAP: "a Map", values.SET: "a Set"}


class NotPlain(TypeError):
    def __init__(self, what: str) -> None:
        super().__init__(f"only plain data and bytes can be passed, not {what}")


class TooLarge(ValueError):
    pass


def text_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def pack(value: Any, limit: int) -> bytes:
    """Raises NotPlain and TooLarge."""
    return values.pack(Walk(limit).normalize(value))


class Walk:
    """Strings and keys count their UTF-8 bytes, bytes themselves, all else 8, and nothing less than 1."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.size = 0
        self.blobs: list[bytes] = []

    def normalize(self, value: Any, depth: int = 0) -> Any:
        """`value` as JSON would leave it, but with its bytes."""
        if not isinstance(value, _CONTAINERS):
            return self._leaf(value)
        self.size += SCALAR_BYTES
        if self.size > self._limit:
            raise TooLarge
        if depth > values.MAX_DEPTH:  # the list of arguments is one more level
            raise NotPlain(f"a cycle, or nesting deeper than {values.MAX_DEPTH} levels")
        if isinstance(value, values.ExtType):
            if value.code == values.UNDEFINED:
                return None
            raise NotPlain(_EXTENSIONS.get(value.code, "an unknown type"))
        if not isinstance(value, dict):
            return [self.normalize(item, depth + 1) for item in value]
        copy = {}
        for key, item in value.items():
            if type(item) is values.ExtType and item == values.UNDEFINED_VALUE:
                continue
            name = str(key) if type(key) is int else key
            if not isinstance(name, str) or name in copy:
                raise NotPlain(f"the key {key!r:.40}")
            self.size += text_bytes(name)
            copy[name] = self.normalize(item, depth + 1)
        return copy

    def _leaf(self, value: Any) -> Any:
        if isinstance(value, str):
            self.size += text_bytes(value) or 1
        elif isinstance(value, int):
            self.size += SCALAR_BYTES
            if abs(value) > values.MAX_SAFE_INTEGER:
                raise NotPlain("an integer beyond 2**53, which JavaScript would round")
        elif value is None or isinstance(value, float):
            self.size += SCALAR_BYTES
            value = value if value is not None and math.isfinite(value) else None
        elif isinstance(value, bytes | bytearray | memoryview):
            value = value if isinstance(value, bytes) else bytes(value)
            self.size += len(value) or 1
            self.blobs.append(value)
        else:
            raise NotPlain(f"an instance of {type(value).__name__}")
        if self.size > self._limit:
            raise TooLarge
        return value
