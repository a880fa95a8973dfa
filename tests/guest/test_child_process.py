"""node:child_process, on real commands."""

import json
import shutil
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("child_process_cases.js").read_text()
RUN = """(async () => {
  const outcomes = {};
  for (const [name, run] of Object.entries(childProcessCases(require))) outcomes[name] = await run();
  return JSON.stringify(outcomes);
})()"""


@pytest.fixture
async def repl(ws):
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    await ws.grant(container=True)
    return ws.repl("main")


async def test_it_agrees_with_node_and_replays(ws, js, node, tmp_path):
    expected = node(f"process.chdir({json.dumps(str(tmp_path))}); {CASES}; {RUN}.then(console.log)")
    actual = json.loads(await js(f"{CASES}; await {RUN}"))
    assert {name: (actual[name], each) for name, each in expected.items() if actual[name] != each} == {}
    assert {verdict.error for verdict in await ws.verify()} == {None}


async def test_inherited_output_goes_to_the_console(repl):
    result = await repl.eval("""const { execSync, spawn } = require('child_process');
        execSync('echo hidden; echo warned >&2');
        spawn('echo', ['shown'], { stdio: 'inherit' }).stdout""")
    assert [(line.level, line.text) for line in result.logs.entries] == [
        ("error", "warned"),
        ("log", "shown"),
    ]


async def test_what_a_command_changed_is_seen_afresh(js):
    code = """import { exec } from 'ws:container';
        const fs = require('fs'), { execSync } = require('child_process');
        const fd = fs.openSync('v.cjs', 'w+'), bytes = Buffer.alloc(20000), seen = [];
        const read = () => bytes.toString('utf8', 0, fs.readSync(fd, bytes, 0, 20000, 0));
        const look = () => seen.push(require('./v.cjs'), read().trim());
        for (const letter of ' '.repeat(40) + 'module.exports = 1') fs.writeSync(fd, letter);
        seen.push((await exec('cat v.cjs')).stdout.trim()); look();
        execSync('echo module.exports = 2 > v.cjs'); look();
        await exec('echo module.exports = 3 > v.cjs'); look(); seen"""
    first, second, third = (f"module.exports = {number}" for number in (1, 2, 3))
    assert await js(code) == [first, 1, first, 2, second, 3, third]


async def test_what_cannot_work_fails_clearly(repl):
    for code, advice in {
        "fork('a.js')": "use spawn",
        "spawn('cat', { stdio: [0, 1, 2, 'ipc'] })": "IPC",
        "spawn('cat', { uid: 0 })": "uid",
        "const cat = spawn('cat'); await require('events').once(cat, 'exit'); cat.stdin.end('x')": "stdin",
    }.items():
        error = (await repl.eval(f"const {{ fork, spawn }} = require('child_process'); {code}")).error
        assert (error.code, advice in error.message) == ("ERR_NOT_SUPPORTED", True), code


async def test_every_form_names_the_grant_that_it_lacks(ws):
    for code in "spawnSync('ls')", "await require('util').promisify(exec)('ls')":
        result = await ws.repl("main").eval(f"const {{ exec, spawnSync }} = require('child_process'); {code}")
        assert "container = true" in result.error.message
