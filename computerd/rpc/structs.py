"""Cap'n Proto structs to and from plain data.

pycapnp's own `to_dict` throws and catches a C++ exception for every struct, and `from_dict` looks up
the schema for every string. Each costs more than the rest of a call.

Either way, a struct's own fields are done at once. Its lists, which may be long, are `left` for `finish`.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from computerd import fairness

Fields = dict[str, Any]
ITEM_BYTES = 256  # what a list's item takes as plain data, besides its text and bytes
_PLAIN = frozenset({int, float, bool, type(None)})


class Rows(NamedTuple):
    """A list of structs, each converted only as it is filled in."""

    items: Sequence[Any]
    convert: Callable[[Any], Fields]


class Deferred(NamedTuple):
    """A struct that takes work to make, from about `size` bytes."""

    size: int
    make: Callable[[], Any]  # on a thread, if the size calls for one
    to_struct: Callable[[Any], Any] = dict  # then on the loop. It gives fields, or one of pycapnp's readers


class Shape:
    """What is known of one type of struct. It is learned from the first."""

    def __init__(self) -> None:
        self.names: tuple[str, ...] | None = None
        self.has_union = False
        self.inner: defaultdict[str, Shape] = defaultdict(Shape)

    def present_in(self, struct: Any) -> list[str]:
        if self.names is None:
            self.has_union = bool(struct.schema.union_fields)
            self.names = tuple(struct.schema.non_union_fields)
        present = [*filter(struct._has, self.names)]
        if self.has_union:
            present.append(struct._which_str())
        return present


class Reading:
    """Copies a struct into `fields`. Absent pointers are left out."""

    __slots__ = ("fields", "left", "size")

    def __init__(self, struct: Any, shape: Shape) -> None:
        self.size = 0  # roughly, in bytes. pycapnp's own `total_size` aborts on a malformed message
        self.left: list[tuple[Any, Shape, list[Any]]] = []
        self.fields = self._struct(struct, shape)

    async def finish(self) -> None:
        slices = fairness.Slices()
        try:
            while self.left:
                source, shape, items = self.left.pop()
                self.size += ITEM_BYTES * len(source)
                for index in range(len(source)):
                    items.append(self._convert(source._get(index), shape))
                    if slices.used_up():
                        await slices.next()
        finally:
            source = None  # a traceback may keep this frame
            self.left.clear()

    def _struct(self, struct: Any, shape: Shape) -> Fields:
        fields = {}
        for name in shape.present_in(struct):
            value = struct._get(name)
            kind = type(value)
            if kind is bytes or kind is str:
                self.size += len(value)
            elif kind not in _PLAIN:
                value = self._convert(value, shape.inner[name])
            fields[name] = value
        return fields

    def _convert(self, value: Any, shape: Shape) -> Any:
        match type(value).__name__:
            case "_DynamicStructReader":
                return self._struct(value, shape)
            case "_DynamicListReader":
                items: list[Any] = []
                self.left.append((value, shape, items))
                return items
            case "_DynamicEnum":
                return str(value)
            case "str" | "bytes":
                self.size += len(value)
        return value  # a list's plain item, or a capability


class Filling:
    """Sets a struct's fields."""

    __slots__ = ("left",)

    def __init__(self, builder: Any, fields: Fields) -> None:
        self.left: list[tuple[Any, str, Any]] = []
        self._struct(builder, fields)

    async def finish(self) -> None:
        slices = fairness.Slices()
        while self.left:
            builder, name, value = self.left.pop()
            if type(value) is Deferred:
                self._struct(builder, {name: value.to_struct(await fairness.run(value.size, value.make))})
                continue
            source, convert = value if type(value) is Rows else (value, None)
            items = builder.init(name, len(source))
            for index, item in enumerate(source):
                self._struct(items._get(index), convert(item) if convert else item)
                if slices.used_up():
                    await slices.next()

    def _struct(self, builder: Any, fields: Fields) -> None:
        for name, value in fields.items():
            kind = type(value)
            if kind is dict:
                self._struct(builder.init(name), value)
            elif kind is Rows or kind is Deferred or (kind is list and value and type(value[0]) is dict):
                self.left.append((builder, name, value))
            else:
                builder._set(name, value)
