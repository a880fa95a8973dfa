"""Reads a long list in a cell's value straight from the heap, a column at a time.

js/core/values.js can copy any value, but takes half a microsecond for each part. The rows of a table have one
shape, so each step here is done for all of them at once. The result is what values.py would have read.
Whatever could run guest code, such as a getter, a proxy or a `toJSON`, is declined and left to values.js.

A *place* is an address counted in words of 8 bytes. A value in the heap takes two words: a payload and a tag.
"""

import ctypes
import functools
import math
import operator
import struct
import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

from computerd.isolate.conversion import BOOL, FLOAT, INT, NULL, OBJECT, ROPE, STRING, UNDEFINED, Handle
from computerd.isolate.engine import Engine
from computerd.isolate.large_values import HAS_ITEMS, LargeValues
from computerd.isolate.placement import ffi
from computerd.protocol import values
from computerd.protocol.values import ExtType

Places = Sequence[int]
Gather = Callable[[Any], Sequence[Any]]

MAX_DEPTH = 32  # js/core/values.js leaves room for so many levels
BATCH = 4096  # places
PART_BYTES = 8  # what a value counts towards the limit, unless it is a string or a BigInt
# Starting a column takes as long as values.js needs for a dozen values, so irregular data is declined.
FREE_COLUMNS, MIN_AVERAGE_COLUMN = 200, 12
_SAFE_BELOW = values.MAX_SAFE_INTEGER + 1.0

# The engine's structures. `check_layout` tries them.
_BIGINT, _SHORT_BIGINT = -9, 7  # tags
_FLAGS, _SHAPE, _PROPERTIES, _DATA, _ITEMS, _COUNT = 2, 3, 4, 6, 7, 8  # the words of an object
_SHAPE_FIELDS = struct.Struct("=24xI4xI12xQ")  # its hash table's mask, its slots, and the prototype
_SLOT = struct.Struct("II")  # a property's flags, and the atom of its key
_NOT_A_VALUE = 3 << 30  # among a slot's flags: a getter, or something that is made on first use
_LENGTH, _WIDE, _SLICE = (1 << 31) - 1, 1 << 31, 3 << 60  # in a string's first word
_STRING_HEADER_BYTES = 24
_NEXT, _KEY, _VALUE, _IS_DELETED = 1, 4, 6, 1 << 32  # words after a Map record's link; a flag two before it
_ITEM_FORMATS = {
    **{"Int8Array": "b", "Int16Array": "h", "Int32Array": "i", "Float32Array": "f", "Float64Array": "d"},
    **{"Uint8Array": "B", "Uint8ClampedArray": "B", "Uint16Array": "H", "Uint32Array": "I"},
}

_memory: Any = ffi.buffer(ffi.cast("char *", 0), 1 << 48)  # all of it. A slice is a copy
_WORDS, _FLOATS = memoryview(_memory).cast("q"), memoryview(_memory).cast("d")
_LOWER_HALVES = memoryview(_memory).cast("i")[::2]
_CLASS_IDS = memoryview(_memory).cast("H")[4 * _FLAGS + 1 :: 4]  # by the place of an object


class _Declined(Exception):
    pass


class Columns:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.lists: list[Any] = []  # those of the value that is being read

    def check_layout(self) -> None:
        sample = (
            "[{ b: 1.5, 1: 'x' }, new Date(5), new Map([['é€', [null]]]), new Int8Array([-1]), -(9n ** 30n)]"
        )
        a_map = ExtType(values.MAP, values.pack(["é€", [None]]))
        expected = [{"1": "x", "b": 1.5}, ExtType(values.DATE, b"\5"), a_map, [-1], values.bigint(-(9**30))]
        terms = "({ room: 999, isRecord: (value) => value.constructor === Object })"
        self.read(*(self._engine.evaluate(source, "", keep=True) for source in (sample, terms)))
        if not self.lists or self.lists.pop() != expected:
            raise RuntimeError("this build of QuickJS lays out its values in an unknown way")

    def read(self, items: Handle, terms: Handle) -> list[int | None]:
        """Adds `items` to `lists`. Returns its index, or None if it declines, and the bytes that it read."""
        reading = _Reading(self._engine, terms)
        try:
            self.lists += reading.objects([items.identity >> 3])
        except _Declined:
            return [None, reading.size]
        return [len(self.lists) - 1, reading.size]


