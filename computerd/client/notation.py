"""A cell's value as JavaScript-like text, and as JSON. `docs/cli.md` shows both forms."""

import base64
import dataclasses
import datetime
import decimal
import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from typing import Any

from computerd.client.wording import more, quote
from computerd.protocol import values

TAGS = frozenset(["$undefined", "$number", "$bigint", "$bytes", "$date", "$map", "$set", "$object"])
_IDENTIFIER = re.compile(r"(?!__proto__\Z)[A-Za-z_$][A-Za-z0-9_$]{0,58}\Z")
_CONSTANTS = {None: "null", True: "true", False: "false"}
MAX_DECIMAL_BYTES = 32
MAX_HEX_BYTES = 64
_MS_IN_400_YEARS = 146_097 * 86_400_000


def value_text(packed: bytes, max_characters: int | None = None, width: int | None = None) -> str:
    """`Result.packed` as printable JavaScript-like text: one line, or lines of about `width`.

    If it is too long, the longest strings and containers are shortened first, each saying by how much.
    """
    value = values.unpack(packed or values.PACKED_UNDEFINED)
    opened: dict[int, Any] = {}
    for size, depth in _allowances(max_characters):
        try:
            return _Printer(max_characters or math.inf, size, depth, width, opened).text(value, 0)
        except _TooLong:
            continue
    return _Printer(math.inf, 20, 0, width, opened).text(value, 0)


