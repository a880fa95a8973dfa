import asyncio
import contextlib
import shutil

import psutil
import pytest

GRANTED = '[workspaces."*"]\ncontainer = true\n'
IMPORT = 'import { exec } from "ws:container"; '


def needs(*programs):
    missing = [each for each in programs if not shutil.which(each, path="/usr/local/bin:/usr/bin")]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing} under /usr")


async def out(ws, command, **options):
    result = await ws.sh(command, **options)
    assert result.exit_code == 0, result.stderr
    return result.stdout


async def started(ws, command, **options):
    """A task for a command that has printed something."""
    printed = asyncio.Event()
    task = asyncio.create_task(ws.sh(command, on_output=lambda *_: printed.set(), **options))
    await printed.wait()
    return task


def processes_of(daemon, name):
    found = []
    for process in psutil.Process(daemon.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] * (process.name() == name)
    return found


async def until(condition):
    async with asyncio.timeout(20):
        while not (result := condition()):
            await asyncio.sleep(0.005)
    return result
