"""The local copies of a cluster's workspaces: a folder for each id, within a budget."""

import asyncio
import contextlib
import os
import shutil
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from computerd.cluster.postgres import Postgres
from computerd.tasks import Tasks

MAX_COPIES = 100_000
RECENT_SECONDS = 300  # `deleted` keeps an id for twice as long
SLACK_SECONDS = 30  # a deletion is dated before it commits
_DELETED_WITHIN = "SELECT id FROM deleted WHERE deleted_at > now() - %s * interval '1 s'"


@dataclass(slots=True)
class _Copy:
    id: str
    bytes: int = 0


class Cache:
    def __init__(self, path: Path, postgres: Postgres, max_bytes: int) -> None:
        self._path = path
        self._postgres = postgres
        self._max_bytes = max_bytes
        self._copies: OrderedDict[str, _Copy] = OrderedDict()  # by name, least recently used first
        self._looked_at = float("-inf")  # when `deleted` last asked
        self._gone: set[str] = set()  # the ids that were found then
        self._removals = Tasks()
        self.used_bytes = 0  # each copy counts as it was at its last release
        self.on_drop: Callable[[str], None] = lambda _: None  # for what else is cached under that name

    def names(self) -> list[str]:
        return list(self._copies)

    async def scan(self) -> None:
        """Take in what an earlier run left."""
        self._path.mkdir(mode=0o700, exist_ok=True)
        found = await asyncio.to_thread(_oldest_first, self._path)
        names = await self._names_of(list(found))
        for id, size in found.items():
            if id in names:
                self._copies[names[id]] = _Copy(id, size)
                self.used_bytes += size
            else:
                self._remove(id)

    def file(self, id: str) -> Path:
        return self._path / id / "workspace.db"

    def use(self, name: str, id: str) -> Path:
        """Where the workspace's file belongs."""
        if name in self._copies and self._copies[name].id != id:
            self.drop(name)
        self._copies.setdefault(name, _Copy(id))
        self._copies.move_to_end(name)
        (self._path / id).mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.file(id)

    def measure(self, name: str) -> None:
        if copy := self._copies.get(name):
            was, copy.bytes = copy.bytes, _size(self._path / copy.id)
            self.used_bytes += copy.bytes - was
            self._copies.move_to_end(name)

    def drop(self, name: str) -> None:
        if copy := self._copies.pop(name, None):
            self.used_bytes -= copy.bytes
            self._remove(copy.id)
        self.on_drop(name)

    def fit(self, in_use: Callable[[str], bool], disk_is_short: bool) -> None:
        budget = self.used_bytes // 2 if disk_is_short else self._max_bytes
        excess_bytes, excess_copies, chosen = self.used_bytes - budget, len(self._copies) - MAX_COPIES, []
        for name, copy in self._copies.items():
            if excess_bytes <= 0 and excess_copies <= 0:
                break
            if not in_use(name):
                chosen.append(name)
                excess_bytes, excess_copies = excess_bytes - copy.bytes, excess_copies - 1
        for name in chosen:
            self.drop(name)

    async def deleted(self) -> list[str]:
        """The names of the copies whose workspaces no longer exist."""
        names = {copy.id: name for name, copy in self._copies.items()}
        now = time.monotonic()
        if (seconds := now - self._looked_at + SLACK_SECONDS) < RECENT_SECONDS:
            gone = self._gone | {id for (id,) in await self._postgres.fetch(_DELETED_WITHIN, [seconds])}
        else:
            gone = names.keys() - await self._names_of(list(names))
        self._looked_at, self._gone = now, gone & names.keys()
        return [names[id] for id in self._gone if self.has(names[id], id)]

    def has(self, name: str, id: str) -> bool:
        return name in self._copies and self._copies[name].id == id

    async def _names_of(self, ids: list[str]) -> dict[str, str]:
        statement = "SELECT id, name FROM workspaces WHERE id = ANY(string_to_array(%s, '/'))"
        return dict(await self._postgres.fetch(statement, ["/".join(ids)])) if ids else {}

    def _remove(self, id: str) -> None:
        """The folder is renamed first, so its name is free at once however long the removal takes."""
        aside = self._path / f"removed-{os.urandom(8).hex()}"
        with contextlib.suppress(OSError):
            (self._path / id).rename(aside)
            self._removals.spawn(asyncio.to_thread(shutil.rmtree, aside, ignore_errors=True))


def _oldest_first(path: Path) -> dict[str, int]:
    folders = sorted((each for each in path.iterdir() if each.is_dir()), key=os.path.getmtime)
    return {each.name: _size(each) for each in folders}


def _size(folder: Path) -> int:
    with contextlib.suppress(OSError):
        return sum(each.stat().st_size for each in os.scandir(folder))
    return 0
