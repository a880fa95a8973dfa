"""Runs a small statement from the loop, with libpq's own calls. Waking a thread would take longer than it."""

import asyncio
import os
import weakref
from collections.abc import Callable, Mapping

import psycopg
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGconn, PGresult

from computerd.cluster.postgres import SECONDS, Connection, InDoubt, Postgres

BINARY = 1
MAX_BYTES = 12 << 10  # it fits the buffer of any sound connection


class Express:
    def __init__(self, name: str, statement: str, types: Mapping[str, str]) -> None:
        """`types` has `text`, `bigint` or `bytea` for each of the statement's named parameters."""
        self._name = name.encode()
        self._keys = list(types)
        self._formats = [BINARY] * len(types)
        numbered = {key: f"${number}::{kind}" for number, (key, kind) in enumerate(types.items(), 1)}
        self._statement = (statement % numbered).encode()
        self._prepared: weakref.WeakSet[Connection] = weakref.WeakSet()

    async def gives_row(self, postgres: Postgres, values: Mapping[str, str | int | bytes]) -> bool:
        """False if it surely changed nothing, for whatever reason. Raises InDoubt."""
        parameters = [_binary(values[key]) for key in self._keys]
        if sum(map(len, parameters)) > MAX_BYTES:
            return False
        with postgres.idle_connection() as db:
            if db is None:
                return False
            wire = db.pgconn
            if db not in self._prepared:
                if not await _exchange(wire, lambda: wire.send_prepare(self._name, self._statement)):
                    return False
                self._prepared.add(db)
            result = await _exchange(
                wire, lambda: wire.send_query_prepared(self._name, parameters, self._formats)
            )
            if result is None:
                raise InDoubt("it did not answer")
            if result.status != ExecStatus.TUPLES_OK:
                db.close()  # it may have lost the statement, or become a standby
                return False
            return result.ntuples > 0


def _binary(value: str | int | bytes) -> bytes:
    return (
        value.to_bytes(8) if isinstance(value, int) else value.encode() if isinstance(value, str) else value
    )


async def _exchange(wire: PGconn, send: Callable[[], None]) -> PGresult | None:
    """The result, once its transaction has ended. None if the connection failed, and then it is not idle."""
    loop, results = asyncio.get_running_loop(), list[PGresult]()
    over: asyncio.Future[None] = loop.create_future()

    def end() -> None:
        if not over.done():
            over.set_result(None)

    def receive() -> None:
        try:
            wire.consume_input()
            while not wire.is_busy():
                if (result := wire.get_result()) is None:
                    return end()
                results.append(result)
        except psycopg.Error:
            end()

    try:
        send()
        if wire.flush():
            return None
    except psycopg.Error:
        return None
    socket = os.dup(wire.socket)  # libpq closes its own on a failure, and another may get that number
    alarm = loop.call_later(SECONDS, end)
    loop.add_reader(socket, receive)
    try:
        await over
    finally:
        alarm.cancel()
        loop.remove_reader(socket)
        os.close(socket)
    return results[-1] if results and wire.transaction_status == TransactionStatus.IDLE else None
