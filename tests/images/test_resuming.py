"""A session comes back from an image, and anything wrong with the image costs only a replay."""

import asyncio
import contextlib
import io
import os
import random
import shutil
import sqlite3
import time

import pytest

from computerd.pool.image import digest
from tests.images.helpers import COSTLY, image_of, noting, resumed
from tests.production.promises import SPARES, assert_no_fault, eventually

MIB = 1 << 20


@pytest.mark.parametrize("how", ["stopped", "evicted", "killed after a pause", "killed at work"])
async def test_it_comes_back_without_its_history(start_daemon, how):
    daemon = start_daemon("[isolates]\nidle_seconds = 0.05" if how == "evicted" else "")
    async with daemon.connect() as client:
        repl = client.workspace("w").repl()
        drawn = (await repl.eval(f"const drawn = Math.random(); let n = 0; {COSTLY} drawn")).value
        while how == "killed at work" and not daemon.images():
            await repl.eval(COSTLY)
        if how == "evicted":
            await eventually(lambda: daemon.images() and len(daemon.isolates()) == 1 + SPARES)
        elif how == "killed after a pause":
            await eventually(daemon.images)
    if how == "stopped":
        daemon.stop()
    async with (daemon if how == "evicted" else daemon.restart()).connect() as client:
        value, replayed_from = await resumed(client.workspace("w").repl(), "[drawn, ++n]")
        assert value == [drawn, 1]
        assert replayed_from is None or (how == "killed at work" and replayed_from > 1)
    assert_no_fault(daemon)


