"""What keeps a daemon's connections, workspaces, logs and isolates from growing without end."""

import asyncio
import contextlib
import random

import psutil
import pytest

from computerd.errors import ComputerdError
from tests.production.promises import assert_no_fault, eventually


async def was_warm(repl):
    """The session must have a cell."""
    replayed = []
    result = await repl.eval(
        "await new Promise((resolve) => setTimeout(resolve, 5))", on_replay=lambda *at: replayed.append(at)
    )
    assert result.error is None
    return not replayed


async def test_connections(start_daemon):
    daemon = start_daemon("[limits]\nmax_connections = 2")
    async with daemon.connect() as first:
        async with daemon.connect() as second, daemon.connect() as third:
            assert (await second.workspace().repl().eval("1")).value == 1
            for request in third.status(), third.workspace().repl().eval("1"):
                with pytest.raises(ComputerdError, match=r"max_connections \(2\)") as raised:
                    await request
                assert raised.value.code == "busy"
        while (await first.status()).connections > 1:
            await asyncio.sleep(0.01)
        async with daemon.connect() as fourth:
            assert (await fourth.status()).connections == 2


@pytest.mark.parametrize("filler", ["files", "cells", "failures", "scripts"])
async def test_a_full_workspace_can_be_read_and_cleaned(start_daemon, filler):
    daemon, chance = start_daemon("[limits]\nmax_workspace_bytes = 1_000_000"), random.Random(1)
    async with daemon.connect() as client:
        workspace = client.workspace("w")
        kept, junk = workspace.repl("kept"), workspace.repl("junk")
        await kept.eval("const x = 6")
        await workspace.fs.write_file("/kept", b"kept")
        await workspace.fs.mkdir("/junk")
        for number in range(30):
            padding = chance.randbytes(25_000).hex()
            if filler == "files":
                with contextlib.suppress(OSError, ComputerdError):
                    await workspace.fs.write_file(f"/junk/{number}", padding.encode())
            elif filler == "scripts":
                await workspace.exec(f"export default () => 1 // {padding}", request_id=str(number))
            else:
                await junk.eval(f"{'throw ' * (filler == 'failures')}1 // {padding}")
        if filler in ("failures", "scripts"):  # their record never takes all the room
            assert (await kept.eval("x * 7")).value == 42
            return
        for _ in range(100):  # a file that does not fit is refused, so some room may be left
            if error := (await junk.eval(f"'{chance.randbytes(2000).hex()}'")).error:
                break
        assert (error.kind, error.code) == ("limit", "max_workspace_bytes")
        assert (await kept.eval("x")).error.code == "max_workspace_bytes"
        with pytest.raises((OSError, ComputerdError), match="max_workspace_bytes"):
            await workspace.fs.write_file("/more", b"x")
        assert (await client.workspace("other").repl().eval("1")).value == 1

        assert await workspace.fs.read_file("/kept") == b"kept"
        assert [each.source for each in await kept.history()] == ["const x = 6"]
        assert [each.name for each in await kept.variables()] == ["x"]
        await (workspace.fs.remove("/junk", recursive=True) if filler == "files" else junk.delete())
        assert (await kept.eval("x * 7")).value == 42


async def test_a_sessions_log(start_daemon):
    daemon = start_daemon("[limits]\nmax_session_cells = 3\nmax_session_bytes = 10_000")
    async with daemon.connect() as client:
        many, large = client.workspace().repl("many"), client.workspace().repl("large")
        results = await asyncio.gather(*(many.eval(str(number)) for number in range(4)))
        assert [each.value for each in results] == [0, 1, 2, None]
        assert (results[3].error.kind, results[3].error.code) == ("limit", "max_session_cells")
        await many.rewind(2)
        assert (await many.eval("3")).execution_count == 3

        for letter in "xy":  # the cell that crosses the line is the last
            assert (await large.eval(f"'{letter}'.repeat(6000)")).error is None
        assert (await large.eval("1")).error.code == "max_session_bytes"
    async with daemon.restart().connect() as client:
        large = client.workspace().repl("large")
        assert (await large.eval("1")).error.code == "max_session_bytes"
        await large.reset()
        assert (await large.eval("1")).value == 1


