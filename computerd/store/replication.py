"""Where a workspace's commits become durable: on this machine's disk, or in a cluster."""

import itertools
import sqlite3
from pathlib import Path
from typing import Protocol

from computerd.errors import ComputerdError
from computerd.store import format

moment = itertools.count(1).__next__  # orders the events of this process, with no clock


class Ended(ComputerdError):
    """The open workspace can commit no more. The work that gets this was surely not committed."""

    def __init__(self, message: str = "the workspace has moved, or is being recovered: try again") -> None:
        super().__init__("busy", message)


class Replication(Protocol):
    """Makes the commits of one `Database` durable. Its plain methods may block, unless they say otherwise."""

    is_remote: bool  # then the local file is only a cache, and a commit waits for the network
    is_log_long: bool  # then `Database` must checkpoint, since SQLite will not by itself
    expects_bulk: bool  # set it if the next commit brings a piece of something large

    @property
    def path(self) -> Path: ...

    def exists(self) -> bool: ...

    def connect(self) -> sqlite3.Connection:
        """Open the file as of its last durable commit. It is created if need be."""

    def ship(self) -> None:
        """Make durable all that the connection has committed. Call it before any checkpoint.

        If it raises, the database must end. Only the code `unknown` leaves the commit's fate in doubt.
        """

    async def try_ship(self) -> bool:
        """Like `ship`, but from the loop, and only for a small commit. If it gives False, call `ship`."""

    def install(self, finished: Path) -> None:
        """Make a finished file the workspace, wholly or not at all. Raises FileExistsError if it has one."""

    def require_room_for_bulk(self) -> None:
        """Raises ComputerdError if a large commit would fail now."""

    def is_confirmed(self, since: int) -> bool:
        """Whether this daemon is known to have been the owner after that moment. It does not block."""

    async def confirm(self, since: int) -> None:
        """Check that this daemon has been the owner after that moment. Raises ComputerdError if not."""

    def may_be_repaired(self) -> bool:
        """On the loop: the file is damaged. Whether opening the workspace anew is worth a try."""

    def give_up(self) -> None:
        """On the loop: the database has ended, so the workspace must be opened anew."""

    def close(self, is_sound: bool) -> None:
        """The connection has been closed: untouched, if the database had ended or is damaged."""


class OneMachine:
    """SQLite's own sync makes a commit durable, and the state folder's lock makes the daemon the owner."""

    is_remote = is_log_long = expects_bulk = False

    def __init__(self, path: Path) -> None:
        self.path = path

    def exists(self) -> bool:
        return self.path.exists()

    def connect(self) -> sqlite3.Connection:
        return format.connect(self.path)

    def ship(self) -> None:
        pass

    async def try_ship(self) -> bool:
        return True

    def install(self, finished: Path) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        format.install(finished, self.path)

    def require_room_for_bulk(self) -> None:
        pass

    def is_confirmed(self, since: int) -> bool:
        return True

    async def confirm(self, since: int) -> None:
        pass

    def may_be_repaired(self) -> bool:
        return False

    def give_up(self) -> None:
        pass

    def close(self, is_sound: bool) -> None:
        pass
