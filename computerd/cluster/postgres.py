"""Connections to PostgreSQL. Every use has a deadline, and every failure says whether it may have acted."""

import contextlib
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from computerd.blocking import on_thread
from computerd.config import Cluster, ConfigError
from computerd.errors import ComputerdError
from computerd.readiness import is_readable

T = TypeVar("T")
Row = tuple[Any, ...]
Connection = psycopg.Connection[Row]
Parameters = Sequence[Any] | Mapping[str, Any] | None
SECONDS = 3.0
SILENT_SECONDS = 0.5  # the wait for a server that is known not to answer
WATCH_SECONDS = 0.2
OLDEST_SERVER = 13
_DEFAULTS = {
    "application_name": "computerd",
    "connect_timeout": "2",
    "target_session_attrs": "read-write",  # of several hosts, it finds the primary
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "keepalives_count": "3",
}
# A frozen daemon must not keep its locks, and a commit must not return before it is safe.
_SET_UP = """
    SELECT pg_is_in_recovery() OR current_setting('transaction_read_only')::boolean,
        current_setting('server_encoding'),
        set_config('search_path', 'computerd', false),
        set_config('default_transaction_isolation', 'read committed', false),
        set_config('idle_in_transaction_session_timeout', '3s', false),
        set_config('synchronous_commit', CASE current_setting('synchronous_commit')
            WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)
"""


class Away(ComputerdError):
    """PostgreSQL could not be used, and nothing was changed."""

    def __init__(self, reason: str) -> None:
        super().__init__("busy", f"the cluster's database (PostgreSQL) is unavailable: {reason}")


class InDoubt(ComputerdError):
    def __init__(self, reason: str) -> None:
        failed = f"the cluster's database (PostgreSQL) became unavailable while saving ({reason})"
        super().__init__("unknown", f"{failed}, so it is unknown whether the last change was kept")


class _Time(NamedTuple):
    """The time that a use may take. Waiting for a thread or a connection counts too."""

    asked_at: float
    deadline: float

    @classmethod
    def of(cls, seconds: float) -> "_Time":
        return cls(now := time.monotonic(), now + seconds)

    def deadline_for_sending(self) -> float:
        """A statement that queued long still gets half the time. Cut short, its fate would be unknown."""
        return max(self.deadline, time.monotonic() + (self.deadline - self.asked_at) / 2)


