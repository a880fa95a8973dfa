"""The modules that the configuration names, and which workspace gets which."""

import asyncio
import dataclasses
import importlib
import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol, TypeVar

import msgspec

from computerd.config import Config, ConfigError, Module
from computerd.hosts import settings
from computerd.hosts.module import HostModule, PythonModule
from computerd.tasks import Tasks

T = TypeVar("T")


class _Server(Protocol):
    async def close(self) -> None:
        """Calls in flight finish first."""


@dataclasses.dataclass(frozen=True)
class _Loaded:
    settings: Module  # without `workspaces`, so a new audience restarts nothing
    of: Callable[[str], HostModule]
    server: _Server | None = None
    forget: Callable[[str], "asyncio.Task[None] | None"] = lambda _: None


_Table = Mapping[str, tuple[re.Pattern[str], Callable[[str], T]]]


class ConfiguredModules:
    def __init__(self) -> None:
        self._loaded: dict[str, _Loaded] = {}
        # Database threads read these, so they are replaced and never changed.
        self._hosts: _Table[HostModule] = {}
        self._sources: _Table[str] = {}
        self._loading = asyncio.Lock()
        self._retiring = Tasks()

    def host_modules(self, workspace: str) -> Mapping[str, HostModule]:
        """A live view, so a reload reaches a cell that is running."""
        return _View(lambda: self._hosts, workspace)

    def source_modules(self, workspace: str) -> Mapping[str, str]:
        return _View(lambda: self._sources, workspace)

    def gives(self, workspace: str, name: str) -> bool:
        return name in self.host_modules(workspace) or name in self.source_modules(workspace)

    async def load(self, config: Config) -> None:
        """Take all of its modules, or raise ConfigError and keep the old. Unchanged ones keep running."""
        async with self._loading:
            loaded: dict[str, _Loaded] = {}
            try:
                await self._load_into(loaded, config)
                self._hosts = {
                    name: (settings.audience(config.modules[name].workspaces), each.of)
                    for name, each in loaded.items()
                }
                self._sources = {
                    name: (settings.audience(each.workspaces), _for_all(each.source))
                    for name, each in config.modules.items()
                    if each.source is not None
                }
                self._loaded, loaded = loaded, self._loaded
            finally:
                self._retire(each for name, each in loaded.items() if each is not self._loaded.get(name))

    async def _load_into(self, loaded: dict[str, _Loaded], config: Config) -> None:
        for name, module in config.modules.items():
            wanted = msgspec.structs.replace(module, workspaces=None)
            try:
                settings.check(module)
                if name in self._loaded and self._loaded[name].settings == wanted:
                    loaded[name] = self._loaded[name]
                elif module.python is not None:
                    loaded[name] = _Loaded(wanted, _for_all(_python(module.python, module)))
                elif module.source is None:
                    loaded[name] = await self._mcp(name, wanted)
            except ValueError as error:
                raise ConfigError(f"modules.{name}: {error}") from None

    async def _mcp(self, name: str, module: Module) -> _Loaded:
        # The SDK takes most of a second to import.
        await asyncio.to_thread(importlib.import_module, "computerd.hosts.mcp_per_workspace")
        from computerd.hosts import mcp_module, mcp_per_workspace

        if module.per_workspace:
            pool = mcp_per_workspace.ServerPool(name, module)
            return _Loaded(module, pool.of, pool, pool.forget)
        server = mcp_module.McpModule(name, module, mcp_module.connector(module))
        loaded = _Loaded(module, _for_all(server), server)
        try:
            if problem := await server.start():
                failure = f"{module.mcp[0]!r} did not start" if module.mcp else "cannot be used"
                raise ValueError(f"the MCP server {failure}: {problem}")
        except BaseException:
            self._retire([loaded])
            raise
        return loaded

    def _retire(self, modules: Iterable[_Loaded]) -> None:
        for each in modules:
            if each.server:
                self._retiring.spawn(each.server.close())

    async def forget(self, workspace: str) -> None:
        """Stop the MCP servers that run for this workspace alone."""
        if stopping := [task for each in self._loaded.values() if (task := each.forget(workspace))]:
            await asyncio.wait(stopping)

    async def close(self) -> None:
        await self.load(Config())
        await self._retiring.wait()


def _for_all(module: T) -> Callable[[str], T]:
    return lambda _workspace: module


def _python(path: str, wanted: Module) -> HostModule:
    try:
        return PythonModule(pkgutil.resolve_name(path), wanted.approve, wanted.call_timeout_ms)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot load {path}: {error!r}") from None


class _View(Mapping[str, T]):
    """What one workspace gets. The rest does not exist for it."""

    def __init__(self, table: Callable[[], _Table[T]], workspace: str) -> None:
        self._table, self._workspace = table, workspace

    def __getitem__(self, name: str) -> T:
        audience, of = self._table()[name]
        if not audience.match(self._workspace):
            raise KeyError(name)
        return of(self._workspace)

    def __iter__(self) -> Iterator[str]:
        return (name for name, (audience, _) in self._table().items() if audience.match(self._workspace))

    def __len__(self) -> int:
        return sum(1 for _ in self)
