"""`Workspace.sh`."""

import asyncio
import contextlib
import functools
from typing import Any

from computerd import rpc
from computerd.calls.container import request
from computerd.errors import ComputerdError, GuestError
from computerd.protocol import values
from computerd.rpc import Capability, Fields
from computerd.server.api import evals
from computerd.server.api.service import WorkspaceBound
from computerd.server.routing import Fence
from computerd.session import command as commands


class CommandMethods(WorkspaceBound):
    @rpc.method
    def sh_context(
        self,
        timeoutMs: int,
        command: str = "",
        cwd: str = "",
        env: list[Fields] | None = None,
        stdin: bytes = b"",
        watcher: Capability = None,
        **params: Any,
    ) -> "asyncio.Future[Fields] | Fields":
        access = self._access
        self._require_writable_here()
        try:
            request.require_grant(access.workspaces.grants(access.name, access.read_only))
        except GuestError as error:
            raise ComputerdError("denied", error.message) from None
        variables = {each.get("name", ""): each.get("value", "") for each in env or ()}
        given = {"cwd": cwd, "env": variables, "stdin": stdin, "timeoutMs": timeoutMs}
        options = {"packed": values.pack({name: value for name, value in given.items() if value})}
        tell = None if watcher is None else functools.partial(_tell, watcher, access.fence())
        run = functools.partial(commands.run, tell)
        return evals.submit(
            access, self.tasks, "", source=command, input=options, timeoutMs=timeoutMs, run=run, **params
        )


async def _tell(watcher: Capability, fence: Fence | None, stream: str, data: bytes) -> None:
    """The command waits for a slow watcher, as it would for a terminal."""
    with contextlib.suppress(rpc.RpcError, ComputerdError):
        if fence:
            await fence()
        await watcher.output(**{stream: data})
