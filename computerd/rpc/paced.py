"""The daemon's way to make and to answer calls: at a workspace's pace."""

import asyncio
import contextlib
from types import GeneratorType
from typing import Any, ClassVar

from computerd import rpc
from computerd.protocol.steps import Steps, in_steps
from computerd.rpc.pace import Line, Pace
from computerd.rpc.structs import Fields, Filling, Reading

_NO_ACCOUNT = contextlib.nullcontext()


async def ask(pace: Pace, capability: rpc.Capability, interface: str, method: str, params: Fields) -> Fields:
    """Like `rpc.ask`. It empties `params`, so as not to hold them while a client is slow to answer."""
    request = capability._request(method)

    def fill_and_send() -> Steps[Any]:
        filling = Filling(request, params)
        if filling.left:
            yield from filling.steps()
        pace.charge_message(filling.size)
        return request.send()

    steps, departures = fill_and_send(), pace.departures
    sent = not departures.length and not pace.must_rest and pace.advance(steps)
    promise = sent[0] if sent else await pace.run_in(departures, steps)
    params.clear()
    request = None
    try:
        results = Reading(await promise, rpc.result_shapes[interface, method])
        if results.left:
            await pace.run(results.steps())
    except UnicodeDecodeError as error:
        raise rpc.malformed_answer(error) from None
    pace.charge_message(results.size)
    return results.fields


class Server(rpc.Server):
    """Does a call's work at a workspace's pace. Calls start in the order they arrive."""

    # The methods that only queue or stop work, and so need no rest before they start.
    queueing: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, pace: Pace, arrivals: Line, answers: Line) -> None:
        self._pace = pace
        self._arrivals = arrivals
        self._answers = answers

    async def answer(self, call: rpc.Call) -> None:
        pace = self._pace
        at_once = not self._arrivals.length and (not pace.must_rest or call.method in self.queueing)
        results: Any = call.start() if at_once else in_steps(call.start)
        if type(results) is GeneratorType:
            done = at_once and pace.advance(results)
            results = done[0] if done else await self._take_turn(call, self._arrivals, results)
        pace.charge_message(call.size)
        if isinstance(results, asyncio.Future):
            with self.waiting(call, for_pace=False):
                results = await results
        if results:
            at_once = not self._answers.length and not pace.must_rest
            steps = call.finish(results) if at_once else in_steps(lambda: call.finish(results))
            if steps and not (at_once and pace.advance(steps)):
                await self._take_turn(call, self._answers, steps)
            pace.charge_message(call.size)

    async def _take_turn(self, call: rpc.Call, line: Line, steps: Steps[Any]) -> Any:
        with self.waiting(call, for_pace=True):
            return await self._pace.run_in(line, steps)

    def waiting(self, call: rpc.Call, *, for_pace: bool) -> contextlib.AbstractContextManager[None]:
        """Entered while the call waits: for its turn to work, or else for its handler's future."""
        return _NO_ACCOUNT
