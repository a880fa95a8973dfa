"""Every kind of process is killed at every step of an eval, of a rollback and of a recovery."""

import contextlib
import io
import signal
import uuid

import pytest

from computerd.errors import ComputerdError, Disconnected
from tests.production import trap
from tests.production.promises import (
    SPARES,
    Account,
    assert_no_fault,
    assert_no_leak,
    assert_sound,
    eventually,
    running,
)
from tests.soak import soak

# What the cell does, the moment, and how many such moments pass first.
EVAL = [
    ("calling", "after look up", 0),
    ("calling", "before ask", 0),
    ("calling", "after mark", 0),
    ("calling", "after settle", 0),  # the first append is written, and not yet synced
    ("calling", "after call out", 0),
    ("calling", "before settle", 2),  # the host function has run
    ("calling", "after ask", 0),
    ("calling", "after append", 0),
    ("calling", "after commit", 1),
    ("writing", "before commit", 0),
    ("writing", "after commit", 0),
    ("pure", "before answer", 0),
    ("costly", "before fork", 0),
    ("costly", "after fork", 0),
    ("throwing", "after record failure", 0),
    ("throwing", "before fork", 0),
    ("throwing", "after fork", 0),
]
# The failed cell's isolate is gone by then, and the next has yet to come.
NO_ISOLATE = [("throwing", "after record failure", 0), ("throwing", "before fork", 0)]
# An eval does not use the zygote, and each new one is slow to start.
FOR_ZYGOTE = [("calling", "after call out", 0), ("costly", "before fork", 0), ("throwing", "before fork", 0)]
STEPS_OF = {
    "isolate": [step for step in EVAL if step not in NO_ISOLATE],
    "checkpoint": EVAL,
    "zygote": FOR_ZYGOTE,
}
RECOVERY = ["after open", "before fork", "after fork", "after read log", "before ask", "after ask"]


@pytest.fixture
def trapped(start_daemon):
    return start_daemon(prefix=trap.PREFIX)


async def with_history(daemon, checkpoint=True):
    account = Account(uuid.uuid4().hex)
    async with daemon.connect() as client:
        await account.attach(client)
        assert (await account.run("calling")).error is None
        if checkpoint:
            await renew_checkpoint(daemon, account)
        else:
            assert (await account.run("costly")).error is None
        assert (await account.run("pure")).error is None
    return account


async def renew_checkpoint(daemon, account):
    result = await account.run("costly")
    assert result.error is None
    await eventually(lambda: trap.has_checkpoint(daemon, account.name, result.execution_count), 10)


async def survive(daemon, account, kind, moment, victim, skip=0):
    """Run a cell into the trap, then ask for it again."""
    request, children = account.new_request(kind), daemon.isolates()
    async with daemon.connect() as client:
        await account.attach(client)
        trap.set_trap(daemon, moment, victim, skip)
        with contextlib.suppress(Disconnected):
            await account.ask(request)
        await eventually(lambda: trap.sprung(daemon), 10)
    assert victim in trap.killed(daemon), f"there was no {victim} {moment} of a {kind} cell"
    if victim == "daemon":
        assert daemon.process.wait(10) == -signal.SIGKILL
        daemon.start()
        await eventually(lambda: not any(map(running, children)))
    async with daemon.connect() as client:
        await account.attach(client)
        result = await account.ask(request)
        await account.check()
        assert (await account.run("calling")).error is None
    assert_sound(daemon.file_of(account.name))
    assert_no_fault(daemon)
    return result


async def test_the_daemon_dies_in_an_eval(trapped):
    for kind, moment, skip in EVAL:
        account = await with_history(trapped)
        result = await survive(trapped, account, kind, moment, "daemon", skip)
        if moment in ("before settle", "after ask", "after append"):
            assert result.error.kind == "interrupted", moment
            assert "ws:outbox#send" in result.error.message
            assert account.sent["r3"] == 1
        elif kind in ("pure", "costly") or moment in ("after look up", "before ask"):
            assert result.error is None, moment


