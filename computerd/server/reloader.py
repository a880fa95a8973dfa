"""Takes a changed configuration into use, on SIGHUP or `computerd reload`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING

from computerd import config, logs, rpc
from computerd.config import Config, ConfigError
from computerd.errors import ComputerdError
from computerd.logs import log
from computerd.protocol import credentials
from computerd.server import mounts
from computerd.server.places import Places
from computerd.session.granting import CEILINGS, WORKSPACE_LIMITS
from computerd.session.workspaces import Workspaces

if TYPE_CHECKING:
    from computerd.server.http.listener import HttpListener

# Any other key is read once, by something that lasts as long as the daemon.
RELOADABLE = {
    *("workspaces", "modules", "mounts", "telemetry.log_level"),
    *(f"container.{name}" for name in config.Container.__struct_fields__ if name != "max_commands"),
    *("http.certificate", "http.key", "http.hosts", "http.origins"),
    *(f"limits.{name}" for name in WORKSPACE_LIMITS),
}


class Reloader:
    """The whole file comes into force, or none of it."""

    def __init__(
        self, places: Places, workspaces: Workspaces, load_modules: Callable[[Config], Awaitable[None]]
    ) -> None:
        self._places = places
        self._workspaces = workspaces
        self._load_modules = load_modules
        self._first = workspaces.config
        self._one_at_a_time = asyncio.Lock()
        self.http: HttpListener | None = None

    async def reload(self) -> None:
        """Either outcome is logged. Raises ComputerdError if the old configuration stays."""
        async with self._one_at_a_time:
            if self._workspaces.draining:
                raise ComputerdError("busy", "the daemon is stopping")
            try:
                new = await asyncio.to_thread(self._places.read)
                if keys := list(_needing_restart(self._first, new)):
                    raise ConfigError(f"a restart is needed to change {', '.join(keys)}")
                use_http = await self.http.reread(new.http) if self.http and new.http else lambda: None
                await self._load_modules(new)  # the last step that can fail
            except ConfigError as error:
                reason = credentials.hide_in_code(str(error))
                log.error("kept the old configuration", reason=reason)
                raise ComputerdError("invalid", f"the old configuration stays in force: {reason}") from None
            self._workspaces.configure(new)
            use_http()
            logs.start(new.telemetry.log_level)
            mounts.warn_of_missing(new)
            log.info("reloaded the configuration")

    async def reload_when(self, asked: asyncio.Event) -> None:
        while await asked.wait():
            asked.clear()
            try:
                await self.reload()
            except ComputerdError:
                continue
            except Exception as fault:  # a bad file must never end the daemon
                rpc.log_fault(fault)


def _needing_restart(first: Config, new: Config) -> Iterator[str]:
    yield from _changed(first, new, "")
    for name in CEILINGS:
        if getattr(new.limits, name) > (ceiling := getattr(first.limits, name)):
            yield f"limits.{name} to more than {ceiling}"


def _changed(old: object, new: object, key: str) -> Iterator[str]:
    if key in RELOADABLE or old == new:
        return
    if isinstance(old, config.Section) and isinstance(new, config.Section):
        for name in old.__struct_fields__:
            yield from _changed(getattr(old, name), getattr(new, name), f"{key}.{name}".lstrip("."))
    else:
        yield key