class _Reading:
    def __init__(self, engine: Engine, terms: Handle) -> None:
        self._engine = engine
        self._large_values = LargeValues(engine)
        self._asks_is_record = engine.get(terms, b"isRecord")
        self._room: int = engine.get(terms, b"room")
        self.size = self._columns = self._parts = self._depth = 0

    def _spend(self, size: int) -> None:
        self.size += size
        if self.size > self._room:
            raise _Declined

    def _values(self, places: Places, offset: int = 0) -> list[Any]:
        """The values that lie `offset` words after those places."""
        return self._gathered(places, _gatherer(places), offset) if places else []

    def _gathered(self, places: Places, gather: Gather, offset: int) -> list[Any]:
        def read(tag: int, group: Places) -> list[Any]:
            return self._column(tag, gather if group is places else _gatherer(group), offset, len(group))

        return _by_kind(gather(_WORDS[offset + 1 :]), places, read)

    def _column(self, tag: int, gather: Gather, offset: int, count: int) -> list[Any]:
        self._columns += 1
        self._parts += count
        if self._columns > FREE_COLUMNS + self._parts // MIN_AVERAGE_COLUMN:
            raise _Declined
        if tag in (STRING, ROPE):
            return self._strings(tag, gather(_WORDS[offset:]))
        if tag == _SHORT_BIGINT:
            return [*map(self._bigint, gather(_LOWER_HALVES[offset:]))]
        if tag == _BIGINT:
            return [self._bigint(_long_integer(address)) for address in gather(_WORDS[offset:])]
        self._spend(PART_BYTES * count)
        if tag == OBJECT:
            return self.objects(_pointed_to(gather(_WORDS[offset:])))
        if tag in (INT, BOOL):
            numbers = gather(_LOWER_HALVES[offset:])
            return [*(numbers if tag == INT else map(bool, numbers))]
        if tag == FLOAT:
            return _as_in_json(gather(_FLOATS[offset:]))
        if tag in (NULL, UNDEFINED):
            return [None if tag == NULL else values.UNDEFINED_VALUE] * count
        raise _Declined

    def _bigint(self, number: int) -> Any:
        bigint = values.bigint(number)
        self._spend(len(bigint.data))
        return bigint

    def _strings(self, tag: int, addresses: Sequence[int]) -> list[str]:
        headers = _gatherer(_pointed_to(addresses))(_WORDS)
        lengths = [header & _LENGTH for header in headers]
        self._spend(sum(lengths) + lengths.count(0))
        if tag == STRING and not functools.reduce(operator.or_, headers) & (_WIDE | _SLICE):
            # Each is a C string in Latin-1. One that holds a NUL comes out short.
            starts = array("Q", [address + _STRING_HEADER_BYTES for address in addresses])
            joined = b"\0".join(_c_strings(starts))
            if len(joined) + 1 == sum(lengths) + len(lengths):
                return joined.decode("latin-1").split("\0")
        return [self._string(tag, *each) for each in zip(addresses, headers, strict=True)]

    def _string(self, tag: int, address: int, header: int) -> str:
        start, length = address + _STRING_HEADER_BYTES, header & _LENGTH
        if tag == ROPE or header & _SLICE:
            return str(self._engine.copy_at(address, tag))
        if header & _WIDE:
            return str(_memory[start : start + 2 * length], "utf-16-le", "surrogatepass")
        return str(_memory[start : start + length], "latin-1")

    def objects(self, places: Places) -> list[Any]:
        if self._depth == MAX_DEPTH:
            raise _Declined
        self._depth += 1
        gather = _gatherer(places)

        def of_shape(_shape: int, group: Places) -> list[Any]:
            classes = (gather if group is places else _gatherer(group))(_CLASS_IDS)
            return _by_kind(classes, group, self._alike)

        objects = _by_kind(gather(_WORDS[_SHAPE:]), places, of_shape)  # a shape is a prototype and keys
        self._depth -= 1
        return objects

    def _alike(self, _kind: int, places: Places) -> list[Any]:
        """Objects of one class and shape."""
        self._columns += 1
        example = self._engine.handle_at(places[0] * 8)
        name = self._engine.class_of(example)
        if name == "Array":
            return self._arrays(places)
        if self._is_record(example) != (name == "Object"):
            raise _Declined
        if name == "Object":
            return self._records(places, example)
        if name == "Date":
            return values.extensions(values.DATE, self._values(places, _DATA))
        if name in ("Map", "Set"):
            members = self._lists(_members(place, is_map=name == "Map") for place in places)
            return values.extensions(values.MAP if name == "Map" else values.SET, members)
        if name in _ITEM_FORMATS:
            return [self._typed_array(place, name) for place in places]
        raise _Declined

    def _is_record(self, example: Handle) -> bool:
        place = example.identity >> 3
        while place:
            if self._engine.class_of(self._engine.handle_at(place * 8)) == "Proxy":
                raise _Declined
            place = _SHAPE_FIELDS.unpack_from(_memory, _WORDS[place + _SHAPE])[2] >> 3
        return bool(self._engine.call(self._asks_is_record, example))

    def _records(self, places: Places, example: Handle) -> list[dict[str, Any]]:
        shape = _WORDS[places[0] + _SHAPE]
        hash_mask, count, _ = _SHAPE_FIELDS.unpack_from(_memory, shape)
        if count > FREE_COLUMNS and len(places) < MIN_AVERAGE_COLUMN:
            raise _Declined
        start = shape + _SHAPE_FIELDS.size + 4 * (hash_mask + 1)
        slots = _SLOT.iter_unpack(_memory[start : start + _SLOT.size * count])
        offsets = {atom: 2 * index for index, (flags, atom) in enumerate(slots) if not flags & _NOT_A_VALUE}
        properties = _pointed_to(_gatherer(places)(_WORDS[_PROPERTIES:]))
        gather = _gatherer(properties)
        records: list[dict[str, Any]] = [{} for _ in places]
        for atom, key in self._large_values.keys_by_atom(example).items():
            if atom not in offsets:
                raise _Declined
            self._spend(len(key.encode("utf-16-le", "surrogatepass")) // 2 * len(places))
            for record, value in zip(records, self._gathered(properties, gather, offsets[atom]), strict=True):
                record[key] = value
        return records

    def _arrays(self, places: Places) -> list[Any]:
        gather = _gatherer(places)
        counts = gather(_LOWER_HALVES[_COUNT:])
        lengths = _gatherer(_pointed_to(gather(_WORDS[_PROPERTIES:])))
        are_dense = all(flags & HAS_ITEMS for flags in gather(_WORDS[_FLAGS:]))
        if not are_dense or set(lengths(_WORDS[1:])) != {INT} or lengths(_LOWER_HALVES) != counts:
            raise _Declined  # a hole is read from the prototype
        starts = _pointed_to(gather(_WORDS[_ITEMS:]))
        width = counts[0]
        if 0 < width < len(places) and counts.count(width) == len(counts):  # the rows of a table
            gather = _gatherer(starts)
            columns = [self._gathered(starts, gather, 2 * index) for index in range(width)]
            return [*zip(*columns, strict=True)]
        return self._lists(range(at, at + 2 * count, 2) for at, count in zip(starts, counts, strict=True))

    def _lists(self, lists: Iterable[Places]) -> list[Any]:
        """Short lists are read together, and a long one in parts, so that the places take little memory."""
        ends, items = [0], []
        batch: list[int] = []
        for places in lists:
            ends.append(ends[-1] + len(places))
            if len(batch) + len(places) <= BATCH:
                batch += places
                continue
            for part in (batch, *(places[at : at + BATCH] for at in range(0, len(places), BATCH))):
                items += self._values(part)
            batch = []
        items += self._values(batch)
        return [items[start:end] for start, end in pairwise(ends)]

    def _typed_array(self, place: int, name: str) -> bytes | list[int | float]:
        start, count, code = _WORDS[place + _ITEMS], _LOWER_HALVES[place + _COUNT], _ITEM_FORMATS[name]
        self._spend(count if name == "Uint8Array" else PART_BYTES * count)
        content: bytes = _memory[start : start + count * struct.calcsize(code)]
        if name == "Uint8Array":
            return content
        numbers = array(code, content)
        return _as_in_json(numbers) if code in "fd" else [*numbers]


def _long_integer(address: int) -> int:
    """A BigInt's count of 32-bit digits comes before them."""
    start = address + 4
    return int.from_bytes(
        _memory[start : start + 4 * _LOWER_HALVES[address >> 3]], sys.byteorder, signed=True
    )


def _members(place: int, *, is_map: bool) -> list[int]:
    """The places of a Set's members, or of a Map's keys and values."""
    members: list[int] = []
    link = head = (_WORDS[place + _DATA] >> 3) + 1
    while (link := _WORDS[link + _NEXT] >> 3) != head:
        if not _WORDS[link - 2] & _IS_DELETED:
            members += (link + _KEY, link + _VALUE) if is_map else (link + _KEY,)
    return members


def _gatherer(places: Places) -> Gather:
    """A function that gives what a view of the memory holds at each of those places."""
    if isinstance(places, range):
        return lambda view: view[places.start : places.stop : places.step].tolist()
    return operator.itemgetter(*places) if len(places) > 1 else lambda view: [view[places[0]]]


def _c_strings(addresses: "array[int]") -> Any:
    return ctypes.cast(addresses.buffer_info()[0], ctypes.POINTER(ctypes.c_char_p))[: len(addresses)]


def _pointed_to(addresses: Iterable[int]) -> list[int]:
    return [address >> 3 for address in addresses]


def _by_kind(kinds: Sequence[int], places: Places, read: Callable[[int, Places], list[Any]]) -> list[Any]:
    """Reads the places of each kind together, and gives the results in the places' order."""
    if kinds.count(kinds[0]) == len(kinds):
        return read(kinds[0], places)
    groups = defaultdict(list)
    for kind, place in zip(kinds, places, strict=True):
        groups[kind].append(place)
    results = {kind: iter(read(kind, group)) for kind, group in groups.items()}
    return [*map(next, map(results.__getitem__, kinds))]


def _as_in_json(numbers: Iterable[float]) -> list[int | float]:
    """Whole numbers are packed as integers, and every NaN with the same bits."""
    return [
        (int(number) if 0 < abs(number) < _SAFE_BELOW else _zero_or_large(number))
        if number.is_integer()
        else (number if number == number else math.nan)
        for number in numbers
    ]


def _zero_or_large(number: float) -> int | float:
    return number if number or math.copysign(1, number) < 0 else 0
