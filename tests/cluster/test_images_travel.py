"""A session that moves to another daemon does not compute again, and no bad image does more than that."""

import io
import os
import shutil

import pytest

from tests.images.helpers import resumed
from tests.production.promises import eventually

COSTLY = "for (let i = 0; i < 2e7; i++);"  # several times what a fetch is reckoned to take
BYTES = "const bytes = new Uint8Array(10e6).fill(9)"
ROOM = 16 << 20  # for one image with those
EPOCH = "SELECT epoch FROM computerd.workspaces WHERE name = 'moved'"
STORED = "SELECT count(*) FROM computerd.images WHERE length(digests) > 0"


def pieces(cluster):
    """`os.walk` puts up with folders that are being removed."""
    found = (f"{folder}/{file}" for folder, _, files in os.walk(cluster.folder) for file in files)
    return sorted(path for path in found if "/images/" in path)


async def costly(cluster, repl, code):
    """Runs a costly cell, and waits until its image is in the bucket."""
    [(before,)] = cluster.sql(STORED)
    assert (await repl.eval(f"{COSTLY} {code}")).error is None
    await eventually(lambda: cluster.sql(STORED)[0][0] > before)


@pytest.fixture(scope="module")
def cluster(start_module_cluster):
    """Two tests end a daemon each."""
    return start_module_cluster(3, lease_seconds=1, max_image_bytes=ROOM)


def connect(cluster):
    return next(each for each in cluster if each.alive).connect()


async def test_the_oldest_makes_way_and_no_other_workspace_maps_one(cluster):
    async with connect(cluster) as client:
        ws, twin, export = client.workspace("roomy"), client.workspace("twin"), io.BytesIO()
        await costly(cluster, ws.repl("old"), BYTES)
        [(old,)] = cluster.sql("SELECT id FROM computerd.images")
        await ws.repl().eval(f"{COSTLY} {BYTES}")
        await eventually(lambda: not any(old in key for key in pieces(cluster)))
        assert cluster.sql(STORED) == [(1,)]

        await ws.export_to(export)
        await twin.import_from(io.BytesIO(export.getvalue()))
        ids = dict(cluster.sql("SELECT name, id FROM computerd.workspaces"))
        shutil.copytree(*(cluster.folder / "workspaces" / ids[name] / "images" for name in ("roomy", "twin")))
        for table in "images", "image_uses":
            cluster.sql(f"UPDATE computerd.{table} SET workspace = %s", [ids["twin"]])
        assert await resumed(twin.repl(), "bytes[9e6]") == (9, 0)
        for each in ws, twin:
            await each.delete()
        await eventually(lambda: not pieces(cluster))


async def test_forks_and_rewinds_resume_from_images_after_the_disk_is_lost(cluster):
    async with connect(cluster) as client:
        ws = client.workspace("lost")
        await costly(cluster, ws.repl(), "let n = 1")
        await costly(cluster, ws.repl(), "n = 2")
        await ws.repl().fork("fork")
        await costly(cluster, ws.repl("other"), "let n = 7")
    [(image,)] = cluster.sql("SELECT id FROM computerd.images ORDER BY used_at DESC LIMIT 1")
    [damaged] = [cluster.folder / key for key in pieces(cluster) if image in key]
    damaged.write_bytes(
        next(cluster.folder / key for key in pieces(cluster) if image not in key).read_bytes()
    )
    owner, other = cluster.owner_and_another("lost")
    owner.wipe()
    await eventually(lambda: (owner.url,) not in cluster.sql("SELECT advertise FROM computerd.daemons"))
    async with other.connect() as client:
        ws = client.workspace("lost")
        assert await resumed(ws.repl("fork"), "n") == (2, None)
        await ws.repl().rewind(1)
        assert await resumed(ws.repl(), "n") == (1, None)
        assert await resumed(ws.repl("other"), "n") == (7, 0)
        await eventually(lambda: not damaged.exists())
        for name in "main", "fork", "other":
            await ws.repl(name).delete()
        await eventually(lambda: not pieces(cluster))


async def test_a_planned_stop_hands_on_an_image_that_is_not_yet_written(cluster):
    async with connect(cluster) as client:
        await client.workspace("moved").repl().eval("let n = 1")
        owner, other = cluster.owner_and_another("moved")
    async with other.connect() as client, owner.connect() as at_owner:
        repl = client.workspace("moved").repl()
        await repl.eval(f"{COSTLY} {COSTLY} {BYTES}")
        before = cluster.sql(EPOCH)
        await at_owner.stop()
        await eventually(lambda: cluster.sql(EPOCH) != before)
        assert await resumed(repl, "bytes[9e6]") == (9, None)
        await eventually(lambda: not owner.alive)
        await client.workspace("moved").delete()
        await eventually(lambda: not pieces(cluster))
