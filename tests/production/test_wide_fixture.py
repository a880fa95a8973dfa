"""The sessions of each released format and runtime still have the same heaps. See tests/fixtures/wide.

Replay compares only effects and values. The probes read what cells left in variables, which it does not.
"""

import contextlib
import io
import json
import lzma
import platform
import re
import sqlite3

import pytest

import computerd
from computerd.isolate import runtimes
from computerd.store import format
from tests.fixtures.wide.expected import FIXTURES, answer_all, entry_of, files_of, outcome_of, stored_runtimes

# These are stored without bytecode, so their probes replay them. `verify` repeats only the first ten.
REPLAYED_FROM_SOURCE = re.compile(r"generated-(?!00)\d+(-fork)?")

each_fixture = pytest.mark.parametrize(
    "fixture", FIXTURES, ids=lambda file: file.name.removesuffix("-wide.db.xz")
)


def test_every_format_and_every_runtime_has_a_fixture():
    assert sum(each.name.startswith("format-") for each in FIXTURES) == format.version()
    assert stored_runtimes() == set(runtimes.RELEASED)


@each_fixture
async def test_an_import_has_the_rows_that_opening_finds(ws, fixture, tmp_path):
    """So what the next test finds in an opened file holds for an imported one too."""
    content = lzma.decompress(fixture.read_bytes())
    (tmp_path / "opened.db").write_bytes(content)
    await ws.import_from(io.BytesIO(content))
    with (tmp_path / "imported.db").open("wb") as file:
        await ws.export_to(file)
    assert rows_of(tmp_path / "imported.db") == rows_of(tmp_path / "opened.db")


def rows_of(file):
    """Without what an import changes on purpose. tests/waiting checks pending calls' ids and reasons."""
    with contextlib.closing(format.connect(file)) as db:
        db.execute("UPDATE cells SET compiled = NULL")
        db.execute("UPDATE waits SET call_id = '', reason = '' WHERE verdict IS NULL")
        tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return {table: db.execute(f"SELECT * FROM {table}").fetchall() for (table,) in tables}


@each_fixture
async def test_a_wide_workspace_is_as_it_was_released(start_daemon, fixture, tmp_path):
    content = for_this_c_library(lzma.decompress(fixture.read_bytes()), tmp_path / "wide.db")
    expected = json.loads(
        lzma.decompress(fixture.with_name(fixture.name.replace(".db", ".json")).read_bytes())
    )
    # Hundreds of sessions are each used once, so their processes and images are not worth keeping.
    daemon = start_daemon("[isolates]\nidle_seconds = 0.2\nmax_image_bytes = 0")
    async with daemon.connect() as client:
        ws = client.workspace("wide")
        daemon.file_of(ws.name).parent.mkdir(exist_ok=True)
        daemon.file_of(ws.name).write_bytes(content)
        calls = await provide_recorders(ws, expected["host_modules"])

        await repeat_requests(ws, expected)
        assert calls == []
        # After the repeats, so these also show that none of them ran.
        assert [[each.name, each.cells, each.backup_of] for each in await ws.sessions()] == expected[
            "sessions"
        ]
        histories = {name: await ws.repl(name).history() for name in expected["histories"]}
        for name, entries in histories.items():
            assert [entry_of(each) for each in entries] == expected["histories"][name], name

        if fixture.name.startswith("format-"):
            await assert_no_secret_is_shown(ws, histories, expected["secrets"])

        await probe_heaps(ws, expected["probes"], calls)
        added = {name: len(it["cells"]) + it.get("waited", 0) for name, it in expected["probes"].items()}
        lengths = {name: cells + added[name] for name, cells, _ in expected["sessions"]}
        assert {each.name: each.cells for each in await ws.sessions()} == lengths
        for name in filter(REPLAYED_FROM_SOURCE.fullmatch, lengths):
            await ws.repl(name).delete()
        # After the probes, so that this release's cells replay on top of the old ones.
        verdicts = [(each.session, each.cells, each.error) for each in await ws.verify()]
        kept = [name for name in lengths if not REPLAYED_FROM_SOURCE.match(name)]
        assert verdicts == [(name, lengths[name], None) for name in kept]
        assert calls == []
        assert await files_of(ws) == expected["files"]
    assert '"level": "error"' not in daemon.log, daemon.log


def for_this_c_library(content, file):
    """Under another version, sessions that used Math would be refused. The probes check their values."""
    file.write_bytes(content)
    with contextlib.closing(sqlite3.connect(file)) as db, db:
        if db.execute("PRAGMA user_version").fetchone()[0] >= 3:
            ours = "-".join(platform.libc_ver())
            db.execute("UPDATE runtimes SET math = '' WHERE math NOT LIKE ? || '-%'", (ours,))
    return file.read_bytes()


async def provide_recorders(ws, modules):
    calls = []

    def recorder(name):
        async def record(*args):
            calls.append([name, *args])

        return record

    for module, names in modules.items():
        await ws.provide(module, {name: recorder(name) for name in names})
    return calls


async def repeat_requests(ws, expected):
    def repeat(request):
        if request["session"] is None:
            return ws.exec(request["source"], request["input"], request_id=request["id"])
        return ws.repl(request["session"]).eval(request["source"], request_id=request["id"])

    for request in expected["repeated_requests"]:
        result = await repeat(request)
        assert outcome_of(result) == request["outcome"], (request["session"], request["id"])
    # An id whose attempt was pruned from format 1 has no source to compare, and is answered instead.
    for request in expected["refused_requests"]:
        try:
            assert (await repeat(request)).error.code == "max_attempts", request
        except computerd.ComputerdError as refusal:
            assert refusal.code == "invalid"


async def assert_no_secret_is_shown(ws, histories, secrets):
    entries = await ws.read_only().history()
    shown = [entries, [call.arguments for entry in entries for call in await ws.calls(entry)]]
    text = repr([shown, histories])
    assert "[hidden]" in text and [secret for secret in secrets if secret in text] == []


async def probe_heaps(ws, probes, calls):
    for name, probe in probes.items():
        assert await answer_all(ws, name) == probe.get("waited", False), name
        for cell in probe["cells"]:
            result = await ws.repl(name).eval(cell["source"])
            assert result.error is None, name
            assert result.value == cell["value"], name
            # As text, the order of keys counts, and true is not 1.
            assert json.dumps(result.value) == json.dumps(cell["value"]), name
        # Only timers that had not yet sent.
        assert calls == [["send", message] for message in probe["sends"]], name
        calls.clear()
