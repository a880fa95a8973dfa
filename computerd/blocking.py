"""Blocking work whose errors may reach a client."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, TypeVar

T = TypeVar("T")


async def on_thread(threads: Executor, work: Callable[..., T], *arguments: object) -> T:
    """An error's traceback may come to hold pycapnp's objects, so the thread must not be left holding it."""
    errors: list[Exception] = []

    def run() -> Any:
        try:
            return work(*arguments)
        except Exception as error:
            errors.append(error)

    result: T = await asyncio.get_running_loop().run_in_executor(threads, run)
    if errors:
        raise errors.pop()
    return result
