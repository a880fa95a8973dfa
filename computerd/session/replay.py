"""Feeds a part of a session's log to an isolate, a page at a time."""

import asyncio
import functools
from collections.abc import AsyncGenerator

from computerd.pool.isolate import GARBAGE, Isolate, IsolateGone
from computerd.protocol import records
from computerd.protocol.records import CellError, Report
from computerd.session.clock import Clock
from computerd.store import log
from computerd.store.database import Database
from computerd.store.log import Point

FIRST_PAGE_CELLS, PAGE_CELLS = 125, 2000


async def pages(
    database: Database, session: str, after: Point, until: Point, compiler: str | None
) -> AsyncGenerator[tuple[bytes, Point, float], None]:
    """The next page is read while this one runs. Pages start small so that the isolate starts soon."""

    def read(after: Point, most: int) -> "asyncio.Future[tuple[bytes, Point, float]]":
        return database.run(
            lambda db: log.read_page(db, session, after, until, most, compiler), durable=False
        )

    reading = read(after, most := FIRST_PAGE_CELLS)
    try:
        while after < until:
            page, after, seconds = await reading
            if after < until:
                reading = read(after, most := min(4 * most, PAGE_CELLS))
            yield page, after, seconds
    finally:
        reading.cancel()


async def play(
    isolate: Isolate, page: bytes, after: Point, seconds: float, clock: Clock, *, upgrading: bool
) -> Report:
    """`seconds` is what its cells first took. Raises IsolateGone."""
    message = f"Replay from cell {after.cells + 1} took far longer than those cells first did."
    alarm = clock.call_later(
        60 + 20 * seconds, functools.partial(isolate.kill, CellError("diverged", message))
    )
    try:
        return records.decode_report(await isolate.ask("replay", "report", page=page, upgrading=upgrading))
    except (ValueError, RecursionError):
        raise IsolateGone(GARBAGE) from None
    finally:
        alarm.cancel()
