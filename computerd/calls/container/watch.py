"""Which names may have changed, in the workspace's file and on disk. A command then costs what it changes.

Either watch may answer None, which means that every name must be looked at.
"""

import sqlite3
import weakref
from dataclasses import dataclass, field

from inotify_simple import INotify, flags

from computerd.readiness import is_readable
from computerd.store.database import Database

Names = dict[str, set[str]]  # by the prefix of their directory
MAX_NAMES = 100_000
_TRIGGERS = {"INSERT": ["new"], "UPDATE": ["old", "new"], "DELETE": ["old"]}
_ARRIVALS = flags.CREATE | flags.MOVED_TO
_EVENTS = _ARRIVALS | flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.MOVED_FROM | flags.DELETE


@dataclass(slots=True)
class Seen:
    """What inotify saw a command do."""

    names: Names | None = None  # that may have changed
    trees: set[str] = field(default_factory=set)  # the prefixes of directories that were made or moved
    written: set[str] = field(default_factory=set)  # the paths of files that were open for writing


class StoreWatch:
    """Triggers, which last as long as the connection, name each node that changes.

    They call Python through a collation. SQLite expects that a function may fail, and would journal each
    statement, which makes a large write quadratic: see `chunks._HOLD`.
    """

    def __init__(self) -> None:
        self._watched: tuple[weakref.ref[Database], int] | None = None
        self._names: Names | None = None
        self._count = 0

    def is_quiet(self, database: Database) -> bool:
        return self._names == {} and self._watched == (weakref.ref(database), database.epoch)

    def suspect(self, prefix: str, name: str) -> None:
        if prefix and self._names is not None:
            self._names.setdefault(prefix, set()).add(name)
            self._count += 1
            if self._count > MAX_NAMES:
                self._names = None

    def _collate(self, prefix: str, name: str) -> int:
        self.suspect(prefix, name)
        return 0

    def take(self, database: Database, epoch: int, db: sqlite3.Connection) -> Names | None:
        """The names since the last call. In a new epoch they are unknown: a rollback fires no trigger."""
        names, self._names, self._count = self._names, {}, 0
        if self._watched == (weakref.ref(database), epoch):
            return names
        self._watched = weakref.ref(database), epoch
        db.create_collation("suspect", self._collate)
        for event, rows in _TRIGGERS.items():
            body = "SELECT " + ", ".join(f"{row}.directory = {row}.name COLLATE suspect" for row in rows)
            db.execute(
                f"CREATE TEMP TRIGGER IF NOT EXISTS on_{event} AFTER {event} ON nodes BEGIN {body}; END"
            )
        return None


class DiskWatch:
    """inotify, on every directory. The system rations inotify, so a checkout may have to do without."""

    def __init__(self) -> None:
        self.unwatched: set[str] | None = None  # directories that are new to it, or None for all
        self._inotify: INotify | None = None
        self._prefixes: dict[int, str] = {}

    @property
    def is_open(self) -> bool:
        return self._inotify is not None

    def is_quiet(self) -> bool:
        return self._inotify is not None and not is_readable(self._inotify.fileno())

    def restart(self) -> None:
        """Raises OSError. So does `add`."""
        self._inotify = self._inotify or INotify()
        self._prefixes = {}

    def add(self, prefix: str, directory: int) -> None:
        assert self._inotify
        self._prefixes[self._inotify.add_watch(f"/proc/self/fd/{directory}", _EVENTS)] = prefix

    def take(self) -> Seen:
        """What has happened since the last call.

        A write through a hard link changes a file in another directory, and inotify does not tell that
        directory. So if a command could have made a link and removed it again, the names are unknown.
        """
        if not self._inotify:
            return Seen()
        names: Names = {}
        seen, kinds = Seen(names), 0
        for event in self._inotify.read(timeout=0):
            if event.name:  # the rest are about a watched directory itself, as when a scan opens the top one
                kinds |= event.mask
            if event.mask & flags.Q_OVERFLOW:
                seen.names = self.unwatched = None
            elif event.mask & flags.IGNORED:  # its directory has gone
                self._prefixes.pop(event.wd, None)
            elif event.name and (prefix := self._prefixes.get(event.wd)):
                names.setdefault(prefix, set()).add(event.name)
                if event.mask & flags.CLOSE_WRITE:
                    seen.written.add(prefix + event.name)
                elif event.mask & flags.ISDIR and event.mask & _ARRIVALS:
                    seen.trees.add(f"{prefix}{event.name}/")
        if kinds & flags.ISDIR or (kinds & flags.CREATE and kinds & (flags.DELETE | flags.MOVED_TO)):
            seen.names = None
        return seen

    def add_later(self, prefix: str) -> None:
        if self.unwatched is not None:
            self.unwatched.add(prefix)

    def close(self) -> None:
        inotify, self._inotify, self.unwatched = self._inotify, None, None
        if inotify:
            inotify.close()
