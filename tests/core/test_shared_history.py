"""The store's sessions, against a model in which each log is a list of its own."""

import contextlib
import itertools
import random
from collections import Counter
from typing import NamedTuple

import pytest

from computerd.protocol import records
from computerd.store import branches, chunks, format, history, log, payloads, sessions
from computerd.store.attempts import AttemptRecord

CONTENTS = [bytes([number]) * 2000 for number in range(12)]


def runtime(version):
    return records.Runtime(version, "fingerprint", "compiler", "math", records.Settings(1000, 1000))


class Entry(NamedTuple):
    number: int
    is_tick: bool
    content: bytes
    ran_in: str
    version: int
    log_bytes: int
    copy: int = 0  # an upgrade makes rows of its own

    @property
    def effects(self):
        return records.encode([records.Fired(self.number)])


def point_of(entries):
    ticks = sum(1 for _ in itertools.takewhile(lambda each: each.is_tick, reversed(entries)))
    return log.Point(sum(not each.is_tick for each in entries), ticks)


def cut(entries, count):
    cells = [at for at, each in enumerate(entries) if not each.is_tick]
    return entries[: [*cells, len(entries)][count]]


class Store:
    def __init__(self, db):
        self.db = db
        self.logs, self.backup_of, self.marks = {}, {}, {}
        self.deleted = set()
        self.numbers = itertools.count(1)

    def append(self, name, is_tick=False, content=b""):
        entries, tip, number = self.logs.setdefault(name, []), log.tip(self.db, name), next(self.numbers)
        is_tick, version = is_tick and bool(entries), tip.runtime or 1
        long_values = payloads.hashed({0: [content]} if content else {})
        is_new = content and all(each.content != content for held in self.logs.values() for each in held)
        added = payloads.added_bytes(self.db, long_values)
        assert added == (chunks.HASH_BYTES if content else 0) + (len(content) if is_new else 0)
        entry = Entry(
            number, is_tick, content, self.backup_of.get(name, name), version, tip.log_bytes + added
        )
        record = AttemptRecord("", "timers" if is_tick else "cell", name, 0, str(number), number)
        outcome = records.encode(records.Outcome())
        ready = log.ReadyEntry(record, runtime(version), entry.effects, long_values, outcome=outcome)
        log.append(self.db, ready, tip.after_ticks(1, added) if is_tick else tip.after_cell(added, version))
        entries.append(entry)

    def write_ahead_and_withdraw(self, name):
        point = log.tip(self.db, name).point
        log.cancel_timers(self.db, name, records.Cancelled([1], point.cells), 0.5, "token")
        assert log.tip(self.db, name).point == (point.cells, point.ticks + bool(point.cells))
        log.withdraw_cancellations(self.db, name, point)

    def fork(self, name, count):
        fork = f"s{next(self.numbers)}"
        sessions.fork(self.db, name, fork, count)
        self.logs[fork] = cut(self.logs[name], count)
        return fork

    def replace(self, name, backup, entries):
        self.logs[backup], self.logs[name], self.backup_of[backup] = self.logs[name], entries, name

    def rewind(self, name, count):
        if backup := sessions.rewind(self.db, name, count):
            self.replace(name, backup, cut(self.logs[name], count))

    def upgrade(self, name):
        version = next(self.numbers)
        entries = [each._replace(version=version, copy=version) for each in self.logs[name]]
        self.replace(name, sessions.upgrade(self.db, name, runtime(version)), entries)

    def restore(self, backup):
        name, entries = self.backup_of.pop(backup), self.logs.pop(backup)
        self.replace(name, sessions.restore(self.db, name, backup)[1], entries)

    def delete(self, name):
        sessions.delete(self.db, name)
        for gone in [each for each in self.logs if name in (each, self.backup_of.get(each))]:
            del self.logs[gone]
            self.backup_of.pop(gone, None)
        self.deleted.add(name)

    def replayed(self, name, until, most):
        found, at = [], log.Point()
        while at < until:
            encoded, at, *_ = log.read_page(self.db, name, at, until, most, None)
            page = records.decode(encoded, type=records.Page)
            found += [(each.effects, each.payloads, page.runtime.version) for each in page.cells]
        return found

    def check_log(self, name, chance):
        entries = self.logs[name]
        part = entries[: chance.randint(0, len(entries))]
        for each in entries, part:
            expected = [(one.effects, {0: one.content} if one.content else None, one.version) for one in each]
            assert self.replayed(name, point_of(each), chance.randint(1, 9)) == expected
        if part:
            mark = log.mark(self.db, name, point_of(part))
            assert mark and self.marks.setdefault(part[-1], mark) == mark
        assert log.mark(self.db, name, log.Point(point_of(entries).cells + 1)) is None
        listed, _ = history.of_session(self.db, name, 1, 10_000, set())
        assert [int(each.source) for each in listed] == [each.number for each in entries if not each.is_tick]
        shown = [each for each in cut(entries, len(listed) - 1) if each.is_tick] if listed else []
        assert sum(len(each.effects) for each in listed) == len(listed) + len(shown)

    def check_whole(self):
        db = self.db
        assert sessions.listing(db) == [
            (
                name,
                (point_of(entries), entries[-1].log_bytes, entries[-1].version) if entries else log.Tip(),
                self.backup_of.get(name, ""),
            )
            for name, entries in sorted(self.logs.items())
        ]
        rows = {each for entries in self.logs.values() for each in entries}
        stored = db.execute("SELECT started_at FROM cells UNION ALL SELECT started_at FROM ticks ORDER BY 1")
        assert [number for (number,) in stored] == sorted(each.number for each in rows)
        held = Counter(chunks.reference(each.content) for each in rows if each.content)
        assert set(db.execute("SELECT hash, holders, logged FROM chunks")) == {
            (digest, count, count) for digest, count in held.items()
        }
        cells = {each.number: each.ran_in for each in sorted(rows) if not each.is_tick}
        listed, _ = history.of_workspace(db, 0, 10_000, set())
        assert [int(each.source) for each in listed] == list(cells)
        copied = {each.number for each in rows if each.copy}
        for each in listed:
            number = int(each.source)
            assert each.session in self.logs
            assert each.session == cells[number] or cells[number] in self.deleted or number in copied
        assert len(set(self.marks.values())) == len(self.marks)
        assert branches.are_sound(db)


