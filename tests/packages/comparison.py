"""Installs npm packages, and makes the same call of each in a cell and in Node."""

import json
import os
import shutil
import subprocess
import tempfile
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from tests.daemons import COMMAND, ROOT

HERE = Path(__file__).parent
CACHE = ROOT / ".npm_cache"
WORKSPACE = "packages"
TIMEOUT_SECONDS = 120


class Outcome(NamedTuple):
    value: str | None = None  # as JSON
    error: str | None = None


def calls():
    """The source of each package's call, by its name."""
    script = """const all = Object.assign({}, ...process.argv.slice(1).map(require));
                console.log(JSON.stringify(all, (_, value) => (value === all ? value : `${value}`)))"""
    return json.loads(subprocess.check_output(["node", "-e", script, *sorted(HERE.glob("calls/*.cjs"))]))


def install(names=None):
    """Returns the node_modules of these packages, or of all by the lockfile. No install script runs."""
    files = {name: (HERE / name).read_text() for name in ("package.json", "package-lock.json")}
    if names:
        pinned = json.loads(files["package.json"])["dependencies"]
        files["package.json"] = json.dumps({"dependencies": {name: pinned[name] for name in names}})
    installed = CACHE / sha256(json.dumps(files).encode()).hexdigest()[:12] / "node_modules"
    if not installed.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            for name, text in files.items():
                Path(scratch, name).write_text(text)
            options = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
            subprocess.run(["npm", "install", *options], cwd=scratch, check=True, stdout=subprocess.DEVNULL)
            installed.parent.mkdir(exist_ok=True)
            shutil.move(Path(scratch, "node_modules"), installed)
    return installed


def granting(server):
    return f'[workspaces.{WORKSPACE}]\negress = ["{server}"]\n'


def put(daemon, node_modules):
    command = [COMMAND, "fs", "put", "--socket", daemon.socket, "-w", WORKSPACE, node_modules, "/workspace"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _expression(call, server):
    return f"({call})({json.dumps(server)}).then(JSON.stringify)"


async def in_guest(repl, call, server):
    result = await repl.eval(f"await {_expression(call, server)}", timeout_ms=TIMEOUT_SECONDS * 1000)
    return Outcome(error=result.error.message) if result.error else Outcome(result.value)


def in_node(node_modules, call, server):
    script = f"""{_expression(call, server)}
        .then((value) => ({{ value }}), (error) => ({{ error: error.message }}))
        .then((outcome) => require("fs").writeFileSync("outcome", JSON.stringify(outcome)))
        .then(() => process.exit())"""
    environment = {"PATH": os.environ["PATH"], "TZ": "UTC", "LC_ALL": "en_US.UTF-8"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "node_modules").symlink_to(node_modules)
        Path(folder, "call.cjs").write_text(script)
        done = subprocess.run(
            ["node", "call.cjs"],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        written = Path(folder, "outcome")
        return Outcome(**json.loads(written.read_text())) if written.exists() else Outcome(error=done.stderr)
