"""A commit that fails: on a small real file system, and under a limit on file size."""

import asyncio
import contextlib
import functools
import io
import itertools
import random
import resource
import shutil
import subprocess
import tempfile
import time

import pytest

from computerd.errors import ComputerdError
from computerd.store import shrinker
from tests.daemons import Daemon
from tests.images.helpers import image_of, resumed
from tests.production.promises import CELLS, SPARES, Account, assert_no_fault, assert_sound, eventually
from tests.production.test_space import MIB, noise, shrinks


class SmallDisk:
    error = "limit", "full"

    def __init__(self, daemon):
        self._folder = daemon.state_dir
        self._folder.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", self._folder], check=True)

    def fill(self):
        self._take_free_room()
        while any(self._folder.glob("images/*.part")):  # a half-written image fails, and gives its room back
            time.sleep(0.05)
        self._take_free_room()

    def _take_free_room(self):
        with contextlib.suppress(OSError), (self._folder / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 16))

    def free(self):
        (self._folder / "filler").unlink(missing_ok=True)

    def close(self):
        subprocess.run(["umount", "--lazy", self._folder], check=True)


class SizeLimit:
    """The daemon cannot write its own log either."""

    error = "crashed", "storage"

    def __init__(self, daemon):
        self._daemon = daemon

    def fill(self):
        resource.prlimit(self._daemon.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))

    def free(self):
        resource.prlimit(self._daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    def close(self):
        pass


@functools.cache
def can_mount():
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "tmpfs", folder]
        if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
            return False
        subprocess.run(["umount", folder], check=True)
    return True


@pytest.fixture(scope="module")
def rigs():
    """A daemon for each kind of disk, started when a test first wants it."""
    with contextlib.ExitStack() as cleanup:

        @functools.cache
        def rig_with(kind):
            daemon = Daemon()
            cleanup.callback(daemon.remove)
            cleanup.callback((disk := kind(daemon)).close)
            cleanup.callback(daemon.kill)
            return daemon.start(), disk

        yield rig_with


@pytest.fixture(params=[SmallDisk, SizeLimit])
async def rig(request, rigs):
    """Where nothing may be mounted, both runs use the limit. Each test leaves the disk empty."""
    daemon, disk = rigs(request.param if can_mount() else SizeLimit)
    yield daemon, disk
    disk.free()
    async with daemon.connect() as client:
        for each in await client.workspaces():
            await client.workspace(each.name).delete()


async def test_nothing_runs_ahead_of_the_log_and_it_recovers_when_room_returns(rig):
    daemon, disk = rig
    account = Account("w")
    async with daemon.connect() as client:
        await account.attach(client)
        for kind in "calling", "costly":
            assert (await account.run(kind)).error is None
        disk.fill()
        one_by_one = [await account.run(kind) for kind in CELLS]
        pipelined = await asyncio.gather(*(account.run(kind) for kind in list(CELLS) * 3))
        assert {(each.error.kind, each.error.code) for each in one_by_one + pipelined} == {disk.error}
        assert {each.execution_count for each in one_by_one} == {2}
        assert account.sent.total() == 1  # no call goes out before it is on record
        for refused in (
            account.workspace.fs.write_file("/workspace/f", b"x"),
            account.repl.fork("other"),
            account.workspace.export_to(io.BytesIO()),
        ):
            with pytest.raises(ComputerdError) as raised:
                await refused
            assert raised.value.code == disk.error[1]
        assert (await client.workspace("new").repl().eval("1")).error.code == disk.error[1]
        assert await account.workspace.fs.read_file("/workspace/trail") == b"r0.before\nr0.after\n"
        assert len(await account.repl.history()) == 2

        disk.free()
        await account.check()
        for request in "r2", "r5":  # nothing of them happened, so their ids are still free
            assert (await account.ask(request)).error is None
        assert (await client.workspace("new").repl().eval("1")).value == 1
    async with daemon.restart().connect() as client:
        await account.attach(client)
        await account.check()
    assert_sound(daemon.file_of("w"))
    assert_no_fault(daemon)


