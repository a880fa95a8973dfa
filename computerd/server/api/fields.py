"""Records as the fields of the public schema."""

from computerd.errors import ComputerdError
from computerd.protocol import control, nodes, records
from computerd.protocol.steps import Steps
from computerd.rpc import Fields
from computerd.rpc.structs import Rows
from computerd.store import history


def outcome(outcome: records.Outcome, packed: bool) -> Fields:
    fields: Fields = {"executionCount": outcome.execution_count}
    if outcome.value:
        fields["value"] = {"packed": outcome.value} if packed else _as_nodes(outcome.value)
    if outcome.error:
        fields["error"] = error(outcome.error)
    if outcome.logs or outcome.dropped:
        fields["logs"] = {"entries": log_entries(outcome.logs), "dropped": outcome.dropped}
    if outcome.results:
        fields["results"] = Rows(outcome.results, _result)
    return fields


def _as_nodes(packed: bytes) -> Steps[Fields]:
    try:
        return (yield from nodes.to_field(packed, keep_packed=False))
    except ValueError as problem:
        raise ComputerdError("storage", f"the stored value is unreadable: {problem}") from None


def error(error: records.CellError) -> Fields:
    return {name: getattr(error, name) for name in error.__struct_fields__}


def log_entries(entries: list[tuple[int, str]]) -> Rows:
    return Rows(entries, _log_entry)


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
        "effects": Rows(entry.effects, lambda effect: {"kind": effect[0], "detail": effect[1]}),
        "startedAt": entry.started_at,
        "durationMs": entry.duration_ms,
    }
