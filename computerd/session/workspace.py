"""An open workspace: its database, its sessions, and the actor that takes their work in turn."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TypeVar

from computerd import rpc
from computerd.calls.storage_failure import storage_failure
from computerd.config import Limits
from computerd.errors import ComputerdError
from computerd.ownership import Lease, NotHere
from computerd.pool.isolate import IsolateGone
from computerd.pool.pool import IsolatePool
from computerd.protocol.records import CellError
from computerd.session import script
from computerd.session.actor import Actor, Errand, family
from computerd.session.attempt import CANCELLED, Attempt
from computerd.session.clock import Clock
from computerd.session.session import Session
from computerd.store import parked, requests, waits
from computerd.store.database import Database
from computerd.store.replication import Replication

T = TypeVar("T")
FAULT = CellError("crashed", "The daemon met a fault, which it has logged.", code="internal")

ABANDONED = CellError(
    "crashed",
    "The daemon lost the workspace while the cell ran, so it is unknown how far that got. "
    "Ask again with the same request id to find out.",
    code="unknown",
)


class Workspace:
    def __init__(
        self,
        lease: Lease,
        replica: Replication | Path,
        limits: Limits,
        pool: IsolatePool,
        clock: Clock,
        admitted: "asyncio.Future[None]",
        on_idle: Callable[[], None],
    ) -> None:
        """Its file is opened once it is `admitted`. `on_idle` is told when it may have become `idle`."""
        self.name = lease.name
        self.lease = lease
        self._limits = limits
        self.pool = pool
        self.clock = clock
        self.admitted = admitted
        self.database = Database(replica, admitted, parked.sweep, limits.max_workspace_bytes)
        self.database.on_idle = self._on_idle = on_idle
        self.database.make_way = pool.images.make_way
        self.actor = Actor(limits.max_queued_evals, self._on_errands_done)
        self.sessions: dict[str, Session] = {}  # those that have something cached
        self.users = 0  # how many hold it open: see `Workspaces.holding`
        self.last_used = clock.steady()
        self._latest_with_id: dict[tuple[str, bytes], Attempt] = {}  # of those in the actor's queue

    @property
    def limits(self) -> Limits:
        return self._limits

    @limits.setter
    def limits(self, limits: Limits) -> None:
        """An execution that is under way keeps those that it began with."""
        self._limits, self.actor.max_waiting = limits, limits.max_queued_evals
        self.database.set_max_bytes(limits.max_workspace_bytes)

    @property
    def idle(self) -> bool:
        return not self.actor.errands and not self.users and self.database.idle

    def _on_errands_done(self) -> None:
        self.last_used = self.clock.steady()
        self._on_idle()

    @property
    def free_bytes(self) -> int:
        return self.limits.max_workspace_bytes - self.database.used_bytes

    def require_room(self) -> None:
        if self.free_bytes <= 0:
            limit = f"max_workspace_bytes is {self.limits.max_workspace_bytes}"
            raise ComputerdError("full", f"the workspace is full ({limit}): delete files or sessions")

    def session(self, name: str) -> Session:
        """For the actor only."""
        return self.sessions.get(name) or self.sessions.setdefault(name, Session(self, name))

    def resting_sessions(self) -> list[Session]:
        """Those that no errand is using."""
        if not self.actor.errands:
            return list(self.sessions.values())
        in_use = self.actor.sessions_in_use()
        return [each for each in self.sessions.values() if family(each.name) not in in_use]

    def evict(self, name: str) -> None:
        """Free its processes, and keep an image."""
        if session := self.sessions.pop(name, None):
            session.retire()

    def forget(self, name: str) -> None:
        """Free its processes and keep nothing, since its heap may no longer fit its log."""
        if session := self.sessions.pop(name, None):
            session.forget()

    def stop_attempts(self, why: CellError, chosen: Callable[[Attempt], bool]) -> None:
        for attempt in filter(chosen, self.actor.attempts()):
            attempt.stop(why)
        self.actor.news.set()

    def abandon(self) -> None:
        """Its lease is lost. Only a request whose code has not begun may be sent to the next owner."""
        self.database.end()
        for attempt in self.actor.attempts():
            attempt.stop(ABANDONED)
            if not _has_begun(attempt):
                attempt.answer(NotHere(self.name))
            elif attempt.request.answer:
                attempt.answer(ComputerdError("unknown", ABANDONED.message))
            else:
                attempt.refuse(ABANDONED)
        self.actor.news.set()

    def cancel(self, session: str) -> "asyncio.Future[None] | None":
        """End the session's evals and its waiting cell. It does not wait for the actor."""
        self.stop_attempts(CANCELLED, lambda attempt: attempt.request.session == session)
        known = self.sessions.get(session)
        if not (known.may_be_waiting if known else self.database.may_exist):
            return None
        return self.database.run(lambda db: parked.cancel(db, session), writes=True)

    async def session_waiting_for(self, call_id: str) -> str:
        """An answer may come before its cell is parked. Raises ComputerdError for an unknown call."""
        for attempt in self.actor.attempts():
            if attempt.request.session and call_id and attempt.token == waits.token_of(call_id):
                return attempt.request.session
        return await self.database.run(lambda db: waits.find(db, call_id).session)

    def in_turn(
        self, work: Callable[[], Awaitable[T]], client: object, sessions: Iterable[str]
    ) -> "asyncio.Future[T]":
        """Let the actor do `work`, between evals. It happens even if the future is cancelled."""
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        async def run() -> None:
            try:
                value = await work()
            except Exception as error:
                if not result.cancelled():
                    result.set_exception(error)
            else:
                if not result.cancelled():
                    result.set_result(value)

        self.actor.submit(Errand(run, client, frozenset(map(family, sessions))))
        return result

    def submit(self, attempt: Attempt, client: object, prepare: Callable[[], Awaitable[bool]]) -> None:
        """Queue an eval or a script. `prepare` is awaited when its turn comes.

        If `prepare` returns False, it has stopped the attempt, whose request id is then not looked up.
        """
        request, was_used = attempt.request, None
        sessions = frozenset([family(request.session)] if request.session else [])
        self.actor.submit(Errand(lambda: self._run(attempt, prepare, was_used), client, sessions, attempt))
        if request.id:
            # Ask now, so that the answer is ready by its turn, unless a queued attempt may yet take the id.
            if (request.session, request.id) not in self._latest_with_id:
                was_used = self.database.run(
                    lambda db: requests.is_used(db, request.session, request.id),
                    durable=False,
                    size=0,
                )
                was_used.add_done_callback(asyncio.Future.exception)
            self._latest_with_id[request.session, request.id] = attempt

    async def _run(
        self,
        attempt: Attempt,
        prepare: Callable[[], Awaitable[bool]],
        was_used: "asyncio.Future[bool] | None",
    ) -> None:
        request = attempt.request
        try:
            if await prepare() and request.id:
                key = attempt.key = requests.key(request.session, request.id, request.source, request.input)
                # This read is durable, so an outcome that is still on its way to the disk is not given early.
                if (was_used is None or await was_used) and (
                    earlier := await self.database.run(lambda db: requests.earlier_answer(db, key))
                ):
                    attempt.answer(earlier)
                    return
            if request.session:
                await self.session(request.session).eval(attempt)
            else:
                await (request.run or script.run)(self, attempt)
        except IsolateGone as gone:
            attempt.refuse(gone.error)
        except ComputerdError as error:
            may_be_resent = error.code == "busy" and not _has_begun(attempt)
            if error.code == "invalid" or request.answer or may_be_resent:
                attempt.answer(error)
            else:
                attempt.refuse(storage_failure(error, has_begun=_has_begun(attempt)))
        except Exception as error:
            rpc.log_fault(error)
            self.forget(request.session)
            attempt.refuse(FAULT)
        finally:
            if self._latest_with_id.get((request.session, request.id)) is attempt:
                del self._latest_with_id[request.session, request.id]

    async def close(self) -> None:
        """Finish what has been accepted, then let go of the file and the isolates."""
        await self.actor.finished()
        for name in list(self.sessions):
            if self.lease.is_held:
                await self.pool.images.has_time()
                self.evict(name)
            else:
                self.forget(name)
        await self.database.close()
        await self.pool.images.settle()


def _has_begun(attempt: Attempt) -> bool:
    """It gets a token with its first execution or its command."""
    return bool(attempt.token)
