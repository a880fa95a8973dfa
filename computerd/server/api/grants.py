"""The methods of the `Workspace` capability that change and show its grants."""

from computerd import fairness, rpc
from computerd.errors import ComputerdError
from computerd.rpc import Fields
from computerd.server.api.service import WorkspaceBound
from computerd.server.grant_changes import GrantChange
from computerd.store.grants_file import Granted

ORIGIN_COST = 500  # checking one takes as long as converting so many bytes


class GrantMethods(WorkspaceBound):
    @rpc.method
    async def grant_context(self, change: str, grant: Fields | None = None) -> None:
        granting, name = self._require_writable_here().granting, self._access.name
        if name == "*":
            raise ComputerdError("invalid", 'a grant is for one workspace: only the configuration knows "*"')
        given = grant or {}
        size = ORIGIN_COST * sum(len(given.get(key, ())) for key in ("egress", "headers", "limits"))
        wanted = await fairness.run(size, GrantChange.read, given, change, granting.ceilings)
        await granting.change(name, lambda own: wanted.applied(own, granting.configured(name)))

    @rpc.method
    def granted_context(self) -> Fields:
        granting, name = self._require_writable_here().granting, self._access.name
        return {"grant": _fields(granting.granted(name)), "configured": _fields(granting.configured(name))}


def _fields(granted: Granted) -> Fields:
    return {
        "egress": list(granted.egress),
        "container": "on" if granted.container else "unchanged",
        "headers": [
            {"origin": origin, "name": name}
            for origin, headers in granted.headers.items()
            for name in headers
        ],
        "limits": [{"name": name, "value": value} for name, value in granted.limits.items()],
    }
