"""Feeds a part of a session's log to an isolate, a page at a time."""

import asyncio
import functools
import sqlite3
from collections import OrderedDict
from collections.abc import AsyncGenerator
from typing import NamedTuple

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.pool.isolate import GARBAGE, Isolate, IsolateGone
from computerd.protocol import records
from computerd.protocol.records import CellError, Report
from computerd.session.clock import Clock
from computerd.store import log, payloads
from computerd.store.database import Database
from computerd.store.log import Point

FIRST_PAGE_CELLS, PAGE_CELLS = 125, 2000
BATCH_BYTES = 2 << 20  # of late answers


class Page(NamedTuple):
    read: log.ReadPage
    database: Database


class LateAnswers(rpc.Server):
    """Reads one entry's answers as the isolate comes to them, so that neither process holds them all."""

    interface = "isolate.Answers"

    def __init__(self, database: Database, answers: dict[int, payloads.Stored], isolate: Isolate) -> None:
        self._database = database
        self._isolate = isolate
        self._unsent = OrderedDict(answers)
        self.failure: ComputerdError | None = None

    @rpc.method
    async def read_context(self, seq: int) -> rpc.Fields:
        batch = {seq: self._unsent.pop(seq)} if seq in self._unsent else {}
        size = sum(map(payloads.most_bytes, batch.values()))
        while self._unsent and size < BATCH_BYTES:
            following, parts = self._unsent.popitem(last=False)
            batch[following] = parts
            size += payloads.most_bytes(parts)

        def join(db: sqlite3.Connection) -> bytes:
            return records.encode({key: payloads.join(db, parts) for key, parts in batch.items()})

        try:
            return {"answers": await self._database.run(join, durable=False)}
        except ComputerdError as error:
            self.failure = error
            self._isolate.kill()
            return {}


async def pages(
    database: Database, session: str, after: Point, until: Point, compiler: str | None
) -> AsyncGenerator[tuple[Page, Point, float], None]:
    """The next page is read while this one runs. Pages start small so that the isolate starts soon."""

    def read(after: Point, most: int) -> "asyncio.Future[log.ReadPage]":
        return database.run(
            lambda db: log.read_page(db, session, after, until, most, compiler), durable=False
        )

    reading = read(after, most := FIRST_PAGE_CELLS)
    try:
        while after < until:
            page = await reading
            after = page.reached
            if after < until:
                reading = read(after, most := min(4 * most, PAGE_CELLS))
            yield Page(page, database), after, page.seconds
    finally:
        reading.cancel()


def patience(seconds: float) -> float:
    """How long a replay may take, if its cells first took `seconds`."""
    return 60 + 20 * seconds


async def play(
    isolate: Isolate, page: Page, after: Point, seconds: float, clock: Clock, *, upgrading: bool
) -> Report:
    """Replay one page, whose cells first took `seconds`. Raises IsolateGone."""
    message = f"Replay from cell {after.cells + 1} took far longer than those cells first did."
    alarm = clock.call_later(
        patience(seconds), functools.partial(isolate.kill, CellError("diverged", message))
    )
    late = LateAnswers(page.database, page.read.late_answers, isolate) if page.read.late_answers else None
    fields = {"page": page.read.encoded, "upgrading": upgrading, **({"answers": late} if late else {})}
    try:
        return records.decode_report(await isolate.ask("replay", "report", **fields))
    except IsolateGone:
        if late and late.failure:
            raise late.failure from None
        raise
    except (ValueError, RecursionError):
        raise IsolateGone(GARBAGE) from None
    finally:
        alarm.cancel()
