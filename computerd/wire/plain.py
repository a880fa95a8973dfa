"""Plain data: what may cross the bridge. One walk validates, normalizes and measures it."""

import math
from typing import Any

from computerd.wire import values

SCALAR_BYTES = 8
_EXTENSIONS = {values.DATE: "a Date", values.BIGINT: "a BigInt", values.MAP: "a Map", values.SET: "a Set"}


class NotPlain(TypeError):
    def __init__(self, what: str) -> None:
        super().__init__(f"only plain data and bytes can be passed, not {what}")


class TooLarge(ValueError):
    pass


def text_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


class Walk:
    """Strings and keys count their UTF-8 bytes, bytes themselves, all else 8, and nothing less than 1."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.size = 0
        self.blobs: list[bytes] = []

    def normalize(self, value: Any, depth: int = 0) -> Any:
        """`value` as JSON would leave it, but with its bytes."""
        if isinstance(value, str):
            self.size += text_bytes(value) or 1
        elif isinstance(value, bytes | bytearray | memoryview):
            value = value if isinstance(value, bytes) else bytes(value)
            self.size += len(value) or 1
            self.blobs.append(value)
        else:
            self.size += SCALAR_BYTES
            if isinstance(value, int):
                if abs(value) > values.MAX_SAFE_INTEGER:
                    raise NotPlain("an integer beyond 2**53, which JavaScript would round")
            elif isinstance(value, float):
                value = value if math.isfinite(value) else None
            elif value is not None:
                value = self._container(value, depth + 1)
        if self.size > self._limit:
            raise TooLarge
        return value

    def _container(self, value: Any, depth: int) -> Any:
        if depth > values.MAX_DEPTH + 1:  # the list of arguments is one more level
            raise NotPlain(f"a cycle, or nesting deeper than {values.MAX_DEPTH} levels")
        if isinstance(value, values.ExtType):
            if value.code == values.UNDEFINED:
                return None
            raise NotPlain(_EXTENSIONS.get(value.code, "an unknown type"))
        if isinstance(value, list | tuple):
            return [self.normalize(item, depth) for item in value]
        if not isinstance(value, dict):
            raise NotPlain(f"an instance of {type(value).__name__}")
        fields = {}
        for key, item in value.items():
            if type(item) is values.ExtType and item == values.UNDEFINED_VALUE:
                continue
            name = str(key) if type(key) is int else key
            if not isinstance(name, str) or name in fields:
                raise NotPlain(f"the key {key!r:.40}")
            self.size += text_bytes(name)
            fields[name] = self.normalize(item, depth)
        return fields
