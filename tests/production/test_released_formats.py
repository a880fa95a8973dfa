"""Every format that has been released still opens and replays. tests/fixtures/build.py made the files."""

import contextlib
import shutil

import pytest

from computerd.store import format
from tests.daemons import ROOT

PRAGMAS = {"table": "table_xinfo", "index": "index_xinfo", "trigger": "table_info"}
STATE = {
    "total": 8910,
    "word": "HI",
    "listing": ["lib", "link", "node_modules", "orders.json", "out"],
    "size": 2000,
    "missing": "ENOENT",
    "sums": [3, 7],
    "refused": "sold out",
    "streamed": [0, 1, 2],
    "order": ["sooner", "later", "leftover"],
    "intl": ["1.234.567,5", "1 January 1970", ["a", "ä", "z"]],
    "hash": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    "host": "https://example.com/b",
    "kept": {"first": 1},
}


@pytest.mark.parametrize("how", ["opened", "imported"])
@pytest.mark.parametrize("version", range(1, format.version() + 1))
async def test_a_released_workspace_replays(daemon, ws, repl, js, version, how):
    file = ROOT / "tests" / "fixtures" / f"format-{version}.db"
    if how == "opened":
        shutil.copy(file, daemon.file_of(ws.name))
    else:
        with file.open("rb") as opened:
            await ws.import_from(opened)

    verdicts = [(each.session, each.cells, each.error) for each in await ws.verify()]
    assert verdicts == [("branch", 3, None), ("main", 7, None)] + [("waiting", 0, None)] * (version >= 4)
    history = await repl.history()
    [failed] = [each for each in history if each.result.error]
    assert [each.target for each in failed.result.calls] == ["fs.writeFile", "ws:shop#add"]
    state = await js("state")
    assert state == history[-1].result.value  # its randomness and its clock too
    assert {key: state[key] for key in state.keys() - {"random", "clock"}} == STATE
    assert await js("[counter.next(), withTax(10)]") == [2, 12]
    assert (await ws.repl("branch").eval("state.word")).value == "HI!"
    assert (await repl.eval(failed.source, request_id="request-4")).error.message == "no"
    assert await ws.fs.read_file("/workspace/attempted.txt") == b"stays"
    assert await ws.fs.read_file("/workspace/link") == bytes(number % 256 for number in range(2000))
    if version >= 4:
        await continue_waiting_cell(ws)


async def continue_waiting_cell(ws):
    await ws.provide("ws:till", {"pay": lambda amount: -amount})
    [call] = await ws.pending()
    result, [drawn] = await ws.approve(call.id), call.args
    assert result.value == [len(await ws.fs.read_file("orders.json")), [-drawn, "second"], drawn]
    assert [each.text for each in result.logs.entries] == ["paying"]


def layout(db):
    objects = db.execute("SELECT type, name, tbl_name FROM sqlite_schema ORDER BY name").fetchall()
    return [(*each, db.execute(f"PRAGMA {PRAGMAS[each[0]]}({each[1]})").fetchall()) for each in objects]


def test_a_migrated_file_is_laid_out_like_a_new_one(tmp_path):
    shutil.copy(ROOT / "tests" / "fixtures" / "format-1.db", tmp_path / "old.db")
    with (
        contextlib.closing(format.connect(tmp_path / "old.db")) as old,
        contextlib.closing(format.blank()) as new,
    ):
        assert layout(old) == layout(new)
