"""Sessions under a later release, which is a copy of this one with a changed guest."""

import contextlib
import json
import lzma
import shutil
import sqlite3
import subprocess
import zipfile

import mcp
import pytest

from computerd.errors import ComputerdError
from computerd.isolate import runtimes
from computerd.mcp_server.server import serving
from tests.daemons import COMMAND, ROOT
from tests.images.helpers import COSTLY, resumed
from tests.mcp_tests.helpers import Model
from tests.production.promises import assert_no_fault

SOURCES = runtimes.working_sources()
OLD = max(runtimes.digests(SOURCES))
NEW = OLD + 1
ADDITIONS = {
    "core/globals.js": """globalThis.Fresh = class {}; Array.prototype.fresh = () => 1;
                          host.builtinModules.fresh = "tty";""",
    "lib/os.js": "module.exports.EOL = 'changed'; module.exports.fresh = () => 1;",
    "lib/zlib.js": "module.exports.freshSync = () => 1;",
}


def release(folder, additions):
    shutil.copytree(ROOT / "computerd", folder / "computerd")
    with zipfile.ZipFile(folder / f"computerd/isolate/runtimes/{OLD}.zip", "w") as archive:
        for name, text in SOURCES.items():  # it may not be frozen yet
            archive.writestr(name, text)
    with (folder / "computerd/isolate/runtimes/__init__.py").open("a") as file:
        file.write(f"RELEASED[{OLD}] = {runtimes.digest(SOURCES)!r}")
    for name, text in additions.items():
        with (folder / "computerd/isolate/js" / name).open("a") as file:
            file.write(text)
    return folder


@pytest.fixture(scope="module")
def later_release(tmp_path_factory):
    return release(tmp_path_factory.mktemp("release"), ADDITIONS)


@pytest.fixture
def daemon(start_daemon):
    started = start_daemon()
    yield started
    assert_no_fault(started)


async def run_and_move(daemon, release, cells):
    async with daemon.connect() as client:
        for code in cells:
            assert (await client.workspace("w").repl().eval(code)).error is None
    daemon.stop()
    daemon.env["PYTHONPATH"] = str(release)
    return daemon.start()


STORING = "const stored = [require('os').EOL, typeof Fresh];"


async def listing(ws):
    return {each.name: each.runtime for each in await ws.sessions()}


async def test_a_session_keeps_its_runtime_until_it_is_upgraded(daemon, later_release):
    old, new = ["\n", "undefined"], ["changed", "function"]
    async with (
        await run_and_move(daemon, later_release, [STORING, "let n = Math.random(); n"])
    ).connect() as client:
        ws = client.workspace("w")
        repl = ws.repl()
        assert (await repl.eval("[stored, [require('os').EOL, typeof Fresh]]")).value == [old, old]
        assert (await (await repl.fork("fork", 1)).eval("stored")).value == old
        assert (await ws.repl("new").eval(f"{STORING} stored")).value == new
        assert (await ws.exec("export default typeof Fresh")).value == "function"
        assert await listing(ws) == {"fork": OLD, "main": OLD, "new": NEW}
        assert (await ws.describe()).runtime == NEW

        with pytest.raises(
            ComputerdError, match=f"not upgraded.*cell 3.*runtime was {OLD} and is {NEW}"
        ) as refusal:
            await repl.upgrade()
        assert refusal.value.code == "diverged"
        assert (await repl.eval("stored")).value == old

        await repl.rewind(2)
        drawn = (await repl.history())[1].result.value
        backup = await repl.upgrade()
        assert await resumed(repl, "[stored, n]") == ([new, drawn], None)
        assert await repl.upgrade() is None and await ws.repl("unused").upgrade() is None
        with pytest.raises(ComputerdError, match="is a backup"):
            await ws.repl(backup).upgrade()
        assert (await listing(ws)).items() >= {"main": NEW, backup: OLD, "fork": OLD}.items()
        assert [each.error for each in await ws.verify()] == [None] * 5
    async with daemon.restart().connect() as client:
        repl = client.workspace("w").repl()
        assert (await repl.eval("stored")).value == new
        await repl.restore()
        assert (await repl.eval("stored")).value == old
        await repl.reset()
        assert (await repl.eval("typeof Fresh")).value == "function"


async def test_an_error_says_when_an_upgrade_would_help(daemon, later_release):
    helped = [
        "new Fresh()",
        "[1].fresh()",
        "const rows = []; rows.fresh()",
        'import "node:fresh"',
        'import { fresh } from "node:os"',
        'import os from "os"; os.fresh()',
        'const zlib = require("zlib"); zlib.freshSync("")',
    ]
    unhelped = ["new Stale()", "const rows = {}; rows.map()", 'import "node:no"', 'throw new Error("Fresh")']
    async with (await run_and_move(daemon, later_release, ["let n = 1"])).connect() as client:
        repl = client.workspace("w").repl()
        for code in helped + unhelped:
            error = (await repl.eval(f"n++;\n{code}")).error
            advice = f"keeps runtime {OLD}, and runtime {NEW} has"
            assert (advice in error.message, advice in error.stack) == (code in helped,) * 2, error
        assert (await repl.eval("[n, typeof Fresh]")).value == [1, "undefined"]
        await repl.rewind(1)
        await repl.upgrade()
        for code in helped:
            assert (await repl.eval(code)).error is None


