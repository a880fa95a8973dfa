"""A disk whose sync fails, and a wall clock that is set, under a real daemon."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from computerd.errors import ComputerdError
from tests.daemons import Daemon

HERE = Path(__file__).with_name("machine")
HOUR = 3600
SLEEP = "const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    folder = tmp_path_factory.mktemp("machine")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", folder / "faults.so", HERE / "faults.c"], check=True)
    (folder / "faults").write_bytes(bytes(16))

    def set_faults(clock_offset=0, failing_syncs=0):
        with (folder / "faults").open("r+b") as file:
            file.write(struct.pack("ll", clock_offset, failing_syncs))

    environment = {"LD_PRELOAD": f"{folder}/faults.so", "COMPUTERD_TEST_FAULTS": f"{folder}/faults"}
    daemon = Daemon(env=environment | {"PYTHONPATH": f"{HERE}{os.pathsep}{folder}"})
    yield daemon.start(), set_faults
    daemon.remove()


@pytest.fixture
async def rig(machine):
    """Each test finds a sound machine, and no workspace."""
    daemon, set_faults = machine
    yield machine
    set_faults()
    async with (daemon if daemon.process.poll() is None else daemon.start()).connect() as client:
        await client.workspace().delete()


CHANGES = {
    "cell": lambda ws: ws.repl().eval("n = 2", request_id="r"),
    "large cell": lambda ws: ws.repl().eval("n = 2; require('crypto').randomBytes(3e5)", request_id="r"),
    "file": lambda ws: ws.fs.write_file("f", b"x"),
    "reset": lambda ws: ws.repl().reset(),
}


async def error_code(request):
    try:
        return (await request).error.code
    except ComputerdError as error:
        return error.code


@pytest.mark.parametrize("change", CHANGES)
async def test_what_is_reported_as_failed_does_not_come_back(rig, change):
    daemon, set_faults = rig
    async with daemon.connect() as client:
        for _ in range(5):
            await client.workspace().repl().eval("var n = 1")
        set_faults(failing_syncs=1)
        assert await error_code(CHANGES[change](client.workspace())) == "storage"
        daemon.kill()
    async with daemon.start().connect() as client:
        result = await client.workspace().repl().eval("[n, require('fs').existsSync('f')]")
    assert (result.value, result.execution_count) == ([1, False], 6)


@pytest.mark.parametrize("crash", [False, True])
async def test_what_cannot_be_taken_back_is_reported_as_unknown_and_a_retry_settles_it(rig, crash):
    daemon, set_faults = rig
    async with daemon.connect() as client:
        repl = client.workspace().repl()
        await repl.eval("var n = 1")
        set_faults(failing_syncs=1000)
        for request in repl.eval("++n", request_id="r"), repl.history(), repl.eval("++n", request_id="r"):
            assert await error_code(request) == "unknown"
        if crash:
            daemon.kill()
        set_faults()
    async with (daemon.start() if crash else daemon).connect() as client:
        result = await client.workspace().repl().eval("++n", request_id="r")
    assert (result.value, result.execution_count) == (2, 2)


@pytest.mark.parametrize("step", [-HOUR, HOUR])
async def test_a_sleep_takes_its_time_when_the_clock_is_set_meanwhile(rig, step):
    daemon, set_faults = rig
    async with daemon.connect() as client:
        ws = client.workspace()
        await ws.provide("ws:clock", {"step": lambda: set_faults(clock_offset=step)})
        cell = f"""{SLEEP} const order = [], [wall, steady] = [Date.now(), performance.now()];
            const nap = sleep(500).then(() => order.push('nap'));
            await require('ws:clock').step();
            await Promise.all([nap, sleep(600).then(() => order.push('later'))]);
            [Math.round((Date.now() - wall) / 36e5), performance.now() - steady, order]"""
        hours, elapsed, order = (await ws.repl().eval(cell, timeout_ms=20_000)).value
        assert (hours, order) == (step // HOUR, ["nap", "later"]) and 595 < elapsed < 20_000
        assert [each.error for each in await ws.verify()] == [None]


@pytest.mark.parametrize("then", ["nothing", "a failure", "a restart"])
async def test_time_goes_on_after_the_clock_is_set_back(rig, then):
    daemon, set_faults = rig
    async with daemon.connect() as client:
        repl = client.workspace().repl()
        await repl.eval(
            f"{SLEEP} let beats = 0; setInterval(() => beats++, 20); const start = performance.now()"
        )
        set_faults(clock_offset=-HOUR)
        if then == "a failure":
            await repl.eval("beats++; null.x")
    async with (daemon.restart() if then == "a restart" else daemon).connect() as client:
        cell = "const before = beats; await sleep(100); [beats > before, performance.now() - start]"
        for _ in range(2):
            beating, elapsed = (await client.workspace().repl().eval(cell, timeout_ms=20_000)).value
            assert beating and elapsed > 0
        assert 95 < elapsed < 60_000
        assert [each.error for each in await client.workspace().verify()] == [None]
