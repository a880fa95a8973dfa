"""A module that runs once for each workspace is started when its functions must first be known."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from computerd.errors import GuestError
from computerd.hosts.module import HostModule
from computerd.tasks import Tasks


def _unlisted(modules: Mapping[str, HostModule], names: Iterable[object]) -> list[Any]:
    """The modules among `names` whose server has not yet listed its functions."""
    hosts = {name for name in names if isinstance(name, str) and name.startswith("ws:")}
    return [module for module in map(modules.get, hosts) if not getattr(module, "listed", True)]


async def list_all(modules: Mapping[str, HostModule]) -> None:
    """One that does not start is left with no functions. Importing it says why."""
    if unlisted := _unlisted(modules, modules):
        await asyncio.gather(*(module.list_functions() for module in unlisted), return_exceptions=True)


class ModuleStarts:
    """The starts that one execution's imports wait for."""

    def __init__(self, modules: Mapping[str, HostModule]) -> None:
        self._modules = modules
        self._imports = Tasks()
        self._starts = Tasks()

    def before_import(
        self, target: str, args: list[Any], answer: Callable[[], "asyncio.Future[Any]"]
    ) -> "asyncio.Future[Any]":
        checks_many = target == "import.changed"
        requests = args if checks_many else [args]
        names = (each[1] for each in requests if isinstance(each, list) and len(each) > 1)
        unlisted = _unlisted(self._modules, names)
        if not unlisted:
            return answer()
        starts = [self._starts.spawn(module.list_functions()) for module in unlisted]

        async def start_and_answer() -> Any:
            for outcome in await asyncio.gather(*starts, return_exceptions=True):
                if isinstance(outcome, asyncio.CancelledError):
                    raise GuestError("The import was aborted as its cell ended", code="ABORT_ERR")
                if outcome and not checks_many:
                    raise outcome
            return await answer()

        return self._imports.spawn(start_and_answer())

    def abort(self) -> None:
        """The servers go on starting, and the imports fail."""
        self._starts.cancel()