async def test_attempts_and_effects(start_daemon):
    daemon, sent = start_daemon("[limits]\nmax_attempts = 3\nmax_effect_bytes = 10_000"), []
    async with daemon.connect() as client:
        repl = client.workspace().repl()
        await client.workspace().provide("ws:outbox", {"send": sent.append})

        def fail(number):
            cell = f'import {{ send }} from "ws:outbox"; await send({number}); throw "{number}"'
            return repl.eval(cell, request_id=str(number))

        for number in range(4):
            await fail(number)
        assert [each.result.error.message for each in await repl.history()] == ["1", "2", "3"]
        assert (await fail(1)).error.message == "1"
        pruned = (await fail(0)).error
        assert (pruned.kind, pruned.code, sent) == ("interrupted", "max_attempts", [0, 1, 2, 3])

        draw = "try {{ crypto.getRandomValues(new Uint8Array({})) }} catch {{}}; 1".format
        assert (await repl.eval(draw(9_900))).value == 1
        for cell in draw(10_001), "for (let i = 0; i < 500; i++) require('fs').existsSync('/' + i)":
            error = (await repl.eval(cell)).error
            assert (error.kind, error.code) == ("limit", "max_effect_bytes")
        assert (await repl.eval("2")).execution_count == 2


async def test_idle_isolates_and_files_are_let_go(start_daemon):
    daemon = start_daemon("[isolates]\nidle_seconds = 0.2\nspares = 0")
    async with daemon.connect() as client:
        repl = client.workspace().repl()
        drawn = (await repl.eval("const x = Math.random(); x")).value
        await eventually(lambda: len(daemon.isolates()) == 1)
        await eventually(
            lambda: not any(".db" in each.path for each in psutil.Process(daemon.pid).open_files())
        )
        assert (await client.status()).open_workspaces == 0
        assert (await repl.eval("x")).value == drawn


async def test_the_memory_budget_evicts_the_least_recently_used(start_daemon):
    daemon = start_daemon("[isolates]\nmax_memory_bytes = 125_000_000\nmax_image_bytes = 0")
    async with daemon.connect() as client:
        old, used, new = (client.workspace(name).repl() for name in ("old", "used", "new"))
        hoard = "const hoard = new Uint8Array(45e6).fill(1)"
        for repl in used, old:
            await repl.eval(hoard)
        await used.eval("1")
        await new.eval(hoard)

        def hoarders():
            with contextlib.suppress(psutil.NoSuchProcess):
                return sum(each.memory_full_info().pss for each in daemon.isolates())

        await eventually(lambda: (hoarders() or 1e9) < 150e6)
        assert [await was_warm(repl) for repl in (used, new, old)] == [True, True, False]
        assert (await old.eval("hoard.length")).value == 45e6


async def test_the_descriptor_budget_evicts_the_least_recently_used(start_daemon):
    daemon = start_daemon("[isolates]\nmax_descriptors = 72\nspares = 0")
    async with daemon.connect() as client:
        repls = [client.workspace(str(number)).repl() for number in range(12)]
        for repl in repls:
            await repl.eval("1")
            await repls[0].eval("1")
        assert (await client.status()).open_workspaces == 6
        assert [await was_warm(repls[number]) for number in (0, 11, 1)] == [True, True, False]


async def test_a_burst_under_a_low_descriptor_limit_waits_and_does_not_fail(start_daemon):
    daemon = start_daemon(prefix=["sh", "-c", 'ulimit -n 200 && exec "$@"', "sh"])
    async with daemon.connect() as client:
        repls = [client.workspace(str(number)).repl() for number in range(60)]
        repls += [client.workspace("many").repl(str(number)) for number in range(60)]
        first = await asyncio.gather(*(repl.eval("const x = Math.random(); x") for repl in repls))
        again = await asyncio.gather(*(repl.eval("x") for repl in repls))
    assert {each.error for each in first + again} == {None}
    assert [each.value for each in first] == [each.value for each in again]
    assert_no_fault(daemon)
