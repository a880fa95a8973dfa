import json
import sqlite3

import nbformat
import pytest

from computerd.isolate import runtimes

PNG = "new Uint8Array([0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0x1a, 0x0a])"
NEWEST = max(runtimes.digests(runtimes.working_sources()))


@pytest.fixture
def counted(cli):
    """Three cells, with a failed attempt before the last."""
    cli("eval", "let n = 1")
    cli("eval", "require('fs').writeFileSync('kept', 'yes'); ++n")
    cli("eval", "throw new Error('no')", status=1)
    cli("eval", "++n")
    return cli


def test_log_shows_effects_and_failed_attempts(counted):
    text = counted("log").stdout
    headings = [line.split("  ")[0] for line in text.splitlines() if line[:1].strip()]
    assert headings == ["cell 1", "cell 2", "failed attempt at 3 (exception)", "cell 3"]
    assert "  * call fs.writeFile(" in text and "  > ++n\n  => 3\n" in text


def test_log_is_paged(counted, monkeypatch):
    def positions(*arguments):
        page = counted.json("log", *arguments)
        return [entry["position"] for entry in page["entries"]], page["next"]

    monkeypatch.setattr("computerd.cli.history.PAGE_CELLS", 1)
    assert positions() == ([1, 2, 3, 3], None)
    assert positions("--limit", 2) == ([1, 2], 3)
    assert positions("--start", 3) == positions("--last", 1) == ([3, 3], None)
    assert positions("--start", 9) == ([], None)
    assert "--start 2" in counted("log", "--limit", 1).stderr


def test_fork_rewind_reset_and_restore(counted):
    assert counted.json("fork", "early", "--at", 1) == {"session": "early", "cells": 1}
    assert counted.json("vars", "-s", "early") == [{"name": "n", "type": "number", "preview": "1"}]
    assert "already exists" in counted("fork", "early", status=1).stderr
    assert "has 3 cells" in counted("rewind", 4, status=1).stderr
    said = counted("rewind", 1).stdout
    assert "were not rewound" in said and f"computerd restore -w {counted.workspace}\n" in said
    assert counted("eval", "[n, require('fs').readFileSync('kept', 'utf8')]").stdout == '[1, "yes"]\n'
    assert counted.json("restore") == {"session": "main", "cells": 3, "backup": "main~2"}
    assert counted("eval", "n").stdout == "3\n"
    assert counted.json("reset")["cells"] == 0
    assert counted("eval", "typeof n").stdout == '"undefined"\n'


def test_a_mistyped_name_is_an_error_and_creates_nothing(cli):
    for command in ["sessions"], ["log"], ["vars"], ["fork", "x"], ["rewind", 0], ["verify"], ["export"]:
        assert "there is no workspace" in cli(*command, status=1).stderr
    assert cli.workspace not in cli.bare("workspaces", *cli.socket).stdout
    cli("eval", "-s", "only-failed", "(", status=1)
    assert "there is no session" in cli("log", "-s", "typo", status=1).stderr
    assert "failed attempt at 1 (syntax)" in cli("log", "-s", "only-failed").stdout


def test_deleting_needs_consent(counted):
    def names():
        return [
            each["name"] for each in json.loads(counted.bare("workspaces", *counted.socket, "--json").stdout)
        ]

    counted("fork", "other")
    assert "--yes" in counted.bare("delete", "session", "main", *counted.target, status=2).stderr
    counted.bare("delete", "session", "other", "--yes", *counted.target)
    assert counted.json("sessions") == [{"name": "main", "cells": 3, "backup_of": None, "runtime": NEWEST}]
    counted.bare("delete", "workspace", counted.workspace, *counted.socket, input="y\n", status=2)
    assert counted.workspace in names()
    counted.bare("delete", "workspace", counted.workspace, *counted.socket, "--yes")
    assert counted.workspace not in names()


