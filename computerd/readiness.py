"""Waiting for a descriptor that asyncio has no transport for."""

import asyncio
import select


def _shows(descriptor: int, events: int) -> bool:
    poll = select.poll()
    poll.register(descriptor, events)
    return bool(poll.poll(0))


def is_readable(descriptor: int) -> bool:
    return _shows(descriptor, select.POLLIN)


def has_hung_up(descriptor: int) -> bool:
    return _shows(descriptor, select.POLLHUP)


async def readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