class Postgres:
    def __init__(self, settings: Cluster, connections: int | None = None) -> None:
        """It connects when it is first used. Raises ConfigError."""
        self._options = _DEFAULTS | _parse(settings.database)
        self._answers = threading.Event()
        self._answers.set()
        size = connections or settings.max_database_connections - 1  # the heartbeat has one to itself
        self._places = threading.Semaphore(size)
        self._threads = ThreadPoolExecutor(size, "postgres")
        self._idle: list[Connection] = []
        self._watchdog = _Watchdog()

    async def fetch(
        self, statement: str, parameters: Parameters = None, *, writes: bool = False, seconds: float = SECONDS
    ) -> list[Row]:
        """One statement, which commits by itself. If it `writes`, losing its answer raises InDoubt."""
        return await on_thread(self._threads, self._fetch, statement, parameters, writes, _Time.of(seconds))

    def fetch_blocking(
        self, statement: str, parameters: Parameters = None, *, writes: bool = False, seconds: float = SECONDS
    ) -> list[Row]:
        return self._fetch(statement, parameters, writes, _Time.of(seconds))

    async def transaction(self, work: Callable[[Connection], T], *, seconds: float = SECONDS) -> T:
        """`work` runs on a thread, and must not pause between statements. If it raises, nothing is kept."""
        return await on_thread(self._threads, self._transact, work, _Time.of(seconds))

    def transaction_blocking(self, work: Callable[[Connection], T], *, seconds: float = SECONDS) -> T:
        return self._transact(work, _Time.of(seconds))

    def connect(self) -> Connection:
        """A connection outside the pool, whose use has no deadline. It blocks, and raises Away."""
        try:
            with contextlib.ExitStack() as on_failure:
                db: Connection = psycopg.connect(autocommit=True, **self._options)  # type: ignore[arg-type]
                on_failure.callback(db.close)
                with self._watchdog.watching(db, time.monotonic() + SECONDS):
                    [(is_read_only, encoding, *_)] = db.execute(_SET_UP).fetchall()
                if is_read_only:
                    raise Away("it is a read-only standby, and computerd needs the primary")
                if encoding not in ("UTF8", "SQL_ASCII"):
                    raise Away(f"its encoding is {encoding}, and computerd needs UTF8")
                if db.info.server_version < OLDEST_SERVER * 10_000:
                    raise Away(f"computerd needs version {OLDEST_SERVER} or later")
                on_failure.pop_all()
                return db
        except psycopg.Error as error:
            reason = _reason(error)
        is_standby = "is read-only" in reason
        raise Away(f"{reason}. computerd needs the primary, not a standby" if is_standby else reason)

    @contextlib.contextmanager
    def idle_connection(self) -> Iterator[Connection | None]:
        """One from the pool, if that needs no waiting. Its user keeps a deadline of its own."""
        has_place = self._answers.is_set() and self._places.acquire(blocking=False)
        db = self._take_idle() if has_place else None
        try:
            yield db
        finally:
            if db and db.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                self._idle.append(db)
            elif db:
                db.close()
                self._drop_idle()
            if has_place:
                self._places.release()

    def note_silence(self, is_silent: bool) -> None:
        """The heartbeat says whether the server answers. While it does not, other uses fail early."""
        self._answers.clear() if is_silent else self._answers.set()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._watchdog.close()
        self._drop_idle()

    def _fetch(self, statement: str, parameters: Parameters, writes: bool, allowed: _Time) -> list[Row]:
        with self._borrowed(allowed) as (db, deadline), self._explaining(db, deadline, commits=writes):
            cursor = db.execute(statement, parameters, binary=True)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def _transact(self, work: Callable[[Connection], T], allowed: _Time) -> T:
        with self._borrowed(allowed) as (db, deadline):
            with self._explaining(db, deadline, commits=False):
                db.execute("BEGIN")
                result = work(db)
            with self._explaining(db, deadline, commits=True):
                db.execute("COMMIT")
            return result

    @contextlib.contextmanager
    def _borrowed(self, allowed: _Time) -> Iterator[tuple[Connection, float]]:
        """A connection, and the deadline at which it will be cut."""
        asked_at, deadline = allowed
        answers = self._answers.wait(min(asked_at + SILENT_SECONDS, deadline) - time.monotonic())
        patience = deadline - time.monotonic()
        if not answers or patience <= 0 or not self._places.acquire(timeout=patience):
            raise Away("it does not answer in time")
        try:
            db = self._take_idle() or self.connect()
            deadline = allowed.deadline_for_sending()
            try:
                with self._watchdog.watching(db, deadline):
                    yield db, deadline
            finally:
                if db.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                    self._idle.append(db)
                else:
                    db.close()  # which rolls back
        finally:
            self._places.release()

    def _take_idle(self) -> Connection | None:
        with contextlib.suppress(IndexError):
            while is_readable((db := self._idle.pop()).fileno()):  # the server has said goodbye
                db.close()
            return db
        return None

    def _drop_idle(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    @contextlib.contextmanager
    def _explaining(self, db: Connection, deadline: float, *, commits: bool) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            reason = _reason(error)
            if db.closed or (error.sqlstate is None and isinstance(error, psycopg.OperationalError)):
                self._drop_idle()  # they are probably broken too, and each would take a deadline to show it
                reason = "it does not answer in time" if time.monotonic() >= deadline else reason
                raise (InDoubt if commits else Away)(reason) from None
            if isinstance(error, psycopg.errors.DiskFull):
                raise ComputerdError("full", "the disk of the cluster's database is full") from None
            if isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction):
                db.close()  # the next connection may find a new primary
                raise Away(reason) from None
            raise ComputerdError("storage", f"the cluster's database refused: {reason}") from None


def _reason(error: psycopg.Error) -> str:
    """Tenants see this. So it has no address, user or database, and no details, which may quote a row."""
    if error.diag.message_primary:
        return error.diag.message_primary
    reason = str(error).partition("\n")[0].rpartition(" failed: ")[2]
    return " ".join(re.sub(r"\".*\"|'.*'", "…", reason).split())


def _parse(url: str) -> dict[str, str]:
    """libpq's complaints quote the URL, and it would take part of a badly escaped password for the host."""
    with contextlib.suppress(psycopg.Error, ValueError):
        options = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        ports = options.get("port", "").replace(",", "")
        if "@" not in options.get("host", "")[1:] + options.get("dbname", "") and (ports or "0").isdigit():
            return options | {"client_encoding": "UTF8"}
    raise ConfigError(
        "cluster.database: this is not a URL that PostgreSQL's client accepts. "
        "In a password, write @ as %40, / as %2F and % as %25"
    )


class _Watchdog:
    """Cuts a connection whose deadline has passed. No option of TCP notices a server that is frozen."""

    def __init__(self) -> None:
        self._deadlines: dict[int, float] = {}  # by a descriptor of our own, which libpq cannot close
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="postgres-watchdog", daemon=True).start()

    @contextlib.contextmanager
    def watching(self, db: Connection, deadline: float) -> Iterator[None]:
        try:
            descriptor = os.dup(db.fileno())
        except OSError as error:
            raise Away(str(error.strerror)) from None
        with self._lock:
            self._deadlines[descriptor] = deadline
        try:
            yield
        finally:
            with self._lock:
                del self._deadlines[descriptor]
            os.close(descriptor)

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(WATCH_SECONDS):
            self._cut(time.monotonic())
        self._cut(float("inf"))

    def _cut(self, now: float) -> None:
        with self._lock:
            for descriptor, deadline in self._deadlines.items():
                if deadline <= now:
                    with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as late:
                        late.shutdown(socket.SHUT_RDWR)
