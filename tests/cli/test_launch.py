"""The daemon that commands start on demand, under a home folder of the test's own."""

import fcntl
import json
import os
import signal
import subprocess
import time
from subprocess import PIPE

import pytest

from tests.daemons import COMMAND


@pytest.fixture
def computerd(user_env, home):
    def run(*arguments, input="", status=0, env=user_env):
        # This reads both pipes to their end, so it would hang if the daemon kept one.
        done = subprocess.run(
            [COMMAND, *arguments], input=input, capture_output=True, text=True, env=env, cwd=home, timeout=60
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def test_a_session_survives_a_kill_between_two_pipes(computerd, user_env, home, started_daemons):
    computerd("repl", input="const n = 600\n")
    status = json.loads(computerd("status", "--json").stdout)
    assert status["socket"] == os.path.realpath(home / "run/computerd.sock")
    assert os.getsid(status["pid"]) == status["pid"]
    os.kill(status["pid"], signal.SIGKILL)
    assert computerd("repl", input="console.log('first')\nn * 7\n").stdout == "first\n4200\n"

    without_runtime_dir = {name: text for name, text in user_env.items() if name != "XDG_RUNTIME_DIR"}
    assert "seccomp: " in computerd("status", env=without_runtime_dir).stdout
    computerd("stop")
    assert started_daemons() == []
    assert (home / ".local/state/computerd/daemon.log").stat().st_mode & 0o777 == 0o600


def test_racing_clients_start_one_daemon(user_env, home, started_daemons):
    (home / "json.py").write_text("raise SystemExit('the working folder is on the import path')")
    env = {**user_env, "COMPUTERD_STATE_DIR": "relative"}
    command = [COMMAND, "eval", "globalThis.n = (globalThis.n ?? 0) + 1"]
    clients = [subprocess.Popen(command, stdout=PIPE, env=env, cwd=home) for _ in range(5)]
    assert sorted(int(client.communicate()[0]) for client in clients) == [1, 2, 3, 4, 5]
    assert len(started_daemons()) == 1
    assert "another daemon" not in (home / "relative/daemon.log").read_text()


def test_a_client_waits_for_a_daemon_that_is_stopping(user_env, home):
    (state := home / ".local/state/computerd").mkdir(parents=True)
    (log := state / "daemon.log").touch()
    with open(state / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        client = subprocess.Popen([COMMAND, "eval", "6 * 7"], stdout=PIPE, env=user_env)
        while "another daemon" not in log.read_text() and client.poll() is None:
            time.sleep(0.02)
    assert client.communicate()[0] == b"42\n"


def test_a_daemon_that_cannot_start_says_why(computerd, home):
    (config := home / ".config/computerd/config.toml").parent.mkdir(parents=True)
    config.write_text("[limits]\ntimeout = 5\n")
    complaint = computerd("eval", "1", status=3).stderr
    assert str(config) in complaint and "`timeout`" in complaint


def test_status_and_stop_start_nothing(computerd, home):
    for command in "status", "stop":
        assert "no daemon answers" in computerd(command, status=3).stderr
    assert list(home.iterdir()) == []
