"""What did the agent do?"""

import datetime
import time

import pytest

from computerd.client import moments

WRITE = "require('fs').writeFileSync('note.txt', {})".format


def headings(text):
    return [line.split("  ")[0] for line in text.splitlines() if line[:1].strip()]


def test_an_error_lists_what_stays_done(cli):
    done = cli("eval", f"{WRITE(repr('kept'))}; null.x", status=1)
    assert 'made 1 call that stays done:\n  fs.writeFile("note.txt", "kept"' in done.stderr
    assert "done" not in cli("eval", "null.x", status=1).stderr
    many = cli("exec", f"for (let i = 0; i < 1050; i++) {WRITE('`${i}`')}; null.x", status=1).stderr
    assert "1,050 calls" in many and "and 1,030 more" in many
    [call] = cli.json("eval", "require('fs').rmSync('missing')", status=1)["calls"]
    assert call["target"] == "fs.rm" and call["error"].startswith("ENOENT")


def test_since_covers_sessions_and_scripts(cli, monkeypatch):
    monkeypatch.setattr("computerd.cli.history.PAGE_CELLS", 2)
    cli("eval", "'before'")
    since = datetime.datetime.now().isoformat()
    cli("eval", "1")
    cli("exec", f"export default () => {WRITE(repr('from a script'))}")
    cli("eval", "-s", "other", "null.x", status=1)
    text = cli("log", "--since", since).stdout
    assert headings(text) == ['cell 2 in "main"', "script", 'failed attempt at 1 (exception) in "other"']
    assert '* call fs.writeFile("note.txt", "from a script"' in text
    assert headings(cli("log", "--since", "yesterday", "-s", "main").stdout) == [
        'cell 1 in "main"',
        'cell 2 in "main"',
    ]
    assert [each["kind"] for each in cli.json("log", "--all")["entries"]] == [
        "cell",
        "cell",
        "script",
        "cell",
    ]
    more = cli("log", "--all", "--limit", 3).stderr.split()[-1]
    assert len(headings(cli("log", "--since", more).stdout)) == 1
    more = cli.json("log", "--all", "-s", "main", "--limit", 1)["next"]
    assert headings(cli("log", "--since", more).stdout) == headings(text)
    assert "is not a time ago" in cli("log", "--since", "soon", status=2).stderr


@pytest.mark.parametrize("size", [5000, 3_000_000])
def test_full_shows_whole_arguments(cli, size):
    cli("eval", WRITE(f"'x'.repeat({size}) + 'END'"))
    assert "xEND" not in cli("log").stdout
    assert f'"{"x" * size}END"' in cli("log", "--full").stdout
    [call] = cli.json("log", "--full")["entries"][0]["result"]["calls"]
    assert call["whole"] and len(call["arguments"][1]["$bytes"]) > size


def test_actions_are_shown_before_other_effects_and_with_their_errors(cli):
    reads = "const fs = require('fs'); for (let i = 0; i < 20; i++) fs.existsSync('a');"
    cli("eval", f"{reads} fs.appendFileSync('b', 'x'); try {{ fs.rmSync('a') }} catch {{}}")
    assert 'call fs.writeFile("b", "x", {"append": true})' in cli("log").stdout
    assert "error: ENOENT" in cli("log", "--full").stdout


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("30m", 1800), ("1.5H", 5400), ("2 days ago", 172_800)]
)
def test_a_time_ago(text, seconds):
    earliest = time.time() - seconds
    assert earliest <= moments.parse(text) <= time.time() - seconds
