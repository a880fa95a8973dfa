"""What each workspace has been granted, and how that combines with the configuration."""

import asyncio
from collections.abc import Callable

import msgspec

from computerd.calls.grants import InForce
from computerd.calls.http_secrets import SecretHeaders
from computerd.config import Config
from computerd.hosts.settings import audience
from computerd.store.grants_file import Granted, GrantStore

CEILINGS = "max_heap_bytes", "max_source_bytes"  # isolates have room for what these were at the start
# Those that can differ between workspaces, and change while the daemon runs. The isolates and the
# listener are set up with the others.
WORKSPACE_LIMITS = (
    *CEILINGS,
    *("timeout_ms", "max_timeout_ms", "call_timeout_ms", "max_queued_evals"),
    *("max_calls", "max_request_bytes", "max_response_bytes"),
    *("max_workspace_bytes", "max_session_cells", "max_session_bytes", "max_attempts", "max_history_bytes"),
)
NOTHING = Granted()


class Granting:
    """Memory changes only once the store has. `on_change` is then given the workspace's name."""

    def __init__(
        self, store: GrantStore, stored: dict[str, Granted], config: Config, on_change: Callable[[str], None]
    ) -> None:
        self._store = store
        store.on_granted = self._take_in
        self._granted = stored
        self._on_change = on_change
        self._changing = asyncio.Lock()
        self.ceilings = config.limits
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._config = config
        self._patterns = {key: audience([key]) for key in config.workspaces if "*" in key}
        # A cache, by name. Workspaces without grants of their own share an entry, under their sections' keys.
        self._in_force: dict[str | tuple[str, ...], InForce] = {}

    def workspaces(self) -> list[str]:
        return [name for name, granted in self._granted.items() if granted != NOTHING]

    def granted(self, name: str) -> Granted:
        return self._granted.get(name, NOTHING)

    def _section_keys(self, name: str) -> tuple[str, ...]:
        """Of the configuration's [workspaces.KEY] that apply to a workspace."""
        matching = [key for key, pattern in self._patterns.items() if pattern.match(name)]
        return (*matching, name) if name in self._config.workspaces else tuple(matching)

    def configured(self, name: str) -> Granted:
        sections = [self._config.workspaces[key] for key in self._section_keys(name)]
        egress = dict.fromkeys(origin for each in sections for origin in each.egress)
        return Granted(tuple(egress), any(each.container for each in sections))

    def in_force(self, name: str) -> InForce:
        entry = name if name in self._granted else self._section_keys(name)
        if entry not in self._in_force:
            own, configured = self.granted(name), self.configured(name)
            limits = dict(own.limits)
            for key in limits.keys() & CEILINGS:  # the daemon may have been restarted with a lower one
                limits[key] = min(limits[key], getattr(self.ceilings, key))
            self._in_force[entry] = InForce(
                tuple(dict.fromkeys(configured.egress + own.egress)),
                configured.container or own.container,
                SecretHeaders(own.headers),
                msgspec.structs.replace(self._config.limits, **limits),
            )
        return self._in_force[entry]

    async def refresh(self) -> None:
        """Learn what other daemons have changed. A new owner does this before it runs anything."""
        if refreshing := self._store.refresh():
            await refreshing

    async def change(self, name: str, change: Callable[[Granted], Granted]) -> bool:
        """Whether the workspace had any grants before."""
        async with self._changing:
            await self.refresh()
            before = self.granted(name)
            after = change(before)
            if name not in self._granted and after == NOTHING:
                return False
            self._granted[name] = before  # if the write fails it may still be on disk, to be ended later
            await self._store.set_granted(name, after)
            return before != NOTHING

    def _take_in(self, name: str, granted: Granted) -> None:
        self._granted[name] = granted
        if granted == NOTHING:
            del self._granted[name]
        self._in_force.pop(name, None)
        self._on_change(name)
