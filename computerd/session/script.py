"""A script: an ES module that runs once, in an isolate of its own. It has no log, and no heap to keep."""

from typing import TYPE_CHECKING

from computerd.session.attempt import Attempt, Next
from computerd.session.execution import Execution

if TYPE_CHECKING:
    from computerd.session.workspace import Workspace


async def run(workspace: "Workspace", attempt: Attempt) -> None:
    """It runs even in a full workspace, since it is a way to clean one."""
    await workspace.database.opened()
    attempt.wait(0)
    while not attempt.stopped:
        isolate = await workspace.pool.fresh()
        attempt.on_stop = isolate.kill
        try:
            if not attempt.stopped:
                execution = Execution(workspace, attempt, isolate, workspace.database.epoch)
                if await execution.run() is not Next.RUN_AGAIN:
                    execution.record()
                    return
        finally:
            attempt.on_stop = None
            isolate.kill()
    attempt.refuse(attempt.stopped)
