"""Results as text for people and prompts, and as JSON for programs. `docs/cli.md` shows both forms."""

import base64
import dataclasses
import datetime
import decimal
import json
import math
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

from computerd.client.results import CallInfo, CellError, Display, HistoryEntry, LogEntry, Result
from computerd.protocol import values

TAGS = frozenset(["$undefined", "$number", "$bigint", "$bytes", "$date", "$map", "$set", "$object"])
# Control characters, those that reorder or break a line, and halves of a surrogate pair.
_UNSAFE = "\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_TEXT = re.compile(f"[{_UNSAFE}](?!(?<=\r)\n)")
_UNSAFE_IN_LINE = re.compile(f"[\t\n{_UNSAFE}]")
_IDENTIFIER = re.compile(r"(?!__proto__\Z)[A-Za-z_$][A-Za-z0-9_$]*\Z")
_SHOWN_AS_TEXT = ("text/plain", "application/json")
MAX_LISTED_CALLS = 20
MAX_DECIMAL_BYTES = 32
MAX_HEX_BYTES = 64
_SLICE_CHARACTERS = 1 << 16
_MS_IN_400_YEARS = 146_097 * 86_400_000


def printable(text: str, *, one_line: bool = False) -> str:
    """`text` with whatever could drive a terminal written as its JavaScript escape."""
    if len(text) > 2 * _SLICE_CHARACTERS:  # in slices, since a pattern keeps every other thread waiting
        starts = range(_SLICE_CHARACTERS, len(text), _SLICE_CHARACTERS)
        cuts = [0, *(at + text.startswith("\r\n", at - 1) for at in starts), len(text)]
        return "".join(printable(text[start:end], one_line=one_line) for start, end in pairwise(cuts))
    return (_UNSAFE_IN_LINE if one_line else _UNSAFE_IN_TEXT).sub(_escape, text)


def visible(line: str) -> str:
    """For what a person approves: characters that show as nothing are escaped too."""
    line = printable(line, one_line=True)
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else f"\\u{{{ord(each):x}}}" for each in line)


def _escape(match: re.Match[str]) -> str:
    return {"\t": "\\t", "\n": "\\n", "\r": "\\r"}.get(match[0]) or f"\\u{ord(match[0]):04x}"


