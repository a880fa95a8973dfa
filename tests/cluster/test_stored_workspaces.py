"""What daemons store of a workspace, and when."""

import asyncio
import io
import os
import random

import pytest

from computerd import ComputerdError

CONTENT = random.Random(0).randbytes(3 << 20)


@pytest.fixture(scope="module")
def pair(start_module_cluster):
    return start_module_cluster(2)


def stored(cluster, name, column):
    query = f"""
        SELECT {column} FROM computerd.workspaces LEFT JOIN computerd.commits ON workspace = id
        WHERE name = %s GROUP BY id
    """
    return cluster.sql(query, [name])[0][0]


class Trickle(io.BytesIO):
    def read(self, size=-1):
        return super().read(30_000)


async def test_each_outside_call_waits_for_its_own_commit(pair):
    async with pair[0].connect() as client:
        ws = client.workspace("calls")
        await ws.provide("ws:spy", {"position": lambda: stored(pair, "calls", "workspaces.position")})
        cell = """import { position } from "ws:spy";
            const seen = [];
            for (let n = 0; n < 5; n++) seen.push(await position());
            seen"""
        seen = (await ws.repl("main").eval(cell)).value
    assert len(seen) == 5
    assert seen == sorted(set(seen))


async def test_an_upload_in_small_pieces_stays_out_of_postgresql_and_is_compacted(pair):
    async with pair[0].connect() as client:
        ws = client.workspace("upload")
        await ws.fs.upload("large", Trickle(CONTENT))
        assert stored(pair, "upload", "sum(length(body))") < 200_000
        pair.sql("UPDATE computerd.workspaces SET tidy_at = now() WHERE name = 'upload'")
        while stored(pair, "upload", "tidy_at") and stored(pair, "upload", "count(body)"):
            await asyncio.sleep(0.05)
        assert stored(pair, "upload", "copy")
        assert await ws.fs.read_file("large") == CONTENT


async def test_other_users_cannot_read_a_storage_folder(pair):
    async with pair[0].connect() as client:
        await client.workspace("private").fs.write_file("large", os.urandom(1 << 20))
    assert {each.stat().st_mode & 0o777 for each in pair.folder.iterdir() if each.is_dir()} == {0o700}


async def test_a_file_that_is_written_between_calls_stays_out_of_postgresql(pair):
    async with pair[0].connect() as client:
        ws, pieces = client.workspace("streamed"), io.BytesIO(CONTENT)
        await ws.provide("ws:source", {"read": lambda: pieces.read(60_000)})
        cell = """import { read } from "ws:source";
            for (let piece; (piece = await read()).length; ) require("fs").appendFileSync("large", piece)"""
        assert (await ws.repl("main").eval(cell)).error is None
        assert stored(pair, "streamed", "sum(length(body))") < len(CONTENT) / 3
        assert await ws.fs.read_file("large") == CONTENT


async def test_a_copy_travels_through_any_daemon_whole_or_not_at_all(pair):
    async with pair[0].connect() as first, pair[1].connect() as second:
        original, copy, file = first.workspace("original"), second.workspace("copy"), io.BytesIO()
        await original.fs.write_file("large", CONTENT)
        await original.repl("main").eval("const drawn = Math.random()")
        await second.workspace("original").export_to(file)
        with pytest.raises(ComputerdError, match="no export"):
            await copy.import_from(io.BytesIO(file.getvalue()[:-5000]))
        with pytest.raises(ComputerdError, match="no workspace"):
            await copy.verify()
        await copy.import_from(io.BytesIO(file.getvalue()))
        copy = first.workspace("copy")
        with pytest.raises(ComputerdError, match="already exists"):
            await copy.import_from(io.BytesIO(file.getvalue()))
        assert [(each.session, each.cells, each.error) for each in await copy.verify()] == [("main", 1, None)]
        assert (await copy.repl("main").eval("drawn")).value == (
            await original.repl("main").eval("drawn")
        ).value
        assert await copy.fs.read_file("large") == CONTENT


async def test_small_evals_go_on_while_the_store_is_away(pair):
    async with pair[0].connect() as client:
        ws = client.workspace("away")
        repl = ws.repl("main")
        await repl.eval("let n = 1")
        away = pair.folder.rename(pair.folder.with_suffix(".away"))
        try:
            with pytest.raises(ComputerdError, match="object storage is unavailable") as refusal:
                await ws.fs.write_file("large", CONTENT)
            assert refusal.value.code == "busy"
            assert (await repl.eval("++n")).value == 2
        finally:
            away.rename(pair.folder)
        await ws.fs.write_file("large", CONTENT)
        assert (await repl.eval("[++n, require('fs').statSync('large').size]")).value == [3, len(CONTENT)]
