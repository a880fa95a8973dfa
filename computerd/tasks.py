"""Every task has an owner: a workspace, an execution, the pool or a capability.

`asyncio.TaskGroup` does not fit them. One call's failure must not cancel the others, and a host function
that ignores its cancellation must not keep its owner from ending.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def wait(self, seconds: float | None = None) -> None:
        """For those that are running now."""
        if self._running:
            await asyncio.wait(self._running, timeout=seconds)