async def test_shrinking_that_fails_loses_nothing_and_is_tried_again(rig):
    daemon, disk = rig
    async with daemon.connect() as client:
        workspace = client.workspace("w")
        for seed, name in enumerate(["/f", "/kept"]):
            await workspace.fs.write_file(name, noise(5 * MIB, seed))
        await workspace.repl().eval("const x = 6")
        await workspace.fs.remove("/f")
        disk.fill()
        await asyncio.sleep(3 * shrinker.PAUSE_SECONDS)
        disk.free()
        await shrinks(daemon.file_of("w"), 5.5 * MIB)
        assert await workspace.fs.read_file("/kept") == noise(5 * MIB, 1)
        assert (await workspace.repl().eval("x * 7")).value == 42
    assert_sound(daemon.file_of("w"))
    assert_no_fault(daemon)


@pytest.mark.parametrize("rig", [SmallDisk], indirect=True)
@pytest.mark.parametrize("size", [100_000, 3_000_000])
async def test_deleting_is_the_way_out_of_a_disk_that_a_workspace_has_filled(rig, size):
    daemon, disk = rig
    if not isinstance(disk, SmallDisk):
        return  # nothing may be mounted here
    async with daemon.connect() as client:
        workspace, count = client.workspace("w"), 0
        await workspace.repl().eval("const x = 6")
        with pytest.raises(ComputerdError, match="disk is full"):
            for count in itertools.count():
                await workspace.fs.write_file(f"/{count}", noise(size, count))
        assert count * size > 10 * MIB
        for number in range(count - 1):
            await workspace.fs.remove(f"/{number}")
        await shrinks(daemon.file_of("w"), size + MIB)
        await client.workspace("other").fs.write_file("/f", noise(5 * MIB))
        assert await workspace.fs.read_file(f"/{count - 1}") == noise(size, count - 1)
        assert (await workspace.repl().eval("x * 7")).value == 42
    assert_sound(daemon.file_of("w"))
    assert_no_fault(daemon)


async def test_a_call_made_before_the_disk_filled_is_not_made_again(rig):
    daemon, disk = rig
    calls = []
    async with daemon.connect() as client:
        workspace = client.workspace("w")

        async def fill():
            calls.append(disk.fill())

        await workspace.provide("ws:disk", {"fill": fill})
        cell = 'import { fill } from "ws:disk"; await fill(); globalThis.ahead = true'
        repl = workspace.repl()
        first, second = await asyncio.gather(repl.eval(cell, request_id="a"), repl.eval("globalThis.ahead"))
        assert (first.error.kind, first.error.code) == disk.error
        assert second.error and second.value is None
        disk.free()
        assert (await repl.eval(cell, request_id="a")).error.kind == "interrupted"
        after = await repl.eval("typeof ahead")
        assert (after.value, after.execution_count, len(calls)) == ("undefined", 1, 1)


async def test_the_disk_fills_and_empties_under_pipelined_load(rig):
    daemon, disk = rig
    account, chance = Account("w"), random.Random(1)
    async with daemon.connect() as client:
        await account.attach(client)
        for _ in range(6):
            kinds = chance.choices(["pure", "writing", "calling"], k=10)
            burst = [asyncio.create_task(account.run(kind)) for kind in kinds]
            await burst[1]
            disk.fill()
            await burst[6]
            disk.free()
            await asyncio.wait(burst)
        await account.check()
    assert {bool(each.error) for each in account.answers.values()} == {False, True}
    assert_no_fault(daemon)


async def test_heap_images_make_way_for_a_workspace():
    if not can_mount():
        pytest.skip("needs to mount a tmpfs")
    daemon = Daemon("[isolates]\nidle_seconds = 0.05")
    disk = SmallDisk(daemon)
    try:
        async with daemon.start().connect() as client:
            ws = client.workspace("w")
            await image_of(daemon, ws.repl(), "const bytes = new Uint8Array(9e6).fill(3)")
            await eventually(lambda: len(daemon.isolates()) == 1 + SPARES)
            for number in range(14):  # with the image, these would not fit
                await ws.fs.write_file(f"/workspace/{number}", random.Random(number).randbytes(1 << 20))
            assert daemon.images() == []
            assert await resumed(ws.repl(), "bytes.at(-1)") == (3, 0)
        daemon.stop()
        assert daemon.images() == []
        assert_no_fault(daemon)
    finally:
        daemon.kill()
        disk.close()
        daemon.remove()
