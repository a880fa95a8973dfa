import contextlib
import json
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from computerd.cli import main


class Commands:
    """Runs commands in this process, which is quick, against a real daemon and a workspace of its own."""

    def __init__(self, socket):
        self.workspace = uuid.uuid4().hex
        self.socket = ["--socket", socket]
        self.target = [*self.socket, "-w", self.workspace]

    def bare(self, *arguments, input=None, status=0):
        done = CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    def __call__(self, command, *arguments, **options):
        return self.bare(command, *self.target, *arguments, **options)

    def json(self, command, *arguments, **options):
        return json.loads(self(command, "--json", *arguments, **options).stdout)


@pytest.fixture
def cli(daemon):
    return Commands(daemon.socket)


@pytest.fixture
def cli_for():
    return lambda daemon: Commands(daemon.socket)


@pytest.fixture
def home():
    """An empty home folder. Daemons that were started in it are killed afterwards."""
    folder = Path(tempfile.mkdtemp(prefix="computerd-"))
    yield folder
    for process in daemons_in(folder):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


def daemons_in(folder):
    option = f"--state-dir={folder}/"
    everyone = psutil.process_iter(["cmdline"])
    return [each for each in everyone if any(part.startswith(option) for part in each.info["cmdline"] or ())]


@pytest.fixture
def started_daemons(home):
    return lambda: daemons_in(home)


@pytest.fixture
def user_env(home):
    """The environment of a user whose every default path is under `home`."""
    inherited = ("XDG_", "COMPUTERD_", "NO_COLOR", "PYTHONUNBUFFERED")
    kept = {name: text for name, text in os.environ.items() if not name.startswith(inherited)}
    return {**kept, "HOME": str(home), "XDG_RUNTIME_DIR": str(home / "run"), "TERM": "xterm"}
