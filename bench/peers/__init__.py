"""Other sandboxes, each installed in a folder of its own and measured in a process of its own."""

import asyncio
import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

from bench.sampling import Sample

ROOT = Path(__file__).parents[2]
# The peer itself comes first.
PINS = {
    "cloudflare": ["@cloudflare/computer@0.8.0", "capnweb@0.10.0", "workerd@1.20261217.1", "esbuild@0.28.2"],
    "just_bash": ["just-bash@3.6.0"],
    "langchain": ["langchain-quickjs==0.3.10", "quickjs-rs==0.2.6", "wasmtime==51.0.0"],
    "monty": ["pydantic-monty==1.7.0"],
}


FROM_NPM = "cloudflare", "just_bash"


class Peer:
    def __init__(self, name: str, process: asyncio.subprocess.Process) -> None:
        self._name = name
        self._process = process

    async def ask(self, *request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        if not (answer := await self._process.stdout.readline()):
            raise RuntimeError(f"{self._name} failed; its error is above")
        return json.loads(answer)

    @contextlib.asynccontextmanager
    async def measuring(
        self, name: str, folder: Path
    ) -> AsyncIterator[Callable[[float], Awaitable[list[Sample]]]]:
        await self.ask("begin", name, str(folder))
        yield lambda seconds: self.ask("take", seconds)
        await self.ask("end")


@contextlib.asynccontextmanager
async def running(name: str, cache: Path) -> AsyncIterator[Peer]:
    home = _install(name, cache)
    python = sys.executable if name in FROM_NPM else home / "bin/python"
    process = await asyncio.create_subprocess_exec(
        *(python, "-B", "-m", "bench.peers.serve", name),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=home,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        limit=1 << 26,
    )
    try:
        peer = Peer(name, process)
        await peer.ask("end")  # returns once its imports have stopped competing for the processor
        yield peer
    finally:
        assert process.stdin
        process.stdin.close()
        await process.wait()


def _install(name: str, cache: Path) -> Path:
    home = cache / f"{name}-{hashlib.sha256(repr((PINS[name], sys.version)).encode()).hexdigest()[:8]}"
    if (home / "installed").exists():
        return home
    print(f"Installing {' '.join(PINS[name])}", file=sys.stderr)
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    if name not in FROM_NPM:
        pip = [f"{home}/bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        commands = [[sys.executable, "-m", "venv", "."], pip + PINS[name]]
    elif shutil.which("npm"):
        commands = [
            ["npm", "install", "--prefix=.", "--no-audit", "--no-fund", "--loglevel=error", *PINS[name]]
        ]
    else:
        sys.exit(f"Measuring {name} needs npm.")
    for command in commands:
        subprocess.run(command, cwd=home, stdout=sys.stderr, check=True)
    (home / "installed").touch()
    return home
