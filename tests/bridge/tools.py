"""Host functions for tests, served both from a daemon's configuration and by a client."""

import asyncio
import time

import computerd

events = []
active = 0


async def echo(*args):
    """Return the arguments."""
    return args


async def text(size, count=None):
    return "x" * size if count is None else [""] * count


async def fail(message, code=None, path=None):
    raise computerd.GuestError(message, code=code, path=path)


def crash():
    return {}["missing"]


async def odd(kind):
    cycle = []
    cycle.append(cycle)
    return {
        "cycle": cycle,
        "object": object(),
        "set": {1},
        "huge": 2**53,
        "nan": [float("nan")],
        "keys": {1: 2},
    }[kind]


async def overlap():
    global active
    active += 1
    await asyncio.sleep(0.002)
    active -= 1
    return active + 1


async def late(seconds):
    try:
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        events.append("aborted")
        raise
    events.append("landed")


def late_blocking(seconds):
    try:
        for _ in range(round(seconds * 100)):  # an abort lands between two lines
            time.sleep(0.01)
    except asyncio.CancelledError:
        events.append("aborted")
        raise
    events.append("landed")


async def count(up_to):
    try:
        for number in range(up_to):
            events.append(number)
            yield bytes([number])
        raise ValueError("ran dry")
    finally:
        events.append("closed")


def letters():
    yield from "ab"


def whoami():
    call = computerd.current_call()
    return {"id": call.id, "left": call.deadline - time.time()}


async def take_events():
    taken, events[:] = events[:], []
    return taken


async def eval_in(socket, workspace, code):
    async with computerd.connect(socket) as client:
        result = await client.workspace(workspace).repl("inner").eval(code)
    return result.error.kind if result.error else result.value


functions = {
    function.__name__: function
    for function in (
        echo,
        text,
        fail,
        crash,
        odd,
        overlap,
        late,
        late_blocking,
        count,
        letters,
        whoami,
        take_events,
        eval_in,
    )
}