async def test_an_image_that_has_only_just_been_ordered_survives_a_stop(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        await client.workspace("w").repl().eval("let n = 1")
        # A large heap is slow to fork, and so long a cell is followed by an image at once.
        busy = "for (const end = Date.now() + 2500; Date.now() < end; ) for (let i = 1e4; i--; );"
        running = client.workspace("w").repl().eval(f"const rows = new Uint8Array(2e7).fill(1); {busy}")
        result, _ = await asyncio.gather(running, client.stop())
        assert result.error is None
    assert daemon.process.wait(30) == 0
    async with daemon.start().connect() as client:
        assert await resumed(client.workspace("w").repl(), "n") == (1, None)


async def test_only_the_cells_since_are_replayed(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        repl = client.workspace("w").repl()
        await image_of(daemon, repl, "let n = 10")
        await repl.eval("n += 1")
    async with daemon.restart().connect() as client:
        assert await resumed(client.workspace("w").repl(), "n") == (11, 1)


async def test_a_busy_client_hears_of_a_replay_that_has_already_ended(start_daemon):
    daemon = start_daemon("[isolates]\nidle_seconds = 0")
    async with daemon.connect() as client:
        repl = client.workspace("w").repl()
        await repl.eval("let n = 1")
        resuming = asyncio.ensure_future(resumed(repl, "n"))
        while not resuming.done():
            await asyncio.sleep(0)
            time.sleep(0.05)  # the report and the outcome then arrive in one read
        assert resuming.result() == (1, 0)


async def test_a_divergence_after_an_image_is_not_blamed_on_it(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        repl = client.workspace("w").repl()
        images = [await image_of(daemon, repl, f"var n = {n}") for n in range(2)]
        await repl.eval("3")
    daemon.kill()
    with contextlib.closing(sqlite3.connect(daemon.file_of("w"), isolation_level=None)) as db:
        db.execute("UPDATE cells SET digest = x'07' WHERE position = 3")
    async with daemon.start().connect() as client:
        repl = client.workspace("w").repl()
        assert (await repl.eval("n")).error.kind == "diverged"
        assert set(daemon.images()) == set(images)
        await repl.rewind(2)
        assert await resumed(repl, "n") == (1, None)


async def test_an_image_that_is_overwritten_while_in_use_changes_no_value(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        image = await image_of(daemon, client.workspace("w").repl(), "const text = 'ab'.repeat(3e6)")
    async with daemon.restart().connect() as client:
        repl = client.workspace("w").repl()
        await repl.eval("for (let i = 0; i < 6e5; i++);")  # enough for a checkpoint, which maps it too
        await eventually(daemon.checkpoints)
        with image.open("r+b") as file:
            file.seek(image.read_bytes().index(b"ab" * 10**6) + 10**6)
            file.write(b"XX")
        first = await repl.eval("text.includes('X')")
        assert first.value is False or first.error.kind == "crashed"
        assert (await repl.eval("text.includes('X')")).value is False
        assert [each.error for each in await client.workspace("w").verify()] == [None]


async def test_the_folder_may_be_deleted_or_turned_off(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        shutil.rmtree(daemon.state_dir / "images")
        await image_of(daemon, client.workspace("w").repl(), "const n = 1")
    async with daemon.restart().connect() as client:
        assert await resumed(client.workspace("w").repl(), "n") == (1, None)
    daemon.config_file.write_text("[isolates]\nmax_image_bytes = 0")
    daemon.restart()
    await eventually(lambda: not daemon.images())


def flip_a_bit(image, chance):
    content = bytearray(image.read_bytes())
    content[chance.randrange(len(content))] ^= 1
    image.write_bytes(content)


def flip_the_footer(image, _):
    content = bytearray(image.read_bytes())
    content[-24] ^= 1
    image.write_bytes(content)


DAMAGE = {
    "missing": lambda image, _: image.unlink(),
    "empty": lambda image, _: image.write_bytes(b""),
    "torn": lambda image, chance: os.truncate(image, chance.randrange(image.stat().st_size)),
    "zeroed": lambda image, _: image.write_bytes(bytes(image.stat().st_size)),
    "longer": lambda image, _: image.write_bytes(image.read_bytes() + bytes(4096)),
    "a bit": flip_a_bit,
    "its footer": flip_the_footer,
    "a folder": lambda image, _: (image.unlink(), image.mkdir()),
}


async def test_a_damaged_or_foreign_image_costs_a_replay(start_daemon):
    daemon, chance = start_daemon(), random.Random(1)
    names = [*DAMAGE, "another session's", "another workspace's", "whole"]
    async with daemon.connect() as client:
        for workspace, name in [*(("w", name) for name in names), ("other", "elsewhere")]:
            await client.workspace(workspace).repl(name).eval(f'{COSTLY} const name = "{name}"')
    daemon.stop()
    by_session = {image.name.split("-")[1]: image for image in daemon.images()}
    images, elsewhere = {name: by_session[digest(name)] for name in names}, by_session[digest("elsewhere")]
    for name, damage in DAMAGE.items():
        damage(images[name], chance)
    shutil.copy(images["whole"], images["another session's"])
    shutil.copy(elsewhere, images["another workspace's"])
    async with daemon.start().connect() as client:
        for name in images:
            assert await resumed(client.workspace("w").repl(name), "name") == (
                name,
                None if name == "whole" else 0,
            )
    assert_no_fault(daemon)


@pytest.mark.parametrize("change", ["other addresses", "no folder", "an older file"])
async def test_a_stale_image_is_not_used(start_daemon, change):
    daemon, older = start_daemon(), io.BytesIO()
    async with daemon.connect() as client:
        ws = client.workspace("w")
        await ws.repl().eval("let word = 'first'")
        await ws.repl().eval("word = 'older'")
        await ws.export_to(older)
        await ws.repl().rewind(1)
        image = await image_of(daemon, ws.repl(), "word = 'newer'")
    daemon.stop()
    if change == "an older file":
        daemon.file_of("w").write_bytes(older.getvalue())
    elif change == "no folder":
        shutil.rmtree(image.parent)
    else:
        (image.parent / "addresses").unlink()
    async with daemon.start().connect() as client:
        word = "older" if change == "an older file" else "newer"
        assert await resumed(client.workspace("w").repl(), "word") == (word, 0)
        assert not image.exists()


async def test_verify_and_a_daemon_that_keeps_no_isolates_go_by_the_log(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        await image_of(daemon, client.workspace("w").repl(), "let n = 1")
    daemon.stop()
    images = daemon.images()
    daemon.config_file.write_text("[isolates]\nidle_seconds = 0")
    async with daemon.start().connect() as client:
        for _ in range(2):
            assert await resumed(client.workspace("w").repl(), f"{COSTLY} n") == (1, 0)
    daemon.stop()
    assert daemon.images() == images


async def test_forks_rewinds_and_restores_use_images(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        repl = client.workspace("w").repl()
        await image_of(daemon, repl, f"{COSTLY * 3} let n = 1")
        for n in range(2, 8):  # more than are kept: the costliest stays
            await image_of(daemon, repl, f"n = {n}")
        assert len(daemon.images()) == 4
    async with daemon.restart().connect() as client:
        ws = client.workspace("w")
        repl = ws.repl()
        assert await resumed(await repl.fork("tip"), "n") == (7, None)
        assert await resumed(await repl.fork("early", 1), "n") == (1, None)
        backup = await repl.rewind(1)
        assert await resumed(repl, "n += 100") == (101, None)
        assert await resumed(await ws.repl(backup).fork("from the backup"), "n") == (7, None)
        await repl.restore()
        assert await resumed(repl, "n") == (7, None)


async def test_images_go_with_their_session(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        ws, other = client.workspace("w"), client.workspace("other")
        await image_of(daemon, ws.repl(), "let secret = 1")
        await ws.repl().reset()  # now its backup has the image
        kept = await image_of(daemon, ws.repl("kept"), "")
        elsewhere = await image_of(daemon, other.repl(), "")
        await ws.repl().delete()
        assert set(daemon.images()) == {kept, elsewhere}
        await ws.repl("kept").eval(COSTLY)
        await ws.delete()
        assert daemon.images() == [elsewhere]
    daemon.stop()
    daemon.file_of("other").unlink()
    (elsewhere.parent / "7.part").write_bytes(b"left by a crash")
    daemon.start()
    assert [each.name for each in elsewhere.parent.iterdir()] == ["addresses"]


async def test_images_keep_to_their_budget(start_daemon):
    daemon = start_daemon(f"[isolates]\nmax_image_bytes = {7 * MIB}")
    async with daemon.connect() as client:
        ws = client.workspace("w")
        fill = "const bytes = new Uint8Array(%d).fill(7)"
        images = [await image_of(daemon, ws.repl(str(number)), fill % 2e6) for number in range(4)]
        assert set(daemon.images()) == set(images[2:])
        await ws.repl("too large").eval(COSTLY + fill % 9e6)
    daemon.stop()
    assert set(daemon.images()) == set(images[2:])
    async with daemon.start().connect() as client:
        for name, start in ("0", 0), ("3", None), ("too large", 0):
            assert await resumed(client.workspace("w").repl(name), "bytes.at(-1)") == (7, start)


async def test_an_image_leaves_out_what_was_freed(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        code = """let big = new Uint8Array(80e6).fill(1);
                  let rows = Array.from({ length: 3e5 }, (_, i) => ({ i }));
                  const kept = new Uint8Array(2e6).fill(2); big = rows = null"""
        image = await image_of(daemon, client.workspace("w").repl(), COSTLY * 5 + code)
        assert image.stat().st_size < 8 * MIB
    async with daemon.restart().connect() as client:
        code = "[kept.at(-1), new Uint8Array(70e6).includes(1), new Uint8Array(3e6).includes(2)]"
        assert await resumed(client.workspace("w").repl(), code) == ([2, False, False], None)


async def test_a_queue_of_failing_cells_replays_once_at_most(start_daemon):
    """The heap is too large to undo in place, and too quickly built to earn a checkpoint by itself."""
    async with start_daemon().connect() as client:
        repl, replays = client.workspace("w").repl(), [[] for _ in range(10)]
        built, *failed = await asyncio.gather(
            repl.eval("const large = new Uint8Array(8e6); for (let i = 0; i < 3e5; i++) large[i] = i"),
            *(repl.eval("large[1]++; null.x", on_replay=noting(each)) for each in replays),
        )
        assert built.error is None and all(each.error.kind == "exception" for each in failed)
        assert sum(map(bool, replays)) <= 1
        assert (await repl.eval("large[1]")).value == 1
