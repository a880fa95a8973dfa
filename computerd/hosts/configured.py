"""The host modules that the configuration names."""

import contextlib
import pkgutil

from computerd.config import Config, ConfigError
from computerd.hosts.module import HostModule, PythonModule


async def load(config: Config, cleanup: contextlib.AsyncExitStack) -> dict[str, HostModule]:
    modules: dict[str, HostModule] = {}
    for name, module in config.modules.items():
        if module.python:
            try:
                modules[name] = PythonModule(pkgutil.resolve_name(module.python))
            except Exception as error:
                raise ConfigError(f"modules.{name}: cannot load {module.python}: {error!r}") from None
        elif module.mcp:
            from computerd.hosts import mcp_module  # the SDK takes most of a second to import

            modules[name] = await cleanup.enter_async_context(
                mcp_module.serving(name, module.mcp, module.env)
            )
    return modules
