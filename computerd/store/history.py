"""What ran and what it did, a page at a time: for one session by position, or for the workspace by time.

Credentials are hidden again on the way out, since source holds them and format 1 stored them.
"""

import bisect
import math
import re
import sqlite3
from collections import Counter
from dataclasses import dataclass

from computerd.protocol import credentials, describe, records, values
from computerd.store import attempts, branches, log, waits
from computerd.store.branches import TICKS_IN_SPAN, Point

DEFAULT_ENTRIES = 100
PAGE_BYTES = 8 << 20
MAX_EFFECTS = 1000
MAX_ATTEMPT_BYTES = 4 << 20  # at one position
MAX_ARGUMENT_BYTES = 1 << 20  # shown whole in one entry. `calls` gives the rest
_QUOTED_LINE = re.compile(r".+:\d+\n(.*)\n\s*\^\n\n")  # with which a stack starts
Described = list[tuple[str, str]]


@dataclass(slots=True)
class HistoryEntry:
    kind: str
    session: str
    token: str  # empty unless it has actions on record
    position: int
    source: str
    answer: records.EvalAnswer
    effects: Described
    started_at: float
    duration_ms: float

    def __post_init__(self) -> None:
        stored, self.source = self.source, credentials.hide_in_code(self.source)
        if error := self.answer.outcome.error:
            # A stack quotes a piece of a line, which may hold a credential without the words around it.
            quote = _QUOTED_LINE.match(error.stack)
            if (
                quote
                and (stored != self.source or "…" in quote[1])
                and quote[1].strip("… ") not in self.source
            ):
                error.stack = error.stack[quote.end() :]
            error.message, error.stack = map(credentials.hide_in_code, (error.message, error.stack))

    def size(self) -> int:
        logs = self.answer.outcome.logs
        return len(self.source) + len(records.encode((self.answer, self.effects))) + 32 * len(logs)


def of_session(
    db: sqlite3.Connection, session: str, start: int, limit: int, running: set[str]
) -> tuple[list[HistoryEntry], int]:
    """The entries, and the start of the next page or 0. `running` holds the tokens of live attempts."""
    branch, cells = branches.of_session(db, session), log.tip(db, session).cells
    start = min(max(start, 1), branches.POSITIONS)
    stop = start + (limit or DEFAULT_ENTRIES)
    is_last_page = (
        stop > cells
    )  # which also gets the attempts that follow the last cell, or that a rewind left
    failed: dict[int, list[int]] = {}
    query = """SELECT min(position, ?), id, token, outcome IS NOT NULL FROM attempts
               WHERE session = ? AND position >= ? AND position < ?
                   AND NOT in_log AND (recent OR outcome IS NULL)
               ORDER BY id"""
    parameters = cells + 1, session, start, math.inf if is_last_page else stop
    for position, attempt, token, finished in db.execute(query, parameters):
        if finished or token not in running:
            failed.setdefault(position, []).append(attempt)

    entries: list[HistoryEntry] = []
    size = 0
    for position in range(start, cells + 2 if is_last_page else stop):
        group = _newest_attempts(db, failed.get(position, []))
        if position <= cells:
            group.append(_cell(db, branches.key(db, branch, Point(position)), session))
        _add_ticks(db, branch, position - 1, [entry for entry in group if entry.kind == "cell"])
        size += sum(entry.size() for entry in group)
        if entries and size > PAGE_BYTES:
            return entries, position
        entries += group
    return entries, 0 if is_last_page else stop


def of_workspace(
    db: sqlite3.Connection, since: float, limit: int, running: set[str]
) -> tuple[list[HistoryEntry], float]:
    """The entries, and the start of the next page or 0. A cell that several logs have comes once."""
    limit = limit or DEFAULT_ENTRIES
    query = """SELECT started_at, id, NULL, NULL FROM cells WHERE started_at >= ?1
               UNION ALL SELECT started_at, NULL, id, iif(outcome IS NULL, token, NULL) FROM attempts
               WHERE started_at >= ?1 AND NOT (in_log AND kind = 'cell'
                   AND EXISTS (SELECT 1 FROM cells WHERE cells.started_at = attempts.started_at))
               ORDER BY 1"""
    entries: list[HistoryEntry] = []
    size, listed_at = 0, None
    for started_at, cell, attempt, unfinished in db.execute(query, (since,)):
        if unfinished in running or (cell and started_at == listed_at):
            continue
        listed_at = started_at if cell else listed_at
        entry = _cell(db, cell, _ran_in(db, started_at)) if cell else _attempt(db, attempt)
        size += entry.size()
        if entries and (len(entries) >= limit or size > PAGE_BYTES) and started_at > entries[-1].started_at:
            return entries, started_at
        entries.append(entry)
    return entries, 0


def calls(db: sqlite3.Connection, token: str, start: int) -> tuple[list[records.Action], int]:
    """An attempt's actions from the one at `start`, with whole arguments, and the next start or 0."""
    page: list[records.Action] = []
    size = 0
    for index, short in enumerate(attempts.actions_of(db, token)[start:], start):
        action = attempts.whole(db, token, short, math.inf)
        if action is not short and credentials.may_be_in(action.args):
            action.args = values.pack(credentials.hide(values.unpack(action.args)))
        size += len(action.args) + 256
        if page and size > PAGE_BYTES:
            return page, index
        page.append(action)
    return page, 0