@pytest.mark.parametrize("victim", STEPS_OF)
async def test_a_child_dies_in_an_eval(trapped, victim):
    account = await with_history(trapped)
    for kind, moment, skip in STEPS_OF[victim]:
        async with trapped.connect() as client:
            await account.attach(client)
            for _ in range(SPARES + 1 if victim == "zygote" else 0):  # it is replaced only when it is needed
                assert (await account.workspace.exec("export default 1")).value == 1
            await renew_checkpoint(trapped, account)
        result = await survive(trapped, account, kind, moment, victim, skip)
        if victim in ("checkpoint", "zygote") and kind != "throwing":
            assert result.error is None, moment
    await assert_no_leak(trapped)


@pytest.mark.parametrize("victim", ["daemon", "isolate", "zygote"])
async def test_a_death_during_recovery_costs_nothing(start_daemon, victim):
    daemon = start_daemon("[isolates]\nidle_seconds = 0\nspares = 0", prefix=trap.PREFIX)
    account = await with_history(daemon, checkpoint=False)
    # Only the daemon can be killed as it opens the file, and there is no isolate before the fork.
    for moment in RECOVERY[{"daemon": 0, "zygote": 1, "isolate": 2}[victim] :]:
        if moment == "after open":
            daemon.restart()
        assert (await survive(daemon, account, "calling", moment, victim)).error is None, moment


async def test_a_child_that_dies_before_it_is_known_is_reaped(trapped):
    account = await with_history(trapped)
    for kind, moment in ("costly", "before adopt"), ("throwing", "after clone"):
        await survive(trapped, account, kind, moment, "stranger")
    await assert_no_leak(trapped)


@pytest.mark.parametrize("moment", ["before create", "after create"])
async def test_a_workspace_appears_whole_or_not_at_all(trapped, moment):
    account = Account(uuid.uuid4().hex)
    assert (await survive(trapped, account, "calling", moment, "daemon")).error is None
    assert not list(trapped.state_dir.rglob("*.part*"))


async def test_a_cut_off_import_leaves_nothing(trapped):
    account, copy = await with_history(trapped), io.BytesIO()
    async with trapped.connect() as client:
        await client.workspace(account.name).export_to(copy)
        trap.set_trap(trapped, "after import", "daemon")
        with pytest.raises(Disconnected):
            await client.workspace("copy").import_from(io.BytesIO(copy.getvalue()))
    assert list(trapped.state_dir.rglob("*.part*"))
    async with trapped.restart().connect() as client:
        with pytest.raises(ComputerdError, match="no workspace"):
            await client.workspace("copy").verify()
    assert not list(trapped.state_dir.rglob("*.part*"))


async def test_a_fault_in_the_commit_takes_the_cell_out_of_the_heap(trapped):
    daemon = trapped
    account = await with_history(daemon)
    async with daemon.connect() as client:
        await account.attach(client)
        for moment in "before append", "after append", "before commit":
            trap.set_trap(daemon, moment, "fault")
            assert (await account.run("pure")).error.kind == "crashed"
            assert (await account.run("pure")).error is None
            await account.check()
    assert "MemoryError" in daemon.log
    assert "no log may quote" not in daemon.log


async def test_dropping_one_leftover_timer_does_not_repeat_anothers_call(ws, repl, js):
    sent = []
    await ws.provide("ws:outbox", {"send": sent.append})
    await js("""
        import { send } from "ws:outbox";
        setImmediate(() => { send("once"); require("fs").appendFileSync("/workspace/trail", "x") });
        setImmediate(() => { require("fs").statSync("/workspace"); new ArrayBuffer(2 ** 30) });
    """)
    assert sent == []
    result = await repl.eval("1")
    assert result.value == 1
    assert [entry.text.partition(":")[0] for entry in result.logs.entries] == ["Timer #2 was cancelled"]
    assert await js("2") == 2
    assert await ws.fs.read_file("/workspace/trail") == b"x"
    assert sent == ["once"]


async def test_random_kills_under_load():
    tally = await soak(kills=12, seed=3)
    assert tally["ok"] > 0 and tally["killed daemon"] > 0
