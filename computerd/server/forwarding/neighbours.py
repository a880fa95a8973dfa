"""What daemons ask each other for themselves: both ends of the `Daemon` interface in cluster.capnp."""

import asyncio
from collections.abc import Awaitable, Callable

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.ownership import Daemon
from computerd.server.forwarding.links import Links, Unreachable
from computerd.session.workspaces import Workspaces

ANSWER_SECONDS = 2
ProvideAgain = Callable[[str, str, list[str]], Awaitable[list[str]]]


class Neighbours(rpc.Server):
    interface = "cluster.Daemon"

    def __init__(self, workspaces: Workspaces, links: Links, provide_again: ProvideAgain) -> None:
        self._workspaces = workspaces
        self.links = links
        self._provide_again = provide_again

    @rpc.method
    async def provideAgain_context(self, workspace: str, client: str, modules: list[str]) -> rpc.Fields:
        return {"ended": await self._provide_again(workspace, client, modules)}

    @rpc.method
    def callerOf_context(self, execution: str) -> rpc.Fields:
        found = self._workspaces.running().get(execution)
        return {"caller": found[1].request.caller if found else ""}

    async def provide_again(
        self, daemon: Daemon, workspace: str, client: str, modules: list[str]
    ) -> list[str]:
        """Returns the modules that the client no longer provides. Raises ComputerdError."""
        if daemon.id == self._workspaces.ownership.me.id:
            return await self._provide_again(workspace, client, modules)
        params = {"workspace": workspace, "client": client, "modules": modules}
        ended: list[str] = (await self._ask(daemon, "provideAgain", params)).get("ended", [])
        return ended

    async def trace(self, caller: str, workspace: str) -> str:
        """Which execution of the workspace waits for `caller`, through host functions on any daemons."""
        seen = {""}
        while caller not in seen:
            seen.add(caller)
            if not (found := self._workspaces.running().get(caller)):
                caller = await self._caller_of(caller)
            elif found[0].name == workspace:
                return caller
            else:
                caller = found[1].request.caller
        return ""

    async def _caller_of(self, execution: str) -> str:
        ownership = self._workspaces.ownership
        others = (each for each in ownership.daemons() if each.id != ownership.me.id)
        asking = (self._ask(each, "callerOf", {"execution": execution}) for each in others)
        answers = await asyncio.gather(*asking, return_exceptions=True)
        return max((each["caller"] for each in answers if isinstance(each, dict)), default="")

    async def _ask(self, daemon: Daemon, method: str, params: rpc.Fields) -> rpc.Fields:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                link = await self.links.to(daemon)
                with link.in_use():
                    results = await rpc.ask(link.remote, self.interface, method, params)
        except (TimeoutError, rpc.RpcError):
            raise Unreachable(daemon, "it does not answer") from None
        if "failure" in results:
            raise ComputerdError(**results["failure"])
        return results
