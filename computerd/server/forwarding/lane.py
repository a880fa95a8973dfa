"""One client's calls on one workspace. Each starts here or at another daemon, in the order that they came.

A call that surely did not start returns to its place in the queue. One that may have is never sent again.
Each call has a serial number. A call is *relayed* if another daemon has sent it here for one of its clients.
"""

import asyncio
import contextlib
import functools
import heapq
import itertools
import time
from typing import TYPE_CHECKING

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.ownership import Daemon, Lease, NotHere
from computerd.server.forwarding.fence import AnswerFence, StreamFence
from computerd.server.forwarding.links import Unreachable
from computerd.server.forwarding.upstream import MOVED, Passage, Upstream
from computerd.server.routing import Route
from computerd.store.replication import Ended

if TYPE_CHECKING:
    from computerd.server.forwarding.router import Router

MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.005, 0.2


class Lane:
    def __init__(self, router: "Router", name: str, caller: str) -> None:
        self._router = router
        self._forwarder = router.forwarder
        self._workspaces = router.forwarder.workspaces
        self._ownership = self._workspaces.ownership
        self._name = name
        self._caller = caller
        self.waiting_caller = ""
        self._is_traced = not caller
        self._serials = itertools.count(1)
        self._waiting: list[Passage] = []  # a heap
        self._withdrawals = 0  # cancelled calls that may still be in that heap
        self._here: set[int] = set()  # the calls that are under way in this daemon
        self._settled = 0  # the latest call that went ahead. No earlier one may start again
        self._upstream: Upstream | None = None
        self._former: Upstream | None = None  # used again if the workspace turns out to be there still
        self._has_sent_back = False  # once a relayed call is refused as `moved`, so is every later one
        self._is_pumping = False

    def start(
        self, request: rpc.Request, route: Route, is_prompt: bool
    ) -> "asyncio.Future[rpc.Fields | None]":
        self._router.require_room_for(self._name, request)
        results = asyncio.get_running_loop().create_future()
        passage = Passage(next(self._serials), request, route, is_prompt, time.monotonic(), results)
        if not self._is_pumping:
            self._check_route()
        if not self._is_pumping and not self._upstream and (lease := self._lease_for(passage)):
            self._start_here(passage, lease)
        else:
            self._queue(passage)
        return results

    def fence(self) -> StreamFence:
        return StreamFence(self._ownership, self._workspaces.lease(self._name), self._router.peer.token_check)

    def _check_route(self) -> None:
        """A workspace that has been left alone may have been released, and is then placed anew."""
        known, upstream = self._ownership.known_owner(self._name), self._upstream
        if upstream and not upstream.may_return_calls and not (known and known.id == upstream.link.daemon.id):
            self._former, self._upstream = upstream, None

    @property
    def _has_moved(self) -> bool:
        return self._has_sent_back or self._router.is_outdated

    def _lease_for(self, passage: Passage) -> Lease | None:
        """The lease, if the call can start here now."""
        lease = None if self._has_moved else self._ownership.held(self._name)
        if not lease or self._must_await_handover(lease, passage):
            return None
        is_ready = self._forwarder.providers.allows(lease, self._router, passage.request)
        return lease if is_ready and not self._needs_tracing(passage) else None

    def _must_await_handover(self, lease: Lease, passage: Passage) -> bool:
        """A workspace that is leaving serves only the calls that its running cells may be waiting for."""
        if not (lease.is_leaving or self._workspaces.draining) or self._caller:
            return False
        return not (passage.is_prompt and self._workspaces.at_work_in(self._name))

    def _needs_tracing(self, passage: Passage) -> bool:
        """A host function's call would deadlock if it queued behind the cell that is waiting for it."""
        return not self._is_traced and not passage.is_prompt and bool(self._workspaces.at_work_in(self._name))

    # The queue

    def _queue(self, passage: Passage) -> None:
        heapq.heappush(self._waiting, passage)
        passage.results.add_done_callback(functools.partial(self._note_withdrawal, passage))
        if not self._is_pumping:
            self._is_pumping = True
            self._router.pumps.spawn(self._pump())

    def _note_withdrawal(self, passage: Passage, _: object) -> None:
        """A cancelled call no longer counts against its connection, so such calls must not pile up."""
        if passage.results.cancelled() and not self._router.peer.gone:
            passage.is_withdrawn, passage.request = True, passage.request._replace(params={})
            self._withdrawals += 1
            if 2 * self._withdrawals > len(self._waiting):
                self._withdrawals = 0
                self._waiting = sorted(each for each in self._waiting if not each.is_withdrawn)

    async def _pump(self) -> None:
        while self._waiting:
            try:
                if obstacle := await self._advance():
                    await self._pause(obstacle)
                elif self._waiting:
                    await asyncio.sleep(0)
            except Exception as error:
                while self._waiting:
                    self._settle(heapq.heappop(self._waiting), error)
        self._is_pumping = False

    async def _pause(self, obstacle: ComputerdError) -> None:
        if isinstance(obstacle, NotHere) and not self._router.is_relayed:
            await self._cancel_ahead()
        now, patience = time.monotonic(), self._forwarder.patience_seconds
        while self._waiting and (now - self._waiting[0].arrived > patience or self._router.peer.gone):
            self._settle(heapq.heappop(self._waiting), obstacle)
        if self._waiting:
            waited = now - self._waiting[0].arrived
            await asyncio.sleep(min(max(waited / 4, MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS))

    async def _cancel_ahead(self) -> None:
        """A handover waits for running cells, so a `cancel` goes to them now, and again in its turn."""
        for passage in self._waiting[1:]:
            if passage.request.method == "cancel" and not (passage.went_ahead or passage.is_withdrawn):
                passage.went_ahead = True
                with contextlib.suppress(ComputerdError):
                    await Lane(self._router, self._name, self._caller).start(
                        passage.request, passage.route, True
                    )

    def _settle(self, passage: Passage, error: Exception) -> None:
        self._settled = max(self._settled, passage.serial)
        passage.fail(error)

    async def _advance(self) -> ComputerdError | None:
        """One step towards starting the first call. Returns what stands in its way for now."""
        first, upstream = self._waiting[0], self._upstream
        if refusal := self._router.peer.refusal:
            raise ComputerdError(refusal.code, refusal.message)
        if first.is_withdrawn:
            heapq.heappop(self._waiting)
            return None
        if first.setback:
            if any(serial > first.serial for serial in self._here):
                return first.setback
            if first.serial < self._settled:
                heapq.heappop(self._waiting).fail(first.setback)
                return None
            first.setback = None
        if upstream:
            if upstream.is_usable:
                return await self._send(heapq.heappop(self._waiting), upstream)
            if upstream.may_return_calls:
                return Unreachable(upstream.link.daemon, "it does not answer")
            self._upstream = None
            if upstream.has_moved:
                return self._ask_again(upstream)
        if lease := self._lease_for(first):
            self._start_here(heapq.heappop(self._waiting), lease)
            return None
        return await self._find_owner(first)

    def _ask_again(self, upstream: Upstream) -> ComputerdError:
        if self._ownership.known_owner(self._name) is upstream.link.daemon:
            self._ownership.forget_owner(self._name)
        return NotHere(self._name)

    async def _find_owner(self, first: Passage) -> ComputerdError | None:
        """A relayed call is never relayed again, so there is no loop."""
        is_relayed, ownership = self._router.is_relayed, self._ownership
        try:
            if self._has_moved:
                raise NotHere(self._name)
            found = ownership.held(self._name) or (None if is_relayed else ownership.known_owner(self._name))
            found = found or await ownership.locate(self._name, settle_here=is_relayed)
            if isinstance(found, Lease):
                await self._prepare(found, first)
                return None
            if is_relayed:
                raise NotHere(self._name)
            return await self._connect(found)
        except NotHere as error:
            if not is_relayed:
                return error
            self._has_sent_back = True
            raise ComputerdError(MOVED, error.message) from None

    async def _prepare(self, lease: Lease, first: Passage) -> None:
        if self._must_await_handover(lease, first):
            raise NotHere(self._name)
        await self._forwarder.providers.gathered(lease, self._router)
        if self._needs_tracing(first):
            self.waiting_caller = await self._forwarder.neighbours.trace(self._caller, self._name)
            self._is_traced = True

    async def _connect(self, owner: Daemon) -> ComputerdError | None:
        try:
            link = await self._router.links.to(owner, self._router.peer.transport)
        except Unreachable as error:
            self._ownership.forget_owner(self._name)
            return error
        former, self._former = self._former, None
        is_same = former and former.link is link and former.is_usable
        self._upstream = former if is_same else Upstream(link, self._name, self._caller)
        return None

    # At another daemon

    async def _send(self, passage: Passage, upstream: Upstream) -> ComputerdError | None:
        try:
            if passage.arrived > self._forwarder.closing_since and not self._caller:
                raise ComputerdError("busy", "the daemon is stopping")
            request = await upstream.prepare(passage)
        except Exception as error:
            self._settle(passage, error)
            return None
        if passage.is_withdrawn:
            return None
        if request is None or not upstream.is_usable:
            heapq.heappush(self._waiting, passage)
            return Unreachable(upstream.link.daemon, "it does not answer")
        self._settled = max(self._settled, passage.serial)
        # As on one machine, a daemon that stops waits for cells, but for no client's end of a copy.
        tasks = self._forwarder.chores if passage.is_copy else self._forwarder.sent
        answering = tasks.spawn(self._answer(passage, upstream, [upstream.send(passage, request)]))
        answering.add_done_callback(functools.partial(upstream.forget, passage.serial))
        passage.results.add_done_callback(functools.partial(self._cancel_there, answering, upstream))
        return None

    async def _answer(self, passage: Passage, upstream: Upstream, promise: list[object]) -> None:
        """It holds the promise only while it waits: dropping that is what cancels the call."""
        try:
            results = await upstream.answer(passage, promise.pop())
        except Exception as error:
            if check := self._router.peer.token_check:  # the owner may have hung up because the token ended
                with contextlib.suppress(ComputerdError):
                    await check.before_call()
            return passage.fail(error)
        if results is None:
            if not passage.results.done():
                self._queue(passage)
        else:
            self._succeed(passage, results)

    def _cancel_there(self, answering: "asyncio.Task[None]", upstream: Upstream, _: object) -> None:
        """Pass a cancellation on. A disconnect is none: the owner learns of that when the link ends."""
        if not self._router.peer.gone and answering.cancel():
            upstream.link.has_cancelled = True

    def _succeed(self, passage: Passage, results: rpc.Fields | None) -> None:
        if not passage.is_withdrawn and "failure" not in (results or ()):
            self._router.note_success(self._name, passage)
        if not passage.results.done():
            passage.results.set_result(results)

    # Here

    def _start_here(self, passage: Passage, lease: Lease) -> None:
        keeping, fence = contextlib.ExitStack(), AnswerFence(self._workspaces, lease)
        keeping.enter_context(lease.kept())
        if passage.is_copy:
            lease.copies.add(passage.results)
            passage.results.add_done_callback(lease.copies.discard)
        self._here.add(passage.serial)
        try:
            results = self._forwarder.providers.start(lease, self._router, passage.request)
        except Exception as error:
            results = asyncio.get_running_loop().create_future()
            results.set_exception(error)
        if isinstance(results, asyncio.Future):
            passage.results.add_done_callback(functools.partial(_cancel, results))
        self._forwarder.chores.spawn(self._finish_here(passage, results, fence, keeping))

    async def _finish_here(
        self, passage: Passage, results: rpc.Results, fence: AnswerFence, keeping: contextlib.ExitStack
    ) -> None:
        try:
            with keeping:
                self._succeed(passage, await fence.let_through(passage.request, results))
        except Exception as error:
            if isinstance(error, NotHere | Ended) and passage.may_start_again(error):
                passage.setback = error
                return self._queue(passage)
            passage.fail(error)
        finally:
            self._here.remove(passage.serial)
            if not passage.setback:
                self._settled = max(self._settled, passage.serial)
                passage.fail(ComputerdError("unknown", "the request was cut off, so its outcome is unknown"))


def _cancel(work: "asyncio.Future[rpc.Fields | None]", _: object) -> None:
    work.cancel()
