"""A log that no longer matches its cells is a hard error. Each case tampers with a real one."""

import contextlib
import sqlite3

import pytest

from computerd.protocol import records
from tests.daemons import Daemon

CELL = """
let seen = 'nothing';
try {
  const fs = require('fs');
  seen = [Date.now() > 0, fs.existsSync('a'), Math.random() < 1, crypto.randomUUID().length];
  const order = [];
  await Promise.all([1, 2].map(n => new Promise(r => setTimeout(() => r(order.push(n)), n * 2))));
} catch { seen = 'caught' }
seen
"""


@pytest.fixture(scope="module")
def daemon():
    cold = Daemon("[isolates]\nidle_seconds = 0").start()
    yield cold
    cold.remove()


@pytest.fixture
async def log(daemon, ws, js):
    await js("1")
    await js(CELL)
    with contextlib.closing(sqlite3.connect(daemon.file_of(ws.name), isolation_level=None)) as db:
        yield db


def edit_effects(db, edit):
    effects = records.decode_effects(db.execute("SELECT effects FROM cells WHERE position = 2").fetchone()[0])
    edit(effects)
    db.execute("UPDATE cells SET effects = ? WHERE position = 2", (records.encode(effects),))


def edit_source(db, old, new):
    db.execute(
        "UPDATE cells SET source = replace(source, ?, ?), compiled = NULL WHERE position = 2", (old, new)
    )


def first(effects, kind):
    return next(effect for effect in effects if type(effect) is kind)


def swap_timers(effects):
    one, two = (effect for effect in effects if type(effect) is records.Fired)
    one.timer, two.timer = two.timer, one.timer


def miscount(effects):
    first(effects, records.Random).count = 5


@pytest.mark.parametrize(
    ("tamper", "words"),
    [
        (
            lambda db: edit_source(db, "Date.now()", "Math.random()"),
            ["effect 1", "recorded clock", "a read of random"],
        ),
        (lambda db: edit_source(db, "'a'", "'b'"), ["effect 2", '"a"', '"b"']),
        (
            lambda db: edit_effects(db, lambda all: all.append(records.RandomBytes(b"x"))),
            ["1 random bytes", "the end of the cell"],
        ),
        (
            lambda db: edit_effects(db, lambda all: all.clear()),
            ["effect 1", "no more effects", "a read of clock"],
        ),
        (lambda db: edit_effects(db, miscount), ["effect 4", "5 draws", "1 reads"]),
        (lambda db: edit_effects(db, swap_timers), ["recorded timer #2", "timer #1"]),
        (
            lambda db: edit_source(db, "> 0", "< 0"),
            ["its result", "[true, false, true, 36]", "[false, false, true, 36]"],
        ),
        (lambda db: edit_source(db, "}\nseen", "}\nnull.x"), ["its result", "a success", "TypeError"]),
        (lambda db: edit_source(db, "let seen", "let let"), ["its source", "SyntaxError"]),
        (lambda db: db.execute("UPDATE cells SET effects = x'c1' WHERE position = 2"), ["unreadable"]),
    ],
    ids=[
        "kind",
        "argument",
        "unconsumed",
        "exhausted",
        "draws",
        "order",
        "result",
        "throws",
        "syntax",
        "garbage",
    ],
)
async def test_divergence_is_loud_and_rewind_is_the_way_out(ws, repl, log, tamper, words):
    tamper(log)
    before = log.execute("SELECT * FROM cells").fetchall()
    for _ in range(2):
        error = (await repl.eval("seen")).error
        assert error.kind == "diverged"
        assert all(word in error.message for word in ["cell 2", *words]), error.message
    assert [verdict.error.kind for verdict in await ws.verify()] == ["diverged"]
    assert log.execute("SELECT * FROM cells").fetchall() == before
    await repl.rewind(1)
    assert (await repl.eval("typeof seen")).value == "undefined"


async def test_console_output_never_counts(js, log):
    edit_source(log, "let seen", "console.table([{a: 1}]); let seen")
    assert await js("seen") == [True, False, True, 36]


async def test_each_cell_names_its_runtime_and_another_runtimes_bytecode_is_not_used(client, js, log):
    recorded = log.execute("SELECT fingerprint FROM cells JOIN runtimes ON runtimes.id = runtime").fetchall()
    assert recorded == [((await client.status()).runtime,)] * 2
    assert "tzdata=" in recorded[0][0]
    log.executescript("UPDATE runtimes SET compiler = 'older'; UPDATE cells SET compiled = x'00'")
    assert await js("seen") == [True, False, True, 36]


async def test_a_missing_cell_is_reported(repl, log):
    log.execute("DELETE FROM cells WHERE position = 1")
    assert "cell 1 is missing" in (await repl.eval("1")).error.message
