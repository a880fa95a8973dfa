"""`computerd cluster`: moving one machine's state folder in, and seeing the result."""

import json
import shutil
import subprocess
import sys

import pytest

import computerd
from computerd.errors import ComputerdError
from computerd.store.folder import StateFolder
from tests.daemons import COMMAND, ROOT

FIXTURES = ROOT / "tests" / "fixtures"
RELEASED = sorted(FIXTURES.glob("format-?.db"))
SEND = 'import { send } from "ws:mail"; await send(n)'
DIE_BEFORE_PUBLISHING = """
import os, signal, sys
from computerd.cli import main
from computerd.cluster import adoption_rows as rows
publish = rows.publish
rows.publish = lambda *given: os.kill(os.getpid(), signal.SIGKILL) if given[2] == "shop" else publish(*given)
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def cluster(start_module_cluster):
    return start_module_cluster(1)


def run(cluster, *arguments, program=(COMMAND,)):
    command = [*program, "cluster", *arguments, "--config", cluster[0].config_file]
    return subprocess.run(command, capture_output=True, text=True, env=cluster[0].env)


def data_in(folder):
    return {file: file.read_bytes() for file in [*folder.glob("workspaces/*.db*"), *folder.glob("grants.db")]}


async def test_a_folder_moves_in_whole_despite_a_crash_and_a_taken_name(cluster, start_daemon):
    daemon = start_daemon()
    adopt = "adopt", "--state-dir", daemon.state_dir
    async with daemon.connect() as client:
        shop = client.workspace("shop")
        await shop.provide("ws:mail", {"send": lambda n: n}, approve=["send"])
        await shop.repl().eval("let n = 41")
        assert (await shop.repl().eval(SEND)).error.kind == "waiting"
        await shop.grant(egress=["https://a.test"])
        await client.workspace("only granted").grant(container=True)
        await client.workspace("taken").repl().eval("let whose = 'old'")
        tokens = [await shop.create_token(may_approve=True), await client.create_token()]
        assert "stop it first" in run(cluster, *adopt).stderr
        daemon.kill()  # which leaves commits in SQLite's logs
    for file in RELEASED:
        shutil.copy(file, daemon.file_of(file.stem))
    before = data_in(daemon.state_dir)

    async with cluster[0].connect() as client:
        await client.workspace("taken").repl().eval("let whose = 'new'")
        assert "already has a workspace, grants or tokens named 'taken'" in run(cluster, *adopt).stderr
        assert not (daemon.state_dir / "adopted").exists()

        adopt += "--rename", "taken", "taken before"
        assert run(cluster, *adopt, program=(sys.executable, "-c", DIE_BEFORE_PUBLISHING)).returncode == -9
        names = [*(file.stem for file in RELEASED), "only granted", "taken"]
        assert [each.name for each in await client.workspaces()] == names
        with pytest.raises(ComputerdError, match="partly moved"):
            StateFolder(daemon.state_dir)
        await client.revoke_token(tokens[1])
        assert "only granted: moved already" in run(cluster, *adopt).stdout

        for name, whose in ("taken", "new"), ("taken before", "old"):
            assert (await client.workspace(name).repl().eval("whose")).value == whose
        assert (await client.workspace("only granted").granted()).container
        assert (await client.workspace("shop").granted()).egress == ["https://a.test"]
        assert [each.workspace for each in await client.tokens()] == ["shop"]
        for file in RELEASED:
            verdicts = await client.workspace(file.stem).verify()
            assert verdicts and not any(each.error for each in verdicts)
    async with computerd.connect(cluster[0].url, token=tokens[0]) as tenant:
        shop = tenant.workspace()
        await shop.provide("ws:mail", {"send": lambda n: n + 1}, approve=["send"])
        [waiting] = await shop.pending()
        assert (await shop.approve(waiting.id)).value == 42

    assert data_in(daemon.state_dir) == before
    with pytest.raises(ComputerdError, match="has been moved into a cluster"):
        StateFolder(daemon.state_dir)
    StateFolder(daemon.state_dir, as_cache=True)
    status = json.loads(run(cluster, "status", "--json").stdout)
    assert status["workspaces"] == len(RELEASED) + 3
    assert [each["advertise"] for each in status["daemons"]] == [cluster[0].url]
    assert run(cluster, "workspaces", "shop").stdout.splitlines()[1].split()[0] == "shop"


def test_a_damaged_workspace_stops_it_until_it_is_skipped(cluster, tmp_path):
    (tmp_path / "workspaces").mkdir()
    (tmp_path / "workspaces" / "bad.db").write_bytes(RELEASED[-1].read_bytes()[:9000])
    shutil.copy(FIXTURES / "grants-format-1.db", tmp_path / "grants.db")
    stopped = run(cluster, "adopt", "--state-dir", tmp_path)
    assert stopped.returncode == 1 and "stopped at the workspace 'bad'" in stopped.stderr
    assert (
        "é: moved its grants, 1 token"
        in run(cluster, "adopt", "--state-dir", tmp_path, "--skip", "bad").stdout
    )
