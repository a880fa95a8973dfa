"""Reads a part of a large value, where JavaScript could only copy all of it. No guest code runs."""

import bisect
import contextlib
from collections.abc import Iterator
from typing import Any

from computerd.isolate.conversion import PLAIN_PROPERTY, ROPE, Handle
from computerd.isolate.engine import Engine
from computerd.isolate.placement import ENGINE_FILE, ffi

_FIRST_INDEX_ATOM = 1 << 31
_STRINGS, _SYMBOLS, _ONLY_ENUMERABLE = 1, 2, 16
_IS_EXOTIC, HAS_ITEMS = 1 << 3, 1 << 4  # an object's flags. Items are kept apart from its shape

_c: Any = ffi.dlopen(ENGINE_FILE)


class LargeValues:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def check_layout(self) -> None:
        evaluate = self._engine.evaluate
        array = evaluate("Object.assign([1, 2, 3], { a: 1 })", "", keep=True)
        halves = self.halves(evaluate("'a'.repeat(10000) + 'b'.repeat(20000)", "", keep=True)) or []
        lengths = [self._engine.get(half, b"length") for half in halves]
        if self.most_keys(array) != 5 or lengths != [10000, 20000]:
            raise RuntimeError("this build of QuickJS lays out its values in an unknown way")

    def halves(self, text: Handle) -> list[Handle] | None:
        """The two strings that `+` joined, if the engine has not yet had to copy them into one."""
        if text.value.tag != ROPE:
            return None
        rope: Any = ffi.cast("JSStringRope *", text.identity)
        return [self._engine.borrow(rope.left), self._engine.borrow(rope.right)]

    def most_keys(self, holder: Handle) -> int:
        """An upper bound, without listing them. It counts hidden keys, and a String object's characters."""
        found: Any = ffi.cast("JSObject *", holder.identity)
        items = 0
        if found.flags & HAS_ITEMS:
            items = found.item_count
        elif found.flags & _IS_EXOTIC and self._engine.class_of(holder) == "String":
            items = self._engine.get(holder, b"length")
        return int(found.shape.slots - found.shape.deleted_slots + items)

    def first_keys(self, holder: Handle, wanted: Handle) -> list[Any]:
        """Its first keys, and how many it has in all. `wanted` is {limit, symbols, hidden}."""
        engine, context = self._engine, self._engine.context
        limit, symbols, hidden = (engine.get(wanted, name) for name in (b"limit", b"symbols", b"hidden"))
        flags = _STRINGS | (_SYMBOLS if symbols else 0) | (0 if hidden else _ONLY_ENUMERABLE)
        keys = engine.keep(_c.JS_NewArray(context))
        with self._key_table(holder, flags) as (entries, count):
            for i in range(min(limit, count)):
                key = _c.JS_AtomToValue(context, entries[i].atom)
                _c.JS_DefinePropertyValueUint32(context, keys.value, i, key, PLAIN_PROPERTY)
        return [keys, count]

    def keys_by_atom(self, holder: Handle) -> dict[int, str]:
        """What `Object.keys` gives, in its order, by the engine's number for each key."""
        with self._key_table(holder, _STRINGS | _ONLY_ENUMERABLE) as (entries, count):
            atoms = [entries[i].atom for i in range(count)]
            return {atom: self._engine.take(_c.JS_AtomToString(self._engine.context, atom)) for atom in atoms}

    def least_key_bytes(self, holder: Handle) -> int:
        """A lower bound of its size as a result: a byte for each value, and the digits of its indices."""
        with self._key_table(holder, _STRINGS | _ONLY_ENUMERABLE) as (entries, count):
            indices = bisect.bisect(range(count), False, key=lambda i: entries[i].atom < _FIRST_INDEX_ATOM)
        return count + indices + sum(max(indices - 10**digits, 0) for digits in range(1, 10))

    @contextlib.contextmanager
    def _key_table(self, holder: Handle, flags: int) -> Iterator[tuple[Any, int]]:
        """The engine's list of the keys, at 8 bytes each. Not for a proxy, whose traps would run."""
        context = self._engine.context
        table, count = ffi.new("JSPropertyEnum **"), ffi.new("uint32_t *")
        if _c.JS_GetOwnPropertyNames(context, table, count, holder.value, flags) < 0:
            self._engine.raise_thrown()
        try:
            yield table[0], count[0]
        finally:
            _c.JS_FreePropertyEnum(context, table[0], count[0])
