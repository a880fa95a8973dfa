"""Plain data: what may cross the bridge. One walk validates, normalizes and measures it."""

import itertools
import math
from collections.abc import Container
from typing import Any

import msgpack

from computerd.protocol import values
from computerd.protocol.steps import Steps, at_once

SCALAR_BYTES = 8
ITEM_BYTES = 32  # towards a step, since an item takes time however small it is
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
    return values.pack(at_once(Walk(limit).normalize(value)))


class Walk:
    """Strings and keys count their UTF-8 bytes, bytes themselves, all else 8, and nothing less than 1."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.size = 0
        self.blobs: list[bytes] = []
        self._step_at = values.STEP_BYTES
        self._steps = 0
        self._long: set[int] = set()  # the ids of the containers that took more than one step

    def normalize(self, value: Any, depth: int = 0) -> Steps[Any]:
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
        steps, is_dict = self._steps, isinstance(value, dict)
        copy: Any = {} if is_dict else []
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            self._step_at -= ITEM_BYTES
            if self.size > self._step_at:
                self._step_at, self._steps = self.size + values.STEP_BYTES, self._steps + 1
                yield
            if is_dict:
                if type(item) is values.ExtType and item == values.UNDEFINED_VALUE:
                    continue
                name = str(key) if type(key) is int else key
                if not isinstance(name, str) or name in copy:
                    raise NotPlain(f"the key {key!r:.40}")
                self.size += text_bytes(name)
            if isinstance(item, _CONTAINERS):
                plain = yield from self.normalize(item, depth + 1)
            else:
                plain = self._leaf(item)
            if is_dict:
                copy[name] = plain
            else:
                copy.append(plain)
        if steps != self._steps:
            self._long.add(id(copy))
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

    def pack(self, normalized: Any) -> Steps[bytes]:
        """Pack what `normalize` gave, or a copy of its outermost container."""
        if not self._long:
            return values.pack(normalized)
        packer = msgpack.Packer(unicode_errors="surrogatepass", autoreset=False)
        yield from _pack_long(packer, normalized, self._long)
        yield
        packed: bytes = packer.bytes()
        return packed


def _pack_long(packer: Any, container: Any, long: Container[int]) -> Steps[None]:
    if isinstance(container, dict):
        packer.pack_map_header(len(container))
        container = itertools.chain.from_iterable(container.items())
    else:
        packer.pack_array_header(len(container))
    for item in container:
        if id(item) in long:
            yield from _pack_long(packer, item, long)
        else:
            packer.pack(item)
            yield
