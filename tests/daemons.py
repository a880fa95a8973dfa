"""A real daemon in a temporary folder."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import computerd

COMMAND = str(Path(sys.executable).with_name("computerd"))
ROOT = Path(__file__).parent.parent


class Daemon:
    def __init__(self, config="", env=None, prefix=()):
        self.home = Path(tempfile.mkdtemp(prefix="computerd-"))
        self.socket = str(self.home / "sock")
        self.state_dir = self.home / "state"
        self.config_file = self.home / "config.toml"
        self.config_file.write_text(config)
        self._log = self.home / "daemon.log"
        self.env = {**os.environ, **(env or {})}
        self._prefix = list(prefix)
        self.command = [COMMAND, "serve", "--socket", self.socket]
        self.command += ["--state-dir", self.state_dir, "--config", self.config_file]
        self.process = None

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        return self.launch().wait()

    def launch(self):
        command = [*self._prefix, *self.command]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)
        return self

    def wait(self):
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(self.socket) == 0:
                    return self
            time.sleep(0.01)
        self.kill()
        raise RuntimeError(f"the daemon did not start: {self.log}")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log

    def restart(self):
        self.kill()
        return self.start()

    def remove(self):
        self.kill()
        subprocess.run(["rm", "-rf", self.home], check=True)  # a checkout may be too deep for shutil

    def connect(self):
        return computerd.connect(self.socket)

    def file_of(self, workspace):
        return self.state_dir / "workspaces" / f"{workspace}.db"

    def images(self):
        return sorted(self.state_dir.glob("images/*-*"))

    def isolates(self):
        """The zygote first, then its descendants by age."""
        return sorted(psutil.Process(self.pid).children(), key=lambda child: (child.create_time(), child.pid))

    def checkpoints(self):
        """The pids of those that are parked. Only a checkpoint has one socket and no second for calls."""
        parked = set()
        for child in self.isolates():
            with contextlib.suppress(OSError, psutil.NoSuchProcess):
                held = [os.readlink(link) for link in Path(f"/proc/{child.pid}/fd").iterdir()]
                sockets = sum(target.startswith("socket:") for target in held)
                if sockets == 1 and child.status() == psutil.STATUS_SLEEPING:
                    parked.add(child.pid)
        return parked
