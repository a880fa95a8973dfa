"""The answers that were too many for their page of a replay. The isolate asks for them as it needs them."""

from collections.abc import Callable

import msgspec

from computerd import rpc
from computerd.isolate.loop import PumpedLoop

Fetch = Callable[[int], dict[int, bytes]]  # the answer to a call, and to some that follow it
_decode = msgspec.msgpack.Decoder(dict[int, bytes]).decode


class LateAnswers:
    """Gives a Fetch that works inside its block. The capability must not outlive the page."""

    def __init__(self, loop: PumpedLoop, answers: rpc.Capability) -> None:
        self._loop = loop
        self._answers = answers

    def __enter__(self) -> Fetch:
        return self._fetch

    def __exit__(self, *_: object) -> None:
        self._answers = None

    def _fetch(self, seq: int) -> dict[int, bytes]:
        if self._answers is None:
            return {}
        return _decode(self._loop.result_of(self._answers.read(seq=seq)).answers)