@pytest.fixture
def store():
    with contextlib.closing(format.blank()) as db:
        yield Store(db)


@pytest.mark.parametrize("seed", range(12))
def test_logs_that_share_rows_behave_as_copies_and_leave_nothing_behind(store, seed):
    chance = random.Random(seed)
    for step in range(250):
        if not store.logs:
            store.append(f"first{step}")
        anyone = chance.choice(list(store.logs))
        name = store.backup_of.get(anyone, anyone)
        cells = point_of(store.logs[name]).cells
        count = max(cells - int(chance.expovariate(0.6)), 0)
        match chance.choices(
            ["append", "fork", "rewind", "restore", "delete", "upgrade"], [16, 4, 5, 3, 5, 1]
        ):
            case ["append"]:
                store.write_ahead_and_withdraw(anyone)
                for _ in range(chance.randint(1, 3)):
                    store.append(anyone, chance.random() < 0.4, chance.choice([b"", chance.choice(CONTENTS)]))
            case ["fork"]:
                store.fork(name, count)
            case ["rewind"]:
                store.rewind(name, count)
            case ["restore"] if anyone != name:
                store.restore(anyone)
            case ["delete"]:
                store.delete(anyone)
            case ["upgrade"]:
                store.upgrade(name)
        for each in chance.sample(list(store.logs), min(2, len(store.logs))):
            store.check_log(each, chance)
        if step % 10 == 0:
            store.check_whole()
    while store.logs:
        store.delete(chance.choice(list(store.logs)))
        store.check_whole()
    for table in "sessions", "branches", "cells", "ticks", "chunks", "chunk_bodies":
        assert store.db.execute(f"SELECT * FROM {table}").fetchall() == [], table


def instructions(db, work):
    """SQLite's, which unlike seconds are the same on every run."""
    counted = itertools.count()
    db.set_progress_handler(lambda: next(counted) < 0, 1)
    work()
    db.set_progress_handler(None, 1)
    return next(counted)


def test_forks_rewinds_and_restores_cost_the_same_in_a_long_session(store):
    def operations():
        sessions.fork(db, "main", "fork", cells)
        sessions.listing(db)
        log.mark(db, "fork", log.Point(cells))
        sessions.delete(db, "fork")
        sessions.rewind(db, "main", cells - 1)
        sessions.delete(db, sessions.restore(db, "main", "")[1])

    db, costs = store.db, []
    for cells in 10, 3000:
        while len(store.logs.get("main", ())) < cells:
            store.append("main")
        costs.append(instructions(db, operations))
    assert costs[1] < 1.1 * costs[0]


def test_a_long_chain_of_forks_is_read_without_walking_it(store):
    def read():
        log.tip(db, name)
        log.read_page(db, name, log.Point(), log.tip(db, name).point, 10, None)
        history.of_session(db, name, 1, 10, set())
        history.of_workspace(db, 0, 10, set())

    db, name, costs = store.db, "main", []
    for depth in 20, 1000:
        while len(store.logs.get(name, ())) < depth:
            store.append(name)
            name, earlier = store.fork(name, len(store.logs[name])), name
            store.delete(earlier)
        costs.append(instructions(db, read))
    assert costs[1] < 4 * costs[0]
    store.check_log(name, random.Random(1))
    store.check_whole()


def test_a_page_is_bounded_by_what_it_carries_although_that_is_stored_once(store):
    long_values = payloads.hashed({0: [random.Random(1).randbytes(3 << 20)]})
    for position in range(1, 21):
        entry = log.ReadyEntry(
            AttemptRecord("", "cell", "main", 0, "", position), runtime(1), b"", long_values
        )
        log.append(store.db, entry, log.Tip(log.Point(position), position, 1))
    page, reached, *_ = log.read_page(store.db, "main", log.Point(), log.Point(20), 100, None)
    assert reached == (3, 0) and len(page) < log.PAGE_BYTES + (3 << 20)
