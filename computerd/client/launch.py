"""Connecting to this user's daemon, and starting it if it is not running."""

import asyncio
import contextlib
import fcntl
import os
import subprocess
import sys
import threading
from collections.abc import AsyncIterator
from pathlib import Path

from computerd import client, paths
from computerd.client.address import Address
from computerd.errors import Disconnected

LOG_NAME = "daemon.log"
MAX_LOG_BYTES = 16 << 20  # a larger log is set aside at the next start
START_SECONDS = 90  # a daemon that is stopping may take a minute to drain
POLL_SECONDS = 0.01
# What systemd tells the calling program is not meant for the daemon, and neither is its token.
_CALLERS_VARIABLES = ("LISTEN_", "NOTIFY_SOCKET", "WATCHDOG_", "COMPUTERD_TOKEN")


@contextlib.asynccontextmanager
async def connect(address: Address = None, *, start: bool = True) -> AsyncIterator[client.Client]:
    """`computerd.connect`, but with no address it starts the daemon if need be. Raises Disconnected."""
    async with contextlib.AsyncExitStack() as stack:
        try:
            connected = await stack.enter_async_context(client.connect(address))
        except Disconnected:
            if address is not None or not start:
                raise
            await start_daemon()
            connected = await stack.enter_async_context(client.connect())
        yield connected


async def start_daemon() -> None:
    """Returns once this user's daemon answers. Of many racing clients, one starts it and the rest wait."""
    state = paths.state_dir().absolute()
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(state / "launch.lock", "ab", opener=_private) as turn:
            async with asyncio.timeout(START_SECONDS):
                while not await _answers():
                    if _lock(turn.fileno(), fcntl.LOCK_EX) and not await _answers():
                        await _start(state)
                    else:
                        await asyncio.sleep(POLL_SECONDS)
    except Disconnected:
        raise
    except TimeoutError:
        raise Disconnected(f"no daemon answered in {START_SECONDS} s; see {state / LOG_NAME}") from None
    except OSError as error:
        raise Disconnected(f"the daemon could not be started: {error}") from None


async def _start(state: Path) -> None:
    """Spawn a daemon. Returns when one answers, or when another has let go of the state folder."""
    log = state / LOG_NAME
    if log.exists() and log.stat().st_size > MAX_LOG_BYTES:
        log.replace(log.with_suffix(".log.old"))
    was_taken = _is_taken(state)
    with open(log, "a+b", opener=_private) as output:
        start = output.tell()
        process = _spawn(state, output.fileno())
        while process.returncode is None:
            if await _answers():
                return
            await asyncio.sleep(POLL_SECONDS)
        output.seek(start)
        words = output.read()[-4000:].decode(errors="replace").strip().removeprefix("Error: ")
    # If another daemon holds the folder and does not answer there, it is starting or stopping: wait for it.
    if (was_taken or _is_taken(state)) and not await _answers(state / paths.SOCKET_NAME):
        while _is_taken(state) and not await _answers():
            await asyncio.sleep(10 * POLL_SECONDS)
    elif not await _answers():
        raise Disconnected(f"the daemon could not start: {words or f'exit status {process.returncode}'}")


def _spawn(state: Path, log: int) -> "subprocess.Popen[bytes]":
    """The daemon keeps nothing of its caller: no pipe, terminal, process group or working folder."""
    command = [sys.executable, "-P", "-m", "computerd", "serve"]
    command += [f"--state-dir={state}", f"--socket={paths.sockets()[0].absolute()}"]
    if config := paths.config_file():
        command.append(f"--config={config.absolute()}")
    environment = {name: text for name, text in os.environ.items() if not name.startswith(_CALLERS_VARIABLES)}
    if search_path := environment.get("PYTHONPATH"):
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search_path.split(os.pathsep)))
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        cwd="/",
        env=environment,
        start_new_session=True,
    )
    threading.Thread(target=process.wait, daemon=True).start()  # a long-lived client leaves no zombie
    return process


async def _answers(socket_path: Path | None = None) -> bool:
    try:
        async with client.connect(socket_path):
            return True
    except Disconnected:
        return False


def _is_taken(state: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), open(state / "lock", "rb") as lock:
        return not _lock(lock.fileno(), fcntl.LOCK_SH)
    return False


def _lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