def _allowances(max_characters: int | None) -> Iterator[tuple[int | None, int]]:
    """Sizes and depths for `_Printer` to try, from the whole value to very little of it."""
    yield None, values.MAX_DEPTH + 1
    size = max_characters or 0
    while (size := size * 4 // 5) > 60:
        yield size, values.MAX_DEPTH + 1
    yield from ((60, depth) for depth in range(8, 0, -1))


class _TooLong(Exception):
    pass


@dataclasses.dataclass(slots=True)
class _Printer:
    """One attempt to print a value. It raises `_TooLong` as soon as it has used up its `room`."""

    room: float  # characters that are left
    size: int | None  # the most characters of a string; a container gets a tenth as many items
    depth: int  # containers below this level show no items
    width: int | None
    opened: dict[int, Any]  # the contents of maps and sets, unpacked once for all attempts

    def text(self, value: Any, level: int) -> str:
        kind = type(value)
        if kind is str:
            return self._spend(self._string(value))
        if kind is int:
            return self._spend(str(value))
        if kind is float:
            return self._spend(_number(value))
        if kind is dict:
            most = self.size and max(self.size // 10, 20)  # names tell more than items do
            fields = map(self._field, value, value.values(), repeat(level + 1))
            return self._container("{", "}", fields, len(value), most, level, keyed=True)
        if kind is list:
            return self._items("[", "]", value, level)
        if kind is bytes and len(value) <= MAX_DECIMAL_BYTES:
            return self._items(f"Uint8Array({len(value)}) [", "]", value, level)
        if kind is bytes:
            return self._spend(f"Uint8Array({len(value)}) <{self._bytes(value)}>")
        if kind is values.ExtType:
            return self._extension(value, level)
        return self._spend(_CONSTANTS[value])

    def _string(self, value: str) -> str:
        shown = value[: self.size]
        if len(shown) > self.room:
            raise _TooLong
        return quote(shown) + more(len(value) - len(shown), "character")

    def _field(self, name: str, value: Any, level: int) -> str:
        label = name if _IDENTIFIER.match(name) else self._string(name)
        return self._spend(f"{label}: ") + self.text(value, level)

    def _pair(self, key: Any, value: Any, level: int) -> str:
        return self.text(key, level) + self._spend(" => ") + self.text(value, level)

    def _items(self, start: str, end: str, items: Sequence[Any], level: int) -> str:
        texts = map(self.text, items, repeat(level + 1))
        return self._container(start, end, texts, len(items), self.size and self.size // 10, level)

    def _bytes(self, value: bytes) -> str:
        """Digits tell a reader little, so only the first few are shown unless there is no limit at all."""
        is_whole = self.room == math.inf and self.size is None
        shown = value if is_whole else value[: min(MAX_HEX_BYTES, self.size or MAX_HEX_BYTES)]
        return shown.hex() + more(len(value) - len(shown), "byte")

    def _spend(self, text: str) -> str:
        self.room -= len(text)
        if self.room < 0:
            raise _TooLong
        return text

    def _extension(self, value: Any, level: int) -> str:
        if value.code == values.UNDEFINED:
            return self._spend("undefined")
        if value.code == values.BIGINT:
            digits = _digits(value.data)
            shown = digits[: self.size]
            return self._spend(shown + (more(len(digits) - len(shown), "digit") or "n"))
        if value.code == values.DATE:
            return self._spend(f"Date({_iso(values.unpack(value.data)) or 'invalid'})")
        if id(value) not in self.opened:
            self.opened[id(value)] = values.unpack(value.data)
        items = self.opened[id(value)]
        if value.code == values.SET:
            return self._items(f"Set({len(items)}) {{", "}", items, level)
        pairs = map(self._pair, islice(items, 0, None, 2), islice(items, 1, None, 2), repeat(level + 1))
        total, most = len(items) // 2, self.size and self.size // 10
        return self._container(f"Map({total}) {{", "}", pairs, total, most, level, keyed=True)

    def _container(
        self,
        start: str,
        end: str,
        texts: Iterator[str],
        total: int,
        most: int | None,
        level: int,
        keyed: bool = False,
    ) -> str:
        """`texts` is lazy, so the items that are left out cost nothing."""
        parts = list(islice(texts, most if level < self.depth else 0))
        self.room -= 2 * len(parts)
        if len(parts) < total:
            parts.append(self._spend(more(total - len(parts), "item").lstrip()))
        self._spend(start + end)
        line = f"{start}{', '.join(parts)}{end}"
        if self.width is None or not parts or len(line) + 2 * level <= self.width:
            return line
        rows = parts if keyed else _filled(parts, self.width - 2 * level - 3)
        indent = "\n" + "  " * (level + 1)
        self._spend(indent * (len(rows) + 1))
        return f"{start}{indent}{f',{indent}'.join(rows)}{indent[:-2]}{end}"


def _filled(parts: list[str], width: int) -> list[str]:
    """Short items share a line."""
    if any(len(part) > 24 for part in parts):
        return parts
    rows = parts[:1]
    for part in parts[1:]:
        if len(rows[-1]) + 2 + len(part) <= width:
            rows[-1] += f", {part}"
        else:
            rows.append(part)
    return rows


def _number(number: float) -> str:
    """As JavaScript's console prints it."""
    if not math.isfinite(number):
        return json.dumps(number)
    text = repr(number).removesuffix(".0")
    digits, _, exponent = text.partition("e")
    if not exponent:
        return text
    return f"{decimal.Decimal(text):f}" if -7 < int(exponent) < 21 else f"{digits}e{int(exponent):+}"


def _digits(hexadecimal: bytes) -> str:
    with decimal.localcontext(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX):
        return str(_as_decimal(int(hexadecimal, 16)))


def _as_decimal(number: int) -> decimal.Decimal:
    """By halves, because `str` refuses a long int and `Decimal` takes quadratic time over one."""
    half = number.bit_length() // 2
    if half < 2000:
        return decimal.Decimal(number)
    return _as_decimal(number >> half) * decimal.Decimal(2) ** half + _as_decimal(number % (1 << half))


def _iso(milliseconds: float) -> str | None:
    """As `toISOString`, whose years go beyond Python's. The calendar repeats every 400 years."""
    if math.isnan(milliseconds):
        return None
    cycles, rest = divmod(int(milliseconds), _MS_IN_400_YEARS)
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(milliseconds=rest)
    year = moment.year + 400 * cycles
    after_year = moment.isoformat(timespec="milliseconds")[4:]
    return f"{year:04}{after_year}Z" if 0 <= year <= 9999 else f"{year:+07}{after_year}Z"


def value_json(packed: bytes) -> Any:
    """`Result.packed` for `json.dumps`, losing nothing: what JSON lacks is an object with one of `TAGS`."""
    return tagged(values.unpack(packed or values.PACKED_UNDEFINED))


def tagged(value: Any) -> Any:
    """The same for a value that is unpacked already."""
    kind = type(value)
    if kind is dict:
        fields = dict(zip(value, map(tagged, value.values()), strict=True))
        return {"$object": fields} if len(fields) == 1 and not TAGS.isdisjoint(fields) else fields
    if kind is list:
        return list(map(tagged, value))
    if kind is bytes:
        return {"$bytes": base64.b64encode(value).decode()}
    if kind is float and (not math.isfinite(value) or (value == 0 and math.copysign(1, value) < 0)):
        return {"$number": _number(value)}
    if kind is not values.ExtType:
        return value
    if value.code == values.UNDEFINED:
        return {"$undefined": True}
    if value.code == values.BIGINT:
        return {"$bigint": _digits(value.data)}
    if value.code == values.DATE:
        return {"$date": _iso(values.unpack(value.data))}
    items = list(map(tagged, values.unpack(value.data)))
    if value.code == values.SET:
        return {"$set": items}
    return {"$map": [items[at : at + 2] for at in range(0, len(items), 2)]}
