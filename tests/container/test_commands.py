"""What a command is given and gives back, through cells, clients and the command line."""

import asyncio
import json
import os
import subprocess

import psutil
import pytest

from computerd import ComputerdError, connect_blocking, rpc
from computerd.client import commands
from tests.container.helpers import GRANTED, IMPORT, out, processes_of, started, until
from tests.daemons import COMMAND


async def test_a_cell_runs_bash_on_its_own_writes_and_sees_the_commands(repl):
    result = await repl.eval(f"""{IMPORT} import fs from "node:fs";
        fs.mkdirSync("src"); fs.writeFileSync("src/a", "one\\n");
        const r = await exec('cat a - > b; echo "$WHO $N $PWD"; echo no >&2; exit 3',
            {{ cwd: "src", env: {{ WHO: "$(é)", N: 7, GONE: undefined }}, stdin: "two" }});
        [r, fs.readFileSync("src/b", "utf8")]""")
    assert result.value == [
        {"exitCode": 3, "stdout": "$(é) 7 /workspace/src\n", "stderr": "no\n"},
        "one\ntwo",
    ]
    assert [each.target for each in result.calls[2:]] == ["ws:container#exec", "fs.writeFile"]
    assert result.calls[3].arguments[0] == "/workspace/src/b"


async def test_an_array_is_a_program_with_arguments_that_stay_text(js):
    assert (
        await js(f"""{IMPORT} (await exec(["printf", "%s|", "$(id)", "a b", "", "-n"])).stdout""")
        == "$(id)|a b||-n|"
    )
    assert await js("(await exec(['no-such-program'])).exitCode") == 127
    assert await js("(await exec('kill -TERM $$')).exitCode") == 143
    code = "(await exec('cat', { stdin: new Uint8Array([255, 0]), encoding: 'buffer' })).stdout"
    assert await js(code) == b"\xff\0"


@pytest.mark.parametrize(
    "call",
    [
        *("exec()", "exec(1)", "exec([])", "exec('a\\0')", "exec('true', { timeout: 5 })", "exec('true', 5)"),
        *(
            "exec('true', { env: { 'A=B': 1 } })",
            "exec('true', { timeoutMs: -1 })",
            "exec('true', { stdin: 5 })",
        ),
        "exec('true', { env: { A: 'x'.repeat(200000) } })",
    ],
)
async def test_bad_arguments_throw_and_run_nothing(js, call):
    assert await js(f"{IMPORT} await {call}.catch((e) => e.code)") == "ERR_INVALID_ARG_TYPE"


async def test_a_missing_cwd_is_named(ws):
    with pytest.raises(ComputerdError, match="/workspace/nowhere is no directory") as refusal:
        await ws.sh("true", cwd="nowhere")
    assert refusal.value.code == "ENOENT"


async def test_a_command_may_be_longer_than_an_argument_or_begin_with_a_dash(ws):
    text = "x" * 99 + "\n"
    assert await out(ws, f"cat > f <<'END'\n{text * 3000}END\nwc -c < f") == "300000\n"
    assert (await ws.sh("--version")).exit_code == 127


async def test_long_output_keeps_its_ends_and_a_file_has_the_whole(ws):
    result = await ws.sh("seq 500000; echo short >&2")
    assert result.stdout.startswith("1\n2\n") and result.stdout.endswith("\n500000\n")
    assert len(result.stdout) < 70_000 and result.stderr == "short\n"
    path = result.calls[-1].arguments[0]
    assert f"The whole is in {path}]" in result.stdout
    assert (await ws.fs.read_file(path)).split() == [b"%d" % n for n in range(1, 500_001)]
    assert await out(ws, f"tail -1 {path}") == "500000\n"


