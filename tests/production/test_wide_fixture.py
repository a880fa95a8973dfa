"""Some 300 sessions of each released format still have the same heaps. tests/fixtures/wide made the files.

Replay compares only effects and values. The probes read what cells left in variables, which it does not.
"""

import contextlib
import io
import json
import lzma
import platform
import sqlite3

import pytest

import computerd
from computerd.store import format
from tests.daemons import ROOT
from tests.fixtures.wide.expected import answer_all, entry_of, files_of, outcome_of

FIXTURES = sorted((ROOT / "tests" / "fixtures").glob("format-*-wide.db.xz"))


def test_every_format_has_a_fixture():
    assert len(FIXTURES) == format.version()


# An import migrates as opening does, and then copies rows. So the newest, which has every table, covers it.
@pytest.mark.parametrize(
    ("fixture", "how"),
    [*((each, "opened") for each in FIXTURES), (FIXTURES[-1], "imported")],
    ids=lambda value: getattr(value, "name", value).removesuffix("-wide.db.xz"),
)
async def test_a_wide_workspace_is_as_it_was_released(start_daemon, fixture, how, tmp_path):
    content = for_this_c_library(lzma.decompress(fixture.read_bytes()), tmp_path / "wide.db")
    expected = json.loads(
        lzma.decompress(fixture.with_name(fixture.name.replace(".db", ".json")).read_bytes())
    )
    daemon = start_daemon()  # its own, for so many isolates
    async with daemon.connect() as client:
        ws = client.workspace("wide")
        if how == "opened":
            daemon.file_of(ws.name).parent.mkdir(exist_ok=True)
            daemon.file_of(ws.name).write_bytes(content)
        else:
            await ws.import_from(io.BytesIO(content))
        calls = await provide_recorders(ws, expected["host_modules"])

        await repeat_requests(ws, expected)
        assert calls == []
        # After the repeats, so these also show that none of them ran.
        assert [[each.name, each.cells, each.backup_of] for each in await ws.sessions()] == expected[
            "sessions"
        ]
        for name, history in expected["histories"].items():
            assert [entry_of(each) for each in await ws.repl(name).history()] == history, name

        await assert_no_secret_is_shown(ws, expected)

        await probe_heaps(ws, expected["probes"], calls)
        # After the probes, so that this release's cells replay on top of the old ones.
        if how == "opened":  # an import has no bytecode, so its probes have replayed from source
            verdicts = [(each.session, each.cells, each.error) for each in await ws.verify()]
            added = {name: len(it["cells"]) + it.get("waited", 0) for name, it in expected["probes"].items()}
            assert verdicts == [(name, cells + added[name], None) for name, cells, _ in expected["sessions"]]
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


async def assert_no_secret_is_shown(ws, expected):
    entries = await ws.read_only().history()
    shown = [entries, [call.arguments for entry in entries for call in await ws.calls(entry)]]
    shown += [await ws.repl(name).history() for name in expected["histories"]]
    text = repr(shown)
    assert "[hidden]" in text and [secret for secret in expected["secrets"] if secret in text] == []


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