def _ran_in(db: sqlite3.Connection, started_at: float) -> str:
    """The session that ran the cell which started then.

    Several rows may have that time, since an upgrade copies cells, as the forks of format 2 did.
    """
    query = """SELECT coalesce(attempts.session, backup_of, name, listed_as) FROM cells
               JOIN branches ON branches.id = cells.session LEFT JOIN sessions ON sessions.id = branches.id
               LEFT JOIN attempts ON token = attempt
               WHERE cells.started_at = ? ORDER BY cells.position <= inherited, cells.id LIMIT 1"""
    return str(db.execute(query, (started_at,)).fetchone()[0])


def _cell(db: sqlite3.Connection, key: int, session: str) -> HistoryEntry:
    query = """SELECT position, source, outcome, payloads, effects, attempt, started_at, duration_ms
               FROM cells WHERE id = ?"""
    position, source, outcome, long_values, effects, token, *times = db.execute(query, (key,)).fetchone()
    actions = attempts.actions_of(db, token) if token else []
    described = _logged_effects(db, token, effects, actions)
    if not actions and token != "" and not waits.described(db, token, 1):  # from format 1, or pruned
        token, actions = "", describe.actions_among(_decoded(effects) or [])
    answer = records.answer(log.outcome_of(db, outcome, long_values), actions)
    return HistoryEntry("cell", session, token, position, source, answer, described, *times)


def _add_ticks(db: sqlite3.Connection, branch: int, cells: int, group: list[HistoryEntry]) -> None:
    """Put the effects of each tick before those of the entry that came next, whose eval fired the timers."""
    earlier: dict[int, Described] = {}
    left_out = Counter[int]()
    query = f"SELECT started_at, attempt, effects FROM ticks WHERE {TICKS_IN_SPAN} ORDER BY cell, number"
    spans = branches.ticks_after(db, branch, cells) if group else []
    times = [entry.started_at for entry in group]
    for started_at, token, effects in (row for span in spans for row in db.execute(query, span)):
        index = bisect.bisect_left(times, started_at, hi=len(group) - 1)
        if len(shown := earlier.setdefault(index, [])) < MAX_EFFECTS:
            actions = attempts.actions_of(db, token)
            shown += _logged_effects(db, token, effects, actions, MAX_ARGUMENT_BYTES // MAX_EFFECTS)
        else:
            left_out[index] += 1
    for index, shown in earlier.items():
        group[index].effects[:0] = shown + _more(left_out[index], "turns of timers")


def _newest_attempts(db: sqlite3.Connection, keys: list[int]) -> list[HistoryEntry]:
    entries: list[HistoryEntry] = []
    size = 0
    for key in reversed(keys):
        entries.append(_attempt(db, key))
        size += entries[-1].size()
        if size > MAX_ATTEMPT_BYTES:
            break
    return entries[::-1]


def _attempt(db: sqlite3.Connection, key: int) -> HistoryEntry:
    query = """SELECT kind, session, token, position, source, outcome, started_at, duration_ms
               FROM attempts WHERE id = ?"""
    kind, session, token, position, source, stored, *times = db.execute(query, (key,)).fetchone()
    actions = attempts.actions_of(db, token)
    listed = actions[: MAX_EFFECTS // 2]  # each takes a call and a reply
    details, shortened = _call_details(db, token, listed, MAX_ARGUMENT_BYTES)
    effects: Described = []
    waited = waits.described(db, token, MAX_EFFECTS)
    unlisted = sorted(waited, reverse=True)
    for number, action in enumerate(listed):
        while unlisted and unlisted[-1] < action.seq:
            effects += waited.pop(unlisted.pop(), ())
        effects += ("call", details[action.seq]), *waited.pop(action.seq, ())
        if action.answer or action.error is not None:
            error = None if action.error is None else records.CallError(action.error)
            effects.append(("reply", describe.detail(records.Reply(number, action.answer, error))))
    effects += [line for seq in reversed(unlisted) for line in waited.get(seq, ())]
    effects += _more(len(actions) - len(listed), "calls") or _more(shortened, "with shortened arguments")
    answer = records.answer(attempts.outcome_of(stored, position, actions), actions)
    return HistoryEntry(kind, session, token if actions else "", position, source, answer, effects, *times)


def _call_details(
    db: sqlite3.Connection, token: str, actions: list[records.Action], room: int
) -> tuple[dict[int, str], int]:
    """Each call in words, and how many of them lack their whole arguments."""
    details, shortened = {}, 0
    for short in actions[:MAX_EFFECTS]:
        action = attempts.whole(db, token, short, room)
        room -= len(action.args)
        details[action.seq] = describe.call(action.target, action.args)
        shortened += not action.whole
    return details, shortened


def _logged_effects(
    db: sqlite3.Connection,
    token: str,
    encoded: bytes,
    actions: list[records.Action],
    room: int = MAX_ARGUMENT_BYTES,
) -> Described:
    """The log has only the start of long arguments, so a call is shown from its action if it has one."""
    effects = _decoded(encoded)
    if effects is None:
        return [("unreadable", "")]
    details, shortened = _call_details(db, token, actions, room)
    waited = waits.described(db, token, MAX_EFFECTS) if token else {}
    described, seq = [], 0
    for effect in effects[:MAX_EFFECTS]:
        is_call = type(effect) is records.Called
        described.append((describe.kind(effect), (is_call and details.get(seq)) or describe.detail(effect)))
        described += waited.get(seq, ()) if is_call else ()
        seq += is_call
    return described + (
        _more(len(effects) - MAX_EFFECTS, "effects") or _more(shortened, "with shortened arguments")
    )


def _decoded(effects: bytes) -> list[records.Effect] | None:
    try:
        return records.decode_effects(effects) if effects else []
    except records.Malformed:
        return None


def _more(count: int, what: str) -> Described:
    return [("more", f"{count} {what}")] if count > 0 else []
