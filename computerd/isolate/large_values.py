"""Reads a part of a large value, where JavaScript could only copy all of it. No guest code runs."""

from typing import Any

from computerd.isolate.engine import PLAIN_PROPERTY, Engine, Handle
from computerd.isolate.placement import ENGINE_FILE, ffi

_ROPE = -6
_STRINGS, _SYMBOLS, _ONLY_ENUMERABLE = 1, 2, 16
_IS_EXOTIC, _HAS_ITEMS = 1 << 3, 1 << 4  # an object's flags. Items are kept apart from its shape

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
        if text.value.tag != _ROPE:
            return None
        rope: Any = ffi.cast("JSStringRope *", text.identity)
        return [self._engine.borrow(rope.left), self._engine.borrow(rope.right)]

    def most_keys(self, holder: Handle) -> int:
        """At once. It counts hidden keys too, and the characters of a String object."""
        found: Any = ffi.cast("JSObject *", holder.identity)
        items = 0
        if found.flags & _HAS_ITEMS:
            items = found.item_count
        elif found.flags & _IS_EXOTIC and self._engine.class_of(holder) == "String":
            items = self._engine.get(holder, b"length")
        return int(found.shape.slots - found.shape.deleted_slots + items)

    def first_keys(self, holder: Handle, wanted: Handle) -> list[Any]:
        """[keys in their usual order, how many there are], for {limit, symbols, hidden}. Not of a proxy."""
        engine, context = self._engine, self._engine.context
        limit, symbols, hidden = (engine.get(wanted, name) for name in (b"limit", b"symbols", b"hidden"))
        table, count = ffi.new("JSPropertyEnum **"), ffi.new("uint32_t *")
        flags = _STRINGS | (_SYMBOLS if symbols else 0) | (0 if hidden else _ONLY_ENUMERABLE)
        if _c.JS_GetOwnPropertyNames(context, table, count, holder.value, flags) < 0:
            engine.raise_thrown()
        keys, entries = engine.keep(_c.JS_NewArray(context)), table[0]
        for i in range(min(limit, count[0])):
            _c.JS_DefinePropertyValueUint32(
                context, keys.value, i, _c.JS_AtomToValue(context, entries[i].atom), PLAIN_PROPERTY
            )
        _c.JS_FreePropertyEnum(context, entries, count[0])
        return [keys, count[0]]
