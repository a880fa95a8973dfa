"""Daemons that stop, die, freeze and join while they own workspaces."""

import asyncio
import random

import pytest

import computerd
from tests.cluster.servers import reserve_port
from tests.http_tests.serving import eventually


async def running(repl, source):
    """Returns the task of a cell that has begun."""
    begun = asyncio.Event()
    task = asyncio.create_task(repl.eval(f"console.log('begun'); {source}", on_log=lambda _: begun.set()))
    await begun.wait()
    return task


@pytest.fixture(scope="module")
def pair(start_module_cluster):
    return start_module_cluster(2, lease_seconds=1)


async def owned_by(cluster, owner, client, prefix):
    for n in range(50):
        repl = client.workspace(name := f"{prefix}{n}").repl("main")
        await repl.eval("let n = 1")
        if cluster.owner_of(name) is owner:
            return name, repl
    raise AssertionError("no workspace was placed there")


async def test_a_lost_epoch_stops_the_cell_and_the_next_request_recovers(pair):
    async with pair[0].connect() as client:
        _, repl = await owned_by(pair, pair[0], client, "lost")
        cell = await running(repl, "n = 2; for (;;);")
        queued = asyncio.create_task(repl.eval("n += 10"))
        pair.sql("DELETE FROM computerd.daemons WHERE advertise = %s", [pair[0].url])
        assert (await cell).error.code == "unknown"
        assert (await queued).value == 11
        await eventually(lambda: len(pair.sql("SELECT 1 FROM computerd.daemons")) == 2)


async def test_a_deletion_removes_objects_and_every_cached_copy(pair):
    async with pair[0].connect() as client:
        name, _ = await owned_by(pair, pair[1], client, "deleted")
        workspace = client.workspace(name)
        await workspace.fs.write_file("/large", random.Random(1).randbytes(1 << 20))
        [(id,)] = pair.sql("SELECT id FROM computerd.workspaces WHERE name = %s", [name])
        assert any(id in key for key in pair.objects())
        await workspace.delete()
        assert name not in [each.name for each in await client.workspaces()]
        with pytest.raises(computerd.ComputerdError, match="no workspace"):
            await workspace.delete()
        await eventually(lambda: not any(id in key for key in pair.objects()))
        assert not any((each.state_dir / "cache" / id).exists() for each in pair)
        assert pair.sql("SELECT 1 FROM computerd.commits WHERE workspace = %s", [id]) == []


async def test_a_long_cell_holds_up_no_other_handover(pair):
    staying, stopping = pair
    async with staying.connect() as client:
        slow_name, slow = await owned_by(pair, stopping, client, "slow")
        cell = await running(slow, "await new Promise((done) => setTimeout(done, 25_000))")
        name, quick = await owned_by(pair, stopping, client, "quick")
        await client.workspace(name).fs.write_file("/large", large := random.Random(2).randbytes(9 << 20))
        [(id,)] = pair.sql("SELECT id FROM computerd.workspaces WHERE name = %s", [name])
        stopping.process.terminate()
        await eventually(lambda: pair.owner_of(name) is None)
        assert (staying.state_dir / "cache" / id / "workspace.db").stat().st_size > len(large)
        assert (await quick.eval("n")).value == 1
        assert await client.workspace(name).fs.read_file("/large") == large
        assert pair.owner_of(slow_name) is stopping and not cell.done()
        await slow.cancel()
        assert (await cell).error.kind == "cancelled"
        assert (await slow.eval("n")).value == 1
        assert await asyncio.to_thread(stopping.process.wait, 30) == 0


async def test_an_address_that_leads_elsewhere_is_named_in_the_log(pair):
    warning = "cluster.advertise does not lead to this daemon"
    assert warning not in pair[0].log + pair[1].log
    stray = pair.add()
    with reserve_port() as unused:
        settings = stray.config_file.read_text()
        stray.config_file.write_text(
            settings.replace(stray.url, "http://{}:{}".format(*unused.getsockname()))
        )
        stray.start()
        await eventually(lambda: warning in stray.log)
    stray.stop()