async def test_output_is_live_and_a_request_id_runs_once(ws):
    pieces = []
    for _ in range(2):
        result = await ws.sh(
            "echo x >> n; echo a; echo b >&2", request_id="r", on_output=lambda *piece: pieces.append(piece)
        )
        assert (result.stdout, [each.target for each in result.calls]) == (
            "a\n",
            ["ws:container#exec", "fs.writeFile"],
        )
    assert sorted(pieces) == [("stderr", b"b\n")] * 2 + [("stdout", b"a\n")] * 2
    assert await ws.fs.read_file("n") == b"x\n"
    with pytest.raises(ComputerdError, match="already used"):
        await ws.sh("echo x >> n; echo a; echo b >&2", request_id="r", cwd="/tmp")
    [entry] = await ws.history()
    assert (entry.kind, entry.source[:6], entry.result.value["stdout"]) == ("command", "echo x", "a\n")


async def test_commands_in_a_promise_all_lose_no_write(js, ws):
    await js(IMPORT + "await Promise.all([1, 2, 3, 4, 5].map((n) => exec(`echo ${n} >> log; touch f${n}`)))")
    assert await ws.fs.read_file("log") == b"1\n2\n3\n4\n5\n"
    assert len(await ws.fs.list()) == 6


async def test_a_timeout_ends_every_process_and_keeps_the_writes_so_far(daemon, ws):
    task = await started(ws, "echo 1 > kept; (setsid sleep 60 &); printf begun; sleep 60", timeout_ms=700)
    result = await task
    assert (result.exit_code, result.timed_out, result.stdout) == (124, True, "begun")
    assert result.stderr == "computerd: the command was killed: it did not finish in 700 ms\n"
    assert await ws.fs.read_file("kept") == b"1\n"
    assert await out(ws, "nohup sleep 60 & echo left") == "left\n"
    assert not processes_of(daemon, "sleep")


@pytest.mark.parametrize("ending", ["cancel", "cell's timeout", "kill"])
async def test_a_command_that_is_ended_loses_its_processes_and_keeps_its_writes(daemon, ws, repl, ending):
    await ws.fs.write_file("old", "old")
    command = "echo new > old; mkdir d; touch $(seq -f d/%g 300); echo begun; (setsid sleep 60 &); sleep 60"
    if ending == "cancel":
        (await started(ws, command)).cancel()
        await out(ws, "true")
    elif ending == "cell's timeout":
        result = await repl.eval(f"{IMPORT} await exec('{command}')", timeout_ms=600)
        assert result.error.kind == "timeout" and "begun" in result.calls[0].preview
        assert [each.target for each in result.calls[1:3]] == ["fs.mkdir", "fs.writeFile"]
    else:
        cell = f"""const fs = require("fs"), child = require("child_process").exec('{command}');
            while (!fs.existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 20));
            child.kill();
            await new Promise((resolve) => child.on("close", resolve));
            fs.readdirSync("d").length"""
        task = asyncio.create_task(repl.eval(cell))
        await until(lambda: processes_of(daemon, "sleep"))
        await ws.fs.write_file("go", "")
        assert (await task).value == 300
    assert not processes_of(daemon, "sleep")
    assert await ws.fs.read_file("old") == b"new\n" and len(await ws.fs.list("d")) == 300


async def test_a_command_that_is_killed_before_its_turn_never_runs(js, ws):
    cell = """const { exec } = require("child_process"), ends = [];
        const children = ["sleep 0.3", "touch ran"].map((line) => exec(line));
        for (const child of children) ends.push(new Promise((resolve) => child.on("close", resolve)));
        setTimeout(() => children[1].kill(), 20);
        await Promise.all(ends)"""
    assert await js(cell) == [0, None]
    assert await ws.fs.list() == []


async def half_committed(daemon, ws):
    """The task of a cell whose command's changes are being stored."""
    await ws.fs.write_file("old", "")
    log = daemon.file_of(ws.name).with_suffix(".db-wal")
    cell = f"{IMPORT} await exec('rm old; head -c 30M /dev/urandom | split -b 300K')"
    task = asyncio.create_task(ws.repl().eval(cell))
    while log.stat().st_size < 4 << 20 and not task.done():
        await asyncio.sleep(0.001)
    return task