def test_an_export_comes_back_whole(counted, tmp_path):
    counted("export", file := tmp_path / "copy.db")
    assert file.stat().st_mode & 0o777 == 0o600
    for suffix, source, piped in ("a", file, None), ("b", "-", counted("export").stdout_bytes):
        copy = ["-w", counted.workspace + suffix]
        counted("import", *copy, source, input=piped)
        assert counted("eval", *copy, "n + require('fs').readFileSync('kept')").stdout == '"3yes"\n'
    assert "already exists" in counted("import", file, status=1).stderr
    counted("import", "-w", counted.workspace + "c", "-", input=file.read_bytes()[:9000], status=1)
    counted("sessions", "-w", counted.workspace + "c", status=1)


def test_an_export_replaces_a_file_only_when_told_and_whole(counted, tmp_path):
    (file := tmp_path / "precious").write_text("mine")
    assert "--force" in counted("export", file, status=1).stderr
    counted("export", "--force", "-w", "no such workspace", file, status=1)
    counted("export", "--force", "-s", "main", file, status=2)
    assert file.read_text() == "mine"
    (link := tmp_path / "link").symlink_to(file)
    counted("export", "--force", link)
    assert file.read_bytes().startswith(b"SQLite") and sorted(tmp_path.iterdir()) == [link, file]


def test_verify_names_every_fault_and_goes_on(start_daemon, cli_for):
    daemon = start_daemon()
    cli = cli_for(daemon)
    for name in "sound", "tampered":
        cli("eval", "-w", name, "Date.now() > 0")
    assert cli.bare("verify", *cli.socket).stdout.endswith("2 ok, 0 failed, in 2 workspaces.\n")
    with sqlite3.connect(daemon.file_of("tampered")) as db:
        db.execute("UPDATE cells SET source = 'Math.random() > 0'")
    db.close()
    daemon.file_of("damaged").write_bytes(b"not a database" * 100)
    verdicts = json.loads(cli.bare("verify", *cli.socket, "--json", status=1).stdout)
    kinds = {each["workspace"]: each["error"] and each["error"]["kind"] for each in verdicts}
    assert kinds == {"damaged": "crashed", "sound": None, "tampered": "diverged"}
    assert "FAILED 'tampered' 'main'" in cli("verify", "-w", "tampered", status=1).stdout
    cli("verify", "-w", "sound")


def test_a_notebook_is_valid_and_holds_the_output(counted, tmp_path):
    counted(
        "eval", rf"console.log('a'); console.error('b\ud800'); display({PNG}); display({{k: 1}}); '\ud800'"
    )
    counted("eval", "display('1e999', 'json'); display('['.repeat(2000) + ']'.repeat(2000), 'json')")
    counted("export", file := tmp_path / "session.ipynb")
    nbformat.validate(json.loads(file.read_text()))
    cells = nbformat.read(file, 4).cells
    assert [cell.execution_count for cell in cells] == [1, 2, 3, 4, 5]
    assert (cells[0].source, cells[0].outputs) == ("let n = 1", [])
    out, err, image, data, value = cells[3].outputs
    assert (out.name, out.text, err.name) == ("stdout", "a\n", "stderr")
    assert image.data["image/png"] == "iVBORw0KGgo=" and data.data["application/json"] == {"k": 1}
    assert value.data["text/plain"] == r'"\ud800"'
    counted("reset")
    nbformat.validate(json.loads(counted("export", "--format", "notebook").stdout))


def test_a_script_runs_and_its_output_stays_in_comments(cli):
    cli("eval", "const seen = ['one']")
    cli("eval", "// a comment\n[2].forEach((n) => seen.push(n))")
    cli("eval", r"console.log(['\n', '\r', '\u2028', '\u2029'].map(c => c + 'seen.push(0)').join('')); seen")
    script = cli("export", "--format", "script").stdout
    assert "\n// %% [1]\nconst seen = ['one']\n" in script and script.endswith('// => ["one", 2]\n')
    assert cli.json("eval", "-s", "again", script)["value"] == ["one", 2]
