"""The interactive REPL, in a real pseudo-terminal."""

import io
import json
import signal

import pexpect
import pytest

from computerd.cli.terminal.unfinished import open_levels
from tests.daemons import COMMAND

EDITING = "\x1b[?2004h"  # the editor turns bracketed paste on each time that it starts to read


class Terminal:
    def __init__(self, arguments, env):
        self.child = pexpect.spawn(
            COMMAND,
            ["repl", *arguments],
            env={**env, "PROMPT_TOOLKIT_NO_CPR": "1"},
            encoding="utf-8",
            timeout=30,
            dimensions=(40, 120),
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.child.delaybeforesend = None
        self.child.logfile_read = self.everything = io.StringIO()
        self.greeting = self.wait_for(EDITING)

    def wait_for(self, text):
        self.child.expect_exact(text)
        return self.child.before

    def type(self, keys, until=EDITING):
        """Returns what was printed meanwhile."""
        self.child.send(keys)
        return self.wait_for(until)

    def leave(self, keys="\x04"):
        self.type(keys, until=pexpect.EOF)
        assert self.child.wait() == 0
        assert "Traceback" not in self.everything.getvalue()


@pytest.fixture
def open_terminal(user_env):
    opened = []

    def open_one(cli):
        opened.append(Terminal(cli.target, user_env))
        return opened[-1]

    yield open_one
    for terminal in opened:
        terminal.child.delayafterclose = terminal.child.ptyproc.delayafterclose = 0.01
        terminal.child.close(force=True)


def sources(cli):
    return [entry["source"] for entry in cli.json("log")["entries"] if not entry["result"]["error"]]


def test_editing_and_history(cli, open_terminal, home):
    terminal = open_terminal(cli)
    assert "\x1b[0;35mfunction" in terminal.type("function twice(n) {\rreturn n * 2\r}\r")
    terminal.type("\x1b[200~const basket = {pears: 21}\rbasket.pears\r\x1b[201~\r")
    terminal.type("never run\x03")
    terminal.type("twice(bas\t", until="ket")
    terminal.type(".pe\t", until="ars")
    assert "42\r\n" in terminal.type(")\r")
    assert "SyntaxError" in terminal.type("twice(\r\r\r")
    terminal.type("1\x1b\r+ 1\r")
    terminal.leave()
    assert sources(cli) == [
        "function twice(n) {\n  return n * 2\n}",
        "const basket = {pears: 21}\nbasket.pears\n",
        "twice(basket.pears)",
        "1\n+ 1",
    ]
    assert (home / ".local/state/computerd/repl_history").stat().st_mode & 0o777 == 0o600

    terminal = open_terminal(cli)
    assert "has 4 cells" in terminal.greeting
    terminal.wait_for("main[5]>")
    terminal.type("\x1b[A", until="+")
    terminal.type("\r")
    terminal.leave(".exit\r")
    assert sources(cli)[-2:] == ["1\n+ 1"] * 2


def test_output_cancelling_and_commands(cli, open_terminal):
    terminal = open_terminal(cli)
    terminal.type("let n = 1\r")
    terminal.type("n++; console.log('spin' + 'ning'); for (;;);\r", until="spinning")
    assert "The cell was cancelled" in terminal.type("\x03")
    assert r"\u001b]0;title" in terminal.type("console.log('\\x1b]0;title\\x07'); n += 10\r")
    assert "\x1b]" not in terminal.everything.getvalue()
    assert "more items" in terminal.type("Array(1e5).fill(0)\r")
    assert "number  11" in terminal.type(".vars\r")
    assert "failed attempt at 2 (cancelled)" in terminal.type(".log\r")
    assert "were not rewound" in terminal.type(".rewind 1\r")
    assert "number  1\r" in terminal.type(".vars\r")
    assert "has 3 cells" in terminal.type(".restore\r")
    assert "has 3 cells, not 9" in terminal.type(".rewind 9\r")
    assert "Usage: .rewind N" in terminal.type(".rewind\r")
    assert "Ctrl-C" in terminal.type(".help\r")
    terminal.leave()


def test_a_restart_shows_progress_and_runs_no_cell_twice(start_daemon, cli_for, open_terminal, tmp_path):
    (tmp_path / "outbox.py").write_text(
        f"def send():\n    open({str(tmp_path / 'sent')!r}, 'a').write('x')\nfunctions = {{'send': send}}\n"
    )
    config = '[modules]\n"ws:outbox" = { python = "outbox:functions" }'
    daemon = start_daemon(config, {"PYTHONPATH": str(tmp_path)})
    cli = cli_for(daemon)
    terminal = open_terminal(cli)
    terminal.type("let n = 0\r")
    terminal.type("n = 42\r")
    cell = "import {send} from 'ws:outbox'; await send(); console.log('se' + 'nt!'); for (;;);\r"
    terminal.type(cell, until="sent!")
    daemon.restart()
    said = terminal.wait_for(EDITING)
    assert "Reconnecting" in said and "interrupted" in said
    assert (tmp_path / "sent").read_text() == "x"
    terminal.type("for (;;);\r", until="Replaying the session: 0 of 2 cells")
    terminal.wait_for("2 of 2 cells\r\x1b[K")  # erased before the cell runs
    terminal.type("\x03")
    assert "42\r\n" in terminal.type("n\r")
    terminal.leave()
    assert json.loads(cli("sessions", "--json").stdout)[0]["cells"] == 3


FINISHED = [
    *["type A = Map<string, B<C>>", "rows[0]!", "const a = [1] as const", "type F = () => void"],
    "",
    "f(1)",
    "i++",
    "a / b / c",
    "1.",
    "'(' + \"[\" // {",
    "/* ( */ /[/(]\\(/.test(s)",
    "s.split(/`/)",
    "`a${{b: `${1}`}.b}(`",
    "map.delete",
    "promise.catch(f)",
    "if (a) b()",
    "do { a() } while (b)",
    "try { a() } catch { b() }",
    "function* f() { yield }",
    "const o = {if: 1, do: 2}",
    "'unterminated",
    "f(]",
    "}",
]
UNFINISHED = {
    "f({": 2,
    "[1,": 1,
    "const a =": 0,
    "a &&": 0,
    "xs.map(x =>": 1,
    "(x) =>": 0,
    "rows.": 0,
    "`line": 0,
    "`${f(": 2,
    "/* note": 0,
    "'a\\": 0,
    "if (f(a))": 0,
    "if (a) {} else": 0,
    "for await (const a of b)": 0,
    "async function* f(a)": 0,
    "try { a() }": 0,
    "do { a() }": 0,
    "x = 1 + // more": 0,
}


def test_which_cells_are_unfinished():
    assert {source: open_levels(source) for source in FINISHED} == dict.fromkeys(FINISHED)
    assert {source: open_levels(source) for source in UNFINISHED} == UNFINISHED
