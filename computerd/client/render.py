"""Results and history entries as text for people and prompts, and as JSON for programs."""

import dataclasses
from typing import Any

from computerd.client.notation import tagged, value_json, value_text
from computerd.client.results import CallInfo, CellError, Display, HistoryEntry, LogEntry, Result
from computerd.client.wording import clip, count, printable, quote

_SHOWN_AS_TEXT = ("text/plain", "application/json")
MAX_LISTED_CALLS = 20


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
    ended = "began to wait" if result.is_waiting else "failed"
    lines = [f"Before it {ended}, it made {count(total, 'call')} that stay{'s' * (total == 1)} done:"]
    lines += [f"  {call.preview}".replace("\n", "\\n") for call in result.calls[:MAX_LISTED_CALLS]]
    if total > MAX_LISTED_CALLS:
        lines.append(f"  ... and {total - MAX_LISTED_CALLS:,} more, which the history lists")
    return "\n".join(lines)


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
        "results": [{"text": each.text, "data": tagged(each.data)} for each in result.results],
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
    if entry.result.is_waiting:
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