async def test_the_daemons_death_ends_a_command_for_good_and_leaves_all_of_a_commit_or_none(start_daemon):
    daemon = start_daemon(GRANTED + "[limits]\ncall_timeout_ms = 1")
    async with daemon.connect() as client:
        ws = client.workspace("w")
        first = await ws.repl().eval(
            f"{IMPORT} const id = (await exec('echo ran >> runs; echo $RANDOM')).stdout; id"
        )
        cut = "await exec('touch a b; (setsid sleep 60 &); sleep 60')"
        task = asyncio.create_task(ws.repl().eval(cut, request_id="r"))
        await until(lambda: len(processes_of(daemon, "sleep")) == 2)
        family = psutil.Process(daemon.pid).children(recursive=True)
        storing = await half_committed(daemon, client.workspace("storing"))
        daemon.kill()
        await asyncio.gather(task, storing, return_exceptions=True)
    await until(lambda: all(not each.is_running() or each.status() == "zombie" for each in family))
    async with daemon.start().connect() as client:
        ws = client.workspace("w")
        assert (await ws.repl().eval(cut, request_id="r")).error.kind == "interrupted"
        assert (await ws.repl().eval("id")).value == first.value
        assert await out(ws, "ls; cat runs") == "runs\nran\n"
        await until(lambda: len(list(daemon.state_dir.glob("checkouts/*"))) == 1)
        await ws.delete()
        await until(lambda: not list(daemon.state_dir.glob("checkouts/*")))

        ws = client.workspace("storing")
        files = [each.path for each in await ws.fs.list()]
        calls = (await ws.history())[0].result.calls
        assert (files, len(calls)) == (["old"], 1) or (len(files), len(calls)) == (103, 105)
        assert (await out(ws, "ls")).split() == files


async def test_without_a_grant_or_bubblewrap_the_error_says_what_to_do(start_daemon, tmp_path):
    daemon = start_daemon("[workspaces.granted]\ncontainer = true", env={"PATH": str(tmp_path)})
    async with daemon.connect() as client:
        with pytest.raises(ComputerdError, match=r'container = true` under \[workspaces."w"\]') as refusal:
            await client.workspace("w").sh("true")
        assert refusal.value.code == "denied"
        result = await client.workspace("w").repl().eval(f"{IMPORT} await exec('true')")
        assert result.error.code == "ERR_CONTAINER_DENIED" and not result.calls
        ws = client.workspace("granted")
        with pytest.raises(ComputerdError, match="apt install bubblewrap"):
            await ws.sh("true")
        with pytest.raises(ComputerdError, match="read-only"):
            await ws.read_only().sh("true")
        assert (await ws.read_only().exec(f"{IMPORT} await exec('true')")).error.code == "ERR_ACCESS_DENIED"
        assert (await ws.repl().eval("6 * 7")).value == 42


def test_the_command_line_and_the_blocking_client(daemon):
    def sh(*arguments, **options):
        line = [COMMAND, "sh", "--socket", daemon.socket, "-w", "cli", *arguments]
        return subprocess.run(line, capture_output=True, env={**os.environ, "MINE": "m"}, **options)

    done = sh("--stdin", "-", "-e", "MINE", "-e", "B=b", "tee f; echo $MINE$B >&2; exit 9", input=b"\xff\x1b")
    assert (done.returncode, done.stdout, done.stderr) == (9, b"\xff\x1b", b"mb\n")
    assert json.loads(sh("--json", "echo", "-n", "$HOME;").stdout)["stdout"] == "$HOME;"
    with connect_blocking(daemon.socket) as client:
        assert client.workspace("cli").sh("wc -c < f").stdout == "2\n"


async def test_a_timeout_that_passes_while_the_sandbox_starts_is_a_timeout(ws):
    for timeout_ms in range(1, 12):
        assert (await ws.sh("sleep 9", timeout_ms=timeout_ms)).timed_out


async def test_the_result_has_the_output_that_a_stuck_watcher_never_took(ws, monkeypatch):
    class Stuck(commands._OutputWatcher):
        @rpc.method
        async def output_context(self, stdout=b"", stderr=b""):
            await asyncio.sleep(3)

    monkeypatch.setattr(commands, "_OutputWatcher", Stuck)
    result = await ws.sh("echo a; sleep 0.1; echo b", timeout_ms=1000, on_output=lambda *_: None)
    assert result.stdout == "a\nb\n"
