"""A daemon with default settings, and timed evals in it."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import computerd
from bench.sampling import check, distinct, ms_since, serial

ROOT = Path(__file__).parents[2]
COMMAND = str(Path(sys.executable).with_name("computerd"))
CONFIG = '[modules]\n"ws:echo" = { python = "bench.ours.echo:FUNCTIONS" }\n'
START_SECONDS = 60
IN_FLIGHT = 128
ANY = object()


class Daemon:
    client: computerd.Client

    def __init__(self, folder: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.socket = self.folder / "socket"
        self._running = contextlib.AsyncExitStack()

    async def start(self, prefix: Sequence[str] = (), settings: str = CONFIG) -> None:
        """Stops it first, if it is running. `prefix` is a command to run it under."""
        await self.stop()
        config, log = self.folder / "config.toml", self.folder / "log"
        config.write_text(settings)
        options = [f"--socket={self.socket}", f"--state-dir={self.folder}/state", f"--config={config}"]
        with log.open("w") as output:
            process = subprocess.Popen(
                [*prefix, COMMAND, "serve", *options],
                stdout=output,
                stderr=output,
                env={**os.environ, "PYTHONPATH": str(ROOT)},
                start_new_session=True,
            )
        self._running.callback(_end, process)
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(computerd.Disconnected):
                self.client = await self._running.enter_async_context(computerd.connect(self.socket))
                return
            await asyncio.sleep(0.02)
        raise RuntimeError(f"the daemon did not start:\n{log.read_text()}")

    async def stop(self) -> None:
        await self._running.aclose()

    def new_workspace(self) -> computerd.Workspace:
        return self.client.workspace(f"w{next(serial)}")

    async def session(self, setup: str = "", workspace: computerd.Workspace | None = None) -> computerd.Repl:
        """A warm one in which `x` is 0, by default in a new workspace."""
        repl = (workspace or self.new_workspace()).repl(f"s{next(serial)}")
        await run(repl, f"{setup}\nvar x = 0")
        return repl


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()


async def run(repl: computerd.Repl, source: str, wanted: object = ANY, *, with_id: bool = False) -> float:
    """Evaluate the source, check its result, and return the milliseconds that it took."""
    source = distinct(source)
    request_id = os.urandom(16) if with_id else None
    start = time.perf_counter()
    result = await repl.eval(source, request_id=request_id)
    elapsed = ms_since(start)
    check(result.error, None)
    if wanted is not ANY:
        check(result.value, wanted)
    return elapsed


async def step(repl: computerd.Repl, x: int) -> float:
    """The warm eval that most rows time: it raises `x` to this value, and has a request id."""
    return await run(repl, "x += 1", x, with_id=True)


async def run_pipelined(
    repl: computerd.Repl, sources: Iterable[str], x: int = 0, *, with_id: bool = False
) -> None:
    """Run cells that each add 1 to `x`, with many in flight."""
    numbered = enumerate(sources, x + 1)

    async def lane() -> None:
        for wanted, source in numbered:
            await run(repl, source, wanted, with_id=with_id)

    await asyncio.gather(*(lane() for _ in range(IN_FLIGHT)))
