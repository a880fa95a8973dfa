"""`ws.fs`: a client's way to the files that cells see."""

import asyncio
import contextlib
import io
import random
import sqlite3
import threading

import psutil
import pytest

from computerd import ComputerdError, Disconnected
from computerd.client.files import NewEntry

MIB = 1 << 20
IMPORT = 'import fs from "node:fs/promises";'


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def query(daemon, workspace, sql):
    with contextlib.closing(sqlite3.connect(f"file:{daemon.file_of(workspace)}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchone()[0]


def stored_bytes(daemon, workspace):
    return query(daemon, workspace, "SELECT total(length(data)) FROM chunk_bodies")


async def code_of(call):
    with pytest.raises(ComputerdError) as raised:
        await call
    return raised.value.code


class Pausing(io.BytesIO):
    """Stops a transfer after its first piece, until the test resumes it."""

    def __init__(self, data=b""):
        super().__init__(data)
        self._paused, self.resume = threading.Event(), threading.Event()

    def _pause(self):
        if self.tell():
            self._paused.set()
            self.resume.wait(60)

    def read(self, size):
        self._pause()
        return super().read(size)

    def write(self, data):
        self._pause()
        return super().write(data)

    @contextlib.asynccontextmanager
    async def during(self, transfer):
        task = asyncio.create_task(transfer)
        try:
            assert await asyncio.to_thread(self._paused.wait, 60)
            yield task
        finally:
            self.resume.set()


@pytest.mark.parametrize("size", [0, 1, MIB, MIB + 1, 3 * MIB])
async def test_clients_and_cells_see_the_same_files(ws, js, size):
    data = noise(size)
    await ws.fs.write_file("/workspace/a.bin", data)
    await js(f'{IMPORT} await fs.writeFile("b.bin", await fs.readFile("a.bin"))')
    assert await ws.fs.read_file("b.bin") == data


async def test_names_and_errors(ws):
    await ws.fs.write_file("d/e/é.txt", "text", parents=True, mode=0o750)
    await ws.fs.symlink("e/é.txt", "d/link")
    await ws.fs.rename("d", "moved")
    entry = await ws.fs.stat("moved/link")
    assert (entry.path, entry.kind, entry.size, entry.mode) == ("/workspace/moved/e/é.txt", "file", 4, 0o750)
    assert [(each.path, each.kind, each.target) for each in await ws.fs.list("moved")] == [
        ("e", "directory", None),
        ("link", "symlink", "e/é.txt"),
    ]
    assert await code_of(ws.fs.read_file("nope")) == "ENOENT"
    assert await code_of(ws.fs.read_file("moved")) == "EISDIR"
    assert await code_of(ws.fs.write_file("no/a", b"")) == "ENOENT"
    assert await code_of(ws.fs.upload("moved", io.BytesIO())) == "EISDIR"
    assert await code_of(ws.fs.mkdir("moved")) == "EEXIST"
    assert await code_of(ws.fs.remove("moved")) == "ERR_FS_EISDIR"
    assert await code_of(ws.fs.write_many([NewEntry("fine"), NewEntry("moved")])) == "EISDIR"
    for path in ("a\0b", "\ud800"):
        assert await code_of(ws.fs.write_file(path, b"")) == "invalid"
    await ws.fs.remove("moved", recursive=True)
    assert await ws.fs.list() == []


async def test_a_long_listing_comes_whole_with_directories_first(ws):
    paths = [f"{'d' * 200}{index % 7}/{'e' * 200}/{'f' * 200}{index}" for index in range(2000)]
    await ws.fs.write_many(map(NewEntry, paths), parents=True)
    seen = {""}
    async for entry in ws.fs.walk():
        assert entry.path not in seen and entry.path.rpartition("/")[0] in seen
        seen.add(entry.path)
    assert len(seen) == 1 + 14 + 2000 and seen.issuperset(paths)


async def test_files_do_not_wait_for_a_running_cell(ws, repl):
    wait = 'await fs.writeFile("started", ""); while (!require("fs").existsSync("go")) await sleep(5); 1'
    cell = asyncio.create_task(
        repl.eval(f'{IMPORT} const sleep = require("timers/promises").setTimeout; {wait}')
    )
    while not await ws.fs.list():
        await asyncio.sleep(0.005)
    await ws.fs.write_file("go", noise(2 * MIB))
    assert (await cell).value == 1


async def test_read_only_reads_and_changes_nothing(ws):
    data = noise(2 * MIB)
    await ws.fs.write_file("a", data)
    narrowed = ws.read_only()
    fs = narrowed.fs
    for change in (
        fs.write_file("a", b""),
        fs.write_file("a", data),
        fs.mkdir("d"),
        fs.remove("a"),
        fs.rename("a", "b"),
    ):
        assert await code_of(change) == "readOnly"
    result = await narrowed.exec(f'{IMPORT} export default () => fs.rm("a").catch((error) => error.code)')
    assert result.value == "EROFS"
    assert await fs.read_file("a") == data


async def test_a_download_is_of_one_version(daemon, ws):
    data, sink = noise(3 * MIB), Pausing()
    await ws.fs.write_file("a", data)
    async with sink.during(ws.fs.download("a", sink)) as download:
        await ws.fs.write_file("a", b"new")
    await download
    assert sink.getvalue() == data
    assert await ws.fs.read_file("a") == b"new"
    assert stored_bytes(daemon, ws.name) == 3


@pytest.mark.parametrize("ending", ["cancel", "disconnect"])
async def test_an_abandoned_upload_leaves_nothing(daemon, ws, ending):
    await ws.fs.write_file("a", b"old")
    source = Pausing(noise(3 * MIB))
    async with contextlib.AsyncExitStack() as connection:
        other = await connection.enter_async_context(daemon.connect())
        async with source.during(other.workspace(ws.name).fs.upload("a", source)) as upload:
            assert await ws.fs.read_file("a") == b"old"
            assert stored_bytes(daemon, ws.name) > MIB
            upload.cancel() if ending == "cancel" else await connection.aclose()
            await asyncio.gather(upload, return_exceptions=True)
            while stored_bytes(daemon, ws.name) > 3:
                await asyncio.sleep(0.01)
    assert await ws.fs.read_file("a") == b"old"


async def test_deleting_the_workspace_ends_an_upload(daemon, client):
    ws, source = client.workspace("deleted-under-an-upload"), Pausing(noise(3 * MIB))
    async with source.during(ws.fs.upload("a", source)) as upload:
        await ws.delete()
    assert await code_of(upload) == "notFound"
    assert not daemon.file_of(ws.name).exists()


async def test_a_crash_keeps_what_was_answered_and_drops_half_an_upload(start_daemon):
    daemon, source = start_daemon(), Pausing(noise(3 * MIB))
    async with daemon.connect() as client:
        fs = client.workspace("w").fs
        async with source.during(fs.upload("a", source)) as upload:
            await fs.write_file("a", b"old")
            daemon.restart()
        with pytest.raises(Disconnected):
            await upload
    async with daemon.connect() as client:
        assert await client.workspace("w").fs.read_file("a") == b"old"
    assert stored_bytes(daemon, "w") == 3


async def test_the_size_limit_and_flat_memory(start_daemon):
    daemon = start_daemon(f"[limits]\nmax_workspace_bytes = {66 * MIB}")
    async with daemon.connect() as client:
        fs, data = client.workspace("w").fs, noise(64 * MIB)
        await fs.write_file("a", data[: 2 * MIB])
        before = psutil.Process(daemon.pid).memory_info().rss
        await fs.remove("a")
        await fs.write_file("a", data)
        assert await fs.read_file("a") == data
        with open(f"/proc/{daemon.pid}/status") as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024
        assert peak - before < 32 * MIB

        assert await code_of(fs.write_file("b", noise(3 * MIB, 1))) == "full"
        writes = [fs.write_file(f"c{seed}", noise(MIB, seed + 2)) for seed in range(8)]
        assert (await asyncio.gather(*writes, return_exceptions=True)).count(None) == 1
        await fs.remove("a")
        await fs.write_file("b", noise(3 * MIB, 1))


async def test_reading_a_file_in_many_cells_stores_it_once(daemon, ws, js):
    data = noise(2 * MIB + 5)
    await ws.fs.write_file("a", data[:1000])
    await ws.fs.write_file("rest", data[1000:])
    await js(f'{IMPORT} await fs.appendFile("a", await fs.readFile("rest"))')
    await js('await fs.unlink("rest"); await fs.readFile("a").then(() => {})')
    before = stored_bytes(daemon, ws.name)
    for _ in range(10):
        assert await js('(await fs.readFile("a", "latin1")).length') == len(data)
    assert stored_bytes(daemon, ws.name) == before < 2.1 * len(data)

    await ws.fs.remove("a")
    await ws.repl("main").delete()
    assert stored_bytes(daemon, ws.name) == 0
