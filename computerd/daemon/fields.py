"""Records as the fields of the public schema."""

from collections.abc import Iterable

from computerd.errors import ComputerdError
from computerd.store import history
from computerd.wire import control, nodes, records
from computerd.wire.rpc import Fields
from computerd.wire.structs import Rows


def outcome(outcome: records.Outcome, packed: bool) -> Fields:
    fields: Fields = {"executionCount": outcome.execution_count}
    if outcome.value:
        try:
            fields["value"] = nodes.to_field(outcome.value, keep_packed=packed)
        except ValueError as problem:
            raise ComputerdError("storage", f"the stored value is unreadable: {problem}") from None
    if outcome.error:
        fields["error"] = error(outcome.error)
    if outcome.logs or outcome.dropped:
        fields["logs"] = {"entries": Rows(outcome.logs, _log_entry), "dropped": outcome.dropped}
    if outcome.results:
        fields["results"] = [_result(each) for each in outcome.results]
    return fields


def error(error: records.CellError) -> Fields:
    return {name: getattr(error, name) for name in error.__struct_fields__}


def log_entries(entries: Iterable[tuple[int, str]]) -> list[Fields]:
    return list(map(_log_entry, entries))


def _log_entry(entry: tuple[int, str]) -> Fields:
    return {"level": control.LEVELS[entry[0]], "text": entry[1]}


def _result(display: records.Display) -> Fields:
    data: list[Fields] = [{"mimeType": kind, "text": text} for kind, text in display.texts.items()]
    data += [{"mimeType": kind, "bytes": content} for kind, content in display.binaries.items()]
    return {"text": display.text, "data": data}


def history_entry(entry: history.Entry, packed: bool) -> Fields:
    return {
        "position": entry.position,
        "source": entry.source,
        "outcome": outcome(entry.outcome, packed or len(entry.outcome.value) > history.PAGE_BYTES),
        "effects": [{"kind": kind, "detail": detail} for kind, detail in entry.effects],
        "startedAt": entry.started_at,
        "durationMs": entry.duration_ms,
    }
