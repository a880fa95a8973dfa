import json
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

from computerd.cli import MODULES
from tests.daemons import COMMAND, ROOT

DRIVING = r"\x1b]0;title\x07\x9b2J\r\b"


def test_logs_come_before_the_value_and_warnings_go_aside(cli):
    assert cli("eval", "const n = 6").output == ""
    done = cli("eval", "console.log('a'); console.warn('b'); display('<i>c</i>', 'html'); ({n: n * 7})")
    assert (done.stdout, done.stderr) == ("a\n<i>c</i> [text/html]\n{n: 42}\n", "b\n")


def test_a_failed_cell_exits_1_with_its_logs_and_place(cli):
    done = cli("eval", "console.log('before');\nmissing", status=1)
    assert done.stdout == "before\n"
    assert "ReferenceError: missing is not defined" in done.stderr and "cell-1:2" in done.stderr
    assert cli.json("eval", "--timeout-ms", 20, "for (;;);", status=1)["error"]["kind"] == "timeout"


def test_json_is_all_that_is_printed(cli):
    assert cli.json("eval", "console.info('a'); display(new Uint8Array([1]), 'audio/x'); null") == {
        "value": None,
        "has_value": True,
        "error": None,
        "logs": {"entries": [{"level": "info", "text": "a"}], "dropped": 0},
        "results": [
            {
                "text": "[audio/x, 1 bytes]",
                "data": {"audio/x": {"$bytes": "AQ=="}, "text/plain": "[audio/x, 1 bytes]"},
            }
        ],
        "execution_count": 1,
        "calls": [],
        "calls_dropped": 0,
    }
    assert cli.json("eval", "undefined")["has_value"] is False


def test_a_request_id_runs_once(cli):
    cli("eval", "let n = 0")
    assert [cli("eval", "--request-id", "once", "++n").stdout for _ in range(2)] == ["1\n", "1\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(cli, tmp_path, encoding):
    data = "#!/usr/bin/env node\r\nconst text = `é\r\n😀`\r\ntext\r\n".encode(encoding)
    (tmp_path / "cell.js").write_bytes(data)
    assert cli.json("eval", "-f", tmp_path / "cell.js")["value"] == "é\n😀"
    assert cli.json("eval", "-", input=data)["value"] == "é\n😀"


def test_bad_usage_exits_2_and_runs_nothing(cli, tmp_path):
    (latin := tmp_path / "latin.js").write_bytes("1;\n'é'".encode("latin-1"))
    assert "line 2" in cli("eval", "-f", latin, status=2).stderr
    for arguments in [], ["1", "-f", latin], ["-f", tmp_path / "none"], ["-f", tmp_path]:
        cli("eval", *arguments, status=2)
    for option in "--timeout-ms=0", "--request-id=":
        cli("eval", option, "1", status=2)
    assert cli.json("eval", "1")["execution_count"] == 1


def test_no_daemon_exits_3(cli, tmp_path):
    assert "no daemon answers" in cli.bare("eval", "--socket", tmp_path / "none", "1", status=3).stderr
    assert list(tmp_path.iterdir()) == []


def test_exec_passes_its_input(cli):
    echo = "export default (x) => [x]"
    assert cli("exec", echo).stdout == "[undefined]\n"
    assert cli("exec", "--input", "null", echo).stdout == "[null]\n"
    assert cli.json("exec", "--input-file", "-", echo, input=b'\xef\xbb\xbf{"n": 1}')["value"] == [{"n": 1}]
    for text in "{n: 1}", "NaN", "1e999", str(2**53 + 1), "[" * 300 + "]" * 300, "[" * 10_000:
        assert "input" in cli("exec", "--input", text, echo, status=2).stderr
    cli("exec", "--input-file", "-", "-", status=2)


def test_no_text_from_a_cell_drives_the_terminal(cli):
    cell = "globalThis[s] = s; console.log(s); console.error(s); display(s); ({[s]: s})"
    printed = [
        cli("eval", f"const s = '{DRIVING}'; {cell} // \x1b[2J"),
        cli(
            "eval",
            "require('fs').writeFileSync(s, ''); throw Object.assign(new Error(s), {name: s})",
            status=1,
        ),
        cli("eval", "--json", "s"),
        cli("fork", "a\u202eb"),
        *(cli(command) for command in ("log", "vars", "sessions", "verify")),
    ]
    for done in printed:
        assert done.output and not set(done.output_bytes.decode()) & set("\x1b\x07\x9b\r\b\u202e")


@pytest.mark.parametrize("command", [["eval", "-"], ["exec", "-"], ["repl"]])
def test_logs_are_live_and_ctrl_c_cancels(cli, user_env, command):
    with subprocess.Popen(
        [COMMAND, *command, *cli.target],
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        env=user_env,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"globalThis.touched = 1; console.log('running'); for (;;);")
        process.stdin.close()
        assert process.stdout.readline() == b"running\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 1 and b"cancelled" in process.stderr.read()
    assert cli.json("eval", "typeof touched")["value"] == "undefined"
    kinds = [(entry["result"]["error"] or {}).get("kind") for entry in cli.json("log")["entries"]]
    assert kinds == ([None] if command[0] == "exec" else ["cancelled", None])


def test_a_reader_that_leaves_causes_no_traceback(cli, user_env):
    code = "for (let i = 0; i < 1e4; i++) console.log('line of output', i); 'done'"
    with subprocess.Popen(
        [COMMAND, "eval", *cli.target, code], stdout=PIPE, stderr=PIPE, env=user_env
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert cli.json("sessions")[0]["cells"] == 1


@pytest.mark.parametrize("code", ["console.log(1)", "1"])
def test_output_that_cannot_be_written_is_an_error(cli, user_env, code):
    with open("/dev/full", "w") as full:
        done = subprocess.run([COMMAND, "eval", *cli.target, code], stdout=full, stderr=PIPE, env=user_env)
    assert (done.returncode, done.stderr) == (1, b"Error: [Errno 28] No space left on device\n")


def test_eval_imports_only_what_it_needs(cli):
    script = (
        "import json, sys; from computerd.cli import main;"
        "main(sys.argv[1:], standalone_mode=False); print(json.dumps(list(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, "eval", *cli.target, "undefined"])
    heavy = {"prompt_toolkit", "pygments", "mcp", "aiohttp", "structlog", "sqlite3", "computerd.server"}
    assert heavy.isdisjoint(json.loads(printed))


def test_every_command_has_help_and_is_documented(cli):
    overview, page = cli.bare("--help").output, (ROOT / "docs/cli.md").read_text()
    assert "..." not in overview.partition("Options:")[2]
    for name in MODULES:
        assert f"\n  {name} " in overview and f"`{name}" in page
        assert f" {name} [OPTIONS]" in cli.bare(name, "--help").output


def test_schema_needs_no_daemon(cli):
    schema = ROOT / "schemas/computer.capnp"
    assert cli.bare("schema").stdout == schema.read_text()
    assert schema.samefile(cli.bare("schema", "--path").stdout.strip())