def quote(text: str) -> str:
    """A printable JavaScript string literal."""
    return printable(json.dumps(text, ensure_ascii=False), one_line=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def error_text(error: CellError) -> str:
    """What went wrong and where. Not yet `printable`."""
    heading = f"{error.name or error.kind}: {error.message}" if error.message else error.name or error.kind
    if error.message in error.stack and error.stack:
        return error.stack
    return f"{heading}\n{error.stack}".rstrip()


def calls_text(result: Result) -> str:
    """What a failed cell had already done, unless its error lists that. Not yet `printable`."""
    if not result.error or not result.calls or f"\n  {result.calls[0].preview}" in result.error.message:
        return ""
    total = len(result.calls) + result.calls_dropped
    ended = "began to wait" if result.error.kind == "waiting" else "failed"
    lines = [f"Before it {ended}, it made {count(total, 'call')} that stay{'s' * (total == 1)} done:"]
    lines += [f"  {call.preview}".replace("\n", "\\n") for call in result.calls[:MAX_LISTED_CALLS]]
    if total > MAX_LISTED_CALLS:
        lines.append(f"  ... and {total - MAX_LISTED_CALLS:,} more, which the history lists")
    return "\n".join(lines)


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
    yield None, values.MAX_DEPTH + 1
    size = max_characters or 0
    while (size := size * 4 // 5) > 60:
        yield size, values.MAX_DEPTH + 1
    yield from ((60, depth) for depth in range(8, 0, -1))


class _TooLong(Exception):
    pass


@dataclasses.dataclass(slots=True)
class _Printer:
    room: float
    size: int | None  # characters of a string; a container gets a tenth as many items
    depth: int
    width: int | None
    opened: dict[int, Any]  # the contents of maps and sets, unpacked once for all attempts

    def text(self, value: Any, level: int) -> str:
        most = self.size and self.size // 10
        if isinstance(value, values.ExtType) and value.code in (values.MAP, values.SET):
            if id(value) not in self.opened:
                self.opened[id(value)] = values.unpack(value.data)
            items = self.opened[id(value)]
            if value.code == values.SET:
                return self._container(f"Set({len(items)}) {{", "}", iter(items), len(items), most, level)
            pairs = zip(islice(items, 0, None, 2), islice(items, 1, None, 2), strict=True)
            total = len(items) // 2
            return self._container(f"Map({total}) {{", "}", pairs, total, most, level, " => ")
        if isinstance(value, dict):
            most = self.size and max(self.size // 10, 20)  # names tell more than items do
            return self._container("{", "}", iter(value.items()), len(value), most, level, ": ")
        if isinstance(value, list):
            return self._container("[", "]", iter(value), len(value), most, level)
        if isinstance(value, bytes) and len(value) <= MAX_DECIMAL_BYTES:
            return self._container(f"Uint8Array({len(value)}) [", "]", iter(value), len(value), most, level)
        if isinstance(value, bytes):
            return self._spend(f"Uint8Array({len(value)}) <{self._bytes(value)}>")
        return self._spend(self._primitive(value))

    def _bytes(self, value: bytes) -> str:
        """Digits tell a reader little, so only the first few are shown unless there is no limit at all."""
        is_whole = self.room == math.inf and self.size is None
        shown = value if is_whole else value[: min(MAX_HEX_BYTES, self.size or MAX_HEX_BYTES)]
        return shown.hex() + _more(len(value) - len(shown), "byte")

    def _spend(self, text: str) -> str:
        self.room -= len(text)
        if self.room < 0:
            raise _TooLong
        return text

    def _primitive(self, value: Any) -> str:
        if isinstance(value, str):
            shown = value[: self.size]
            if len(shown) > self.room:
                raise _TooLong
            return quote(shown) + _more(len(value) - len(shown), "character")
        if isinstance(value, float):
            return _number(value)
        if not isinstance(value, values.ExtType):
            return str(value) if type(value) is int else json.dumps(value)
        if value.code == values.BIGINT:
            digits = _digits(value.data)
            return f"{digits[: self.size]}{_more(len(digits) - len(digits[: self.size]), 'digit') or 'n'}"
        if value.code == values.DATE:
            return f"Date({_iso(values.unpack(value.data)) or 'invalid'})"
        return "undefined"

    def _container(
        self,
        start: str,
        end: str,
        items: Iterator[Any],
        total: int,
        most: int | None,
        level: int,
        link: str = "",
    ) -> str:
        parts = []
        for item in islice(items, most if level < self.depth else 0):
            if not link:
                parts.append(self.text(item, level + 1))
            else:
                key, item = item
                bare = link == ": " and len(key) < 60 and _IDENTIFIER.match(key)
                name = self._spend(key) if bare else self.text(key, level + 1)
                parts.append(name + self._spend(link) + self.text(item, level + 1))
            self.room -= 2
        if len(parts) < total:
            parts.append(self._spend(_more(total - len(parts), "item").lstrip()))
        self._spend(start + end)
        line = f"{start}{', '.join(parts)}{end}"
        if self.width is None or not parts or len(line) + 2 * level <= self.width:
            return line
        rows = parts if link else _filled(parts, self.width - 2 * level - 3)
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


def _more(number: int, noun: str) -> str:
    return f" ... {count(number, f'more {noun}')}" if number else ""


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
    return _tagged(values.unpack(packed or values.PACKED_UNDEFINED))


def _tagged(value: Any) -> Any:
    if isinstance(value, dict):
        fields = dict(zip(value, map(_tagged, value.values()), strict=True))
        return {"$object": fields} if len(fields) == 1 and not TAGS.isdisjoint(fields) else fields
    if isinstance(value, list):
        return list(map(_tagged, value))
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, float) and (not math.isfinite(value) or repr(value) == "-0.0"):
        return {"$number": _number(value)}
    if not isinstance(value, values.ExtType):
        return value
    if value.code == values.UNDEFINED:
        return {"$undefined": True}
    if value.code == values.BIGINT:
        return {"$bigint": _digits(value.data)}
    if value.code == values.DATE:
        return {"$date": _iso(values.unpack(value.data))}
    items = list(map(_tagged, values.unpack(value.data)))
    if value.code == values.SET:
        return {"$set": items}
    return {"$map": [items[at : at + 2] for at in range(0, len(items), 2)]}


def display_text(display: Display) -> str:
    """Its text, and a note of what else it holds. Not yet `printable`."""
    others = ", ".join(
        kind for kind in display.data if kind not in _SHOWN_AS_TEXT and kind not in display.text
    )
    return f"{display.text} [{others}]".lstrip() if others else display.text


def is_warning(entry: LogEntry) -> bool:
    """Whether it belongs on standard error."""
    return entry.level in ("warn", "error")


def dropped_text(dropped: int) -> str:
    return f"({count(dropped, 'more message')} dropped: the cell reached max_log_bytes)"


def clip(text: str, max_characters: int | None) -> str:
    shown = text[:max_characters]
    return shown + _more(len(text) - len(shown), "character")


def output_text(result: Result, max_characters: int | None) -> str:
    """Logs, displays, and the value or error, each within `max_characters`. Printable."""
    parts = ["\n".join(entry.text for entry in result.logs.entries)]
    parts.append(dropped_text(result.logs.dropped) if result.logs.dropped else "")
    parts.append("\n".join(map(display_text, result.results)))
    parts.append(error_text(result.error) if result.error else "")
    lines = [printable(clip(part, max_characters)) for part in parts if part]
    if result.packed:
        lines.append(f"=> {value_text(result.packed, max_characters)}")
    return "\n".join(lines)


def result_json(result: Result) -> dict[str, Any]:
    return {
        "value": value_json(result.packed) if result.packed else None,
        "has_value": bool(result.packed),
        "error": result.error and dataclasses.asdict(result.error),
        "logs": dataclasses.asdict(result.logs),
        "results": [{"text": each.text, "data": _tagged(each.data)} for each in result.results],
        "execution_count": result.execution_count,
        "calls": list(map(_call_json, result.calls)),
        "calls_dropped": result.calls_dropped,
    }


def _call_json(call: CallInfo) -> dict[str, Any]:
    told = {"target": call.target, "preview": call.preview, "error": call.error}
    return told | {"arguments": value_json(call.args), "whole": call.whole}


def entry_title(entry: HistoryEntry, *, with_session: bool = False, noun: str = "") -> str:
    """Such as "cell 3" or "failed attempt at 3 (timeout)". `noun` goes before the position of an attempt."""
    error = entry.result.error
    if entry.kind in ("script", "command"):
        return f"failed {entry.kind} ({error.kind})" if error else entry.kind
    if error and error.kind == "waiting":
        title, error = f"waiting cell {entry.position}", None
    elif entry.kind == "timers":
        title = f"{'failed ' if error else ''}timers before cell {entry.position}"
    else:
        title = f"failed attempt at {noun}{entry.position}" if error else f"cell {entry.position}"
    title += f" ({error.kind})" if error else ""
    return f"{title} in {quote(entry.session)}" if with_session else title


def history_json(entry: HistoryEntry) -> dict[str, Any]:
    return {
        "kind": entry.kind,
        "session": entry.session,
        "position": entry.position,
        "source": entry.source,
        "result": result_json(entry.result),
        "effects": [dataclasses.asdict(effect) for effect in entry.effects],
        "started_at": entry.started_at,
        "duration_ms": entry.duration_ms,
    }