async def test_images_and_bytecode_outlast_the_release(daemon, later_release):
    await run_and_move(daemon, later_release, [f"{COSTLY} const n = 5"])
    async with daemon.connect() as client:
        assert await resumed(await client.workspace("w").repl().fork("mapped"), "n") == (5, None)
        await client.workspace("w").repl().upgrade()
    daemon.kill()
    shutil.rmtree(daemon.state_dir / "images")
    with contextlib.closing(sqlite3.connect(daemon.file_of("w"), isolation_level=None)) as db:
        db.execute("UPDATE cells SET source = 'it would not compile'")
    async with daemon.start().connect() as client:
        for name in "main", "main~1":
            assert await resumed(client.workspace("w").repl(name), "n") == (5, 0)


async def test_the_command_line_and_the_mcp_server_can_upgrade(daemon, later_release):
    def command(*words):
        line = [COMMAND, *words, "-w", "w"]
        env = {**daemon.env, "COMPUTERD_SOCKET": daemon.socket}
        return subprocess.run(line, env=env, capture_output=True, text=True, check=True).stdout

    await run_and_move(daemon, later_release, [STORING])
    assert command("sessions").split() == [
        "SESSION",
        "CELLS",
        "BACKUP",
        "OF",
        "RUNTIME",
        "main",
        "1",
        str(OLD),
    ]
    assert json.loads(command("upgrade", "--json")) == {"session": "main", "runtime": NEW, "backup": "main~1"}
    assert "already has the newest" in command("upgrade")
    command("restore")
    async with serving(daemon.socket, "w", "main", 10_000) as server, mcp.Client(server) as client:
        model = Model(client)
        assert f"keeps runtime {OLD}" in await model("history")
        assert "`upgrade` tool" in await model.eval("Fresh", fails=True)
        assert (await model("upgrade")).startswith("Upgraded")
        assert await model.eval("stored[1]") == '=> "function"'


async def test_a_session_is_refused_where_its_runtime_is_missing_or_edited(daemon, later_release, tmp_path):
    await run_and_move(daemon, later_release, [])
    await run_and_move(daemon, ROOT, [STORING])
    async with daemon.connect() as client:
        assert "upgrade computerd" in (await client.workspace("w").repl().eval("stored")).error.message
    await run_and_move(daemon, release(tmp_path, {"lib/os.js": "module.exports.EOL = 'again'"}), [])
    async with daemon.connect() as client:
        repl = client.workspace("w").repl()
        assert "has since been edited" in (await repl.eval("stored")).error.message
        await repl.upgrade()
        assert (await repl.eval("stored")).value == ["again", "undefined"]


@pytest.mark.parametrize("format", [1, 2])
async def test_sessions_from_before_runtimes_keep_the_first_and_their_bytecode(daemon, format):
    fixture = ROOT / "tests" / "fixtures" / f"format-{format}-wide.db.xz"
    daemon.file_of("w").write_bytes(lzma.decompress(fixture.read_bytes()))
    with contextlib.closing(sqlite3.connect(daemon.file_of("w"), isolation_level=None)) as db:
        assert db.execute("UPDATE cells SET source = 'it would not compile' WHERE compiled NOT NULL").rowcount
    async with daemon.connect() as client:
        ws = client.workspace("w")
        repl = ws.repl("generated-000")  # it has its bytecode
        assert await resumed(repl, "typeof keep") == ("function", 0)
        assert {each.runtime for each in await ws.sessions() if each.cells} == {1}
        error = (await repl.eval("new Uint8Array(2e9)")).error
        assert error.code == "max_heap_bytes" and "keeps runtime 1" in error.message


async def test_the_first_runtime_reads_cells_as_it_did_and_an_upgrade_leaves_them_so(daemon):
    fixture = ROOT / "tests" / "fixtures" / "format-2-wide.db.xz"
    daemon.file_of("w").write_bytes(lzma.decompress(fixture.read_bytes()))
    async with daemon.connect() as client:
        ws = client.workspace("w")
        repl = ws.repl("generated-000")
        await repl.rewind(1)
        await ws.fs.write_file("/workspace/typed.ts", b"export const n: number = 1")
        await ws.fs.write_file("/workspace/maker.cjs", b"new Function('')")
        for code, gain in {
            "let total: number = 0": "runs TypeScript",
            "export interface Row { id: number }": "runs TypeScript",
            "const seen = new Set<string>([])": "runs TypeScript",
            "import './typed.ts'": "runs TypeScript",
            "require('./maker.cjs')": "function constructors",
            "require('child_process')": "runs child_process",
        }.items():
            assert gain in (await repl.eval(code)).error.message, code
        assert "upgrade" not in (await repl.eval("new Function('')")).error.message
        ending = await repl.eval("let ran = 0; if (true) ++ran")
        assert (ending.error, ending.value) == (None, None)
        await repl.upgrade()
        assert (await repl.eval("if (true) ran as number")).value == 1
    daemon.kill()
    shutil.rmtree(daemon.state_dir / "images", ignore_errors=True)
    async with daemon.start().connect() as client:
        assert (await client.workspace("w").repl("generated-000").eval("ran")).value == 1
