"""Cells that leave no trace, run ahead of need so that a session's first cell is as quick as later ones."""

from computerd.pool.isolate import Isolate
from computerd.protocol import records

CELL = records.encode(records.Job("{ let n = 1; n += 1; } 1", 1))
FAILING_CELL = records.encode(records.Job("null.x; throw new Error()", 1))
SPECIALIZING_ROUNDS = 12  # after which Python has specialized the bytecode that a cell goes through


async def zygote(isolate: Isolate, runtime: records.Runtime, rounds: int) -> None:
    """Fill Python's caches once for every fork: for a cell that fails, one that succeeds, and a replay."""
    for _ in range(rounds):
        await isolate.ask("run", "report", job=FAILING_CELL)
        report = records.decode_report(await isolate.ask("run", "report", job=CELL))
        cell = records.RecordedCell("", report.compiled, b"", records.digest(report.value))
        await isolate.ask("replay", "report", page=records.encode(records.Page(0, runtime, [cell])))


async def spare(isolate: Isolate) -> None:
    """Take the page faults that the first cell in a new fork would wait for."""
    await isolate.ask("run", "report", job=CELL)
