"""Cap'n Proto structs to and from plain data.

pycapnp's own `to_dict` throws and catches a C++ exception for every struct, and `from_dict` looks up
the schema for every string. Each costs more than the rest of a call.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

Fields = dict[str, Any]
_PLAIN = str, int, float, bool, bytes, type(None)
ITEMS_PER_STEP = 128


class Rows(NamedTuple):
    """A list of structs, each converted only as it is filled in."""

    items: Sequence[Any]
    convert: Callable[[Any], Fields]


class Reader:
    """Copies structs of one type, which it learns from the first. Absent pointers are left out."""

    def __init__(self) -> None:
        self._names: tuple[str, ...] | None = None
        self._has_union = False
        self._inner: dict[str, Reader] = {}

    def read(self, struct: Any) -> Fields:
        names = self._names
        if names is None:
            self._has_union = bool(struct.schema.union_fields)
            names = self._names = tuple(struct.schema.non_union_fields)
        present = [name for name in names if struct._has(name)]
        if self._has_union:
            present.append(struct._which_str())
        fields = {}
        for name in present:
            value = struct._get(name)
            fields[name] = value if type(value) in _PLAIN else self._convert(name, value)
        return fields

    def _convert(self, name: str, value: Any) -> Any:
        match type(value).__name__:
            case "_DynamicStructReader":
                if name not in self._inner:
                    self._inner[name] = Reader()
                return self._inner[name].read(value)
            case "_DynamicListReader":
                return [self._convert(name, value._get(index)) for index in range(len(value))]
            case "_DynamicEnum":
                return str(value)
        return value  # a list's plain item, or a capability


def fill(builder: Any, fields: Fields) -> Iterator[None]:
    """Yields now and then in a long list, so that the caller can let others run."""
    for name, value in fields.items():
        kind = type(value)
        if kind is dict:
            yield from fill(builder.init(name), value)
        elif kind is Rows or (kind is list and value and type(value[0]) is dict):
            source, convert = value if kind is Rows else (value, None)
            items = builder.init(name, len(source))
            for index, item in enumerate(source):
                yield from fill(items._get(index), convert(item) if convert else item)
                if index % ITEMS_PER_STEP == ITEMS_PER_STEP - 1:
                    yield
        else:
            builder._set(name, value)
