"""Records as the fields of the public schema."""

import functools

from computerd.protocol import control, describe, records
from computerd.rpc import Fields
from computerd.rpc.structs import Deferred, Rows
from computerd.rpc.value_nodes import as_nodes
from computerd.store import history, waits


def outcome(answer: records.EvalAnswer, packed: bool) -> Fields:
    outcome = answer.outcome
    fields: Fields = {"executionCount": outcome.execution_count}
    if outcome.value:
        fields["value"] = _value(outcome.value, packed)
    if outcome.error:
        fields["error"] = error(outcome.error)
    if outcome.logs or outcome.dropped:
        fields["logs"] = {"entries": log_entries(outcome.logs), "dropped": outcome.dropped}
    if outcome.results:
        fields["results"] = Rows(outcome.results, _result)
    if answer.actions:
        fields["calls"] = calls(answer.actions, packed) | {"dropped": answer.dropped_actions}
    return fields


def _value(value: bytes, packed: bool) -> Fields | Deferred:
    return {"packed": value} if packed else as_nodes(value)


def calls(actions: list[records.Action], packed: bool) -> Fields:
    return {"packed": records.encode(actions)} if packed else {"entries": Rows(actions, _call)}


def _call(action: records.Action) -> Fields:
    preview = describe.action(action)
    fields = {
        "target": action.target,
        "preview": preview,
        "args": {"packed": action.args},
        "whole": action.whole,
    }
    return fields if action.error is None else fields | {"error": action.error}


def pending(found: waits.Pending, packed: bool) -> Fields:
    call = found.call
    return {
        "id": call.id,
        "session": found.session,
        "target": call.target,
        "args": _value(call.args, packed or len(call.args) > history.PAGE_BYTES),
        "needsApproval": bool(call.needs_approval),
        "reason": call.reason,
        "since": call.since,
    }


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


def history_entries(entries: list[history.HistoryEntry], packed: bool) -> Rows:
    return Rows(entries, functools.partial(_history_entry, packed=packed))


def _history_entry(entry: history.HistoryEntry, packed: bool) -> Fields:
    return {
        "kind": entry.kind,
        "session": entry.session,
        "attempt": entry.token,
        "position": entry.position,
        "source": entry.source,
        "outcome": outcome(entry.answer, packed or len(entry.answer.outcome.value) > history.PAGE_BYTES),
        "effects": Rows(entry.effects, lambda effect: {"kind": effect[0], "detail": effect[1]}),
        "startedAt": entry.started_at,
        "durationMs": entry.duration_ms,
    }
