"""Rows of the `nodes` table, with the mounts laid over them, and the budgets of one call.

Statements that write to `nodes` say OR FAIL, as `chunks._HOLD` does, since a trigger may be watching them.
"""

import sqlite3
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from computerd.store.files.errors import Errno
from computerd.store.hurried import leave_loop

if TYPE_CHECKING:
    from computerd.store.files.mounts import Mounts

MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 4095
MAX_STEPS = 500_000  # a step is about one row: this holds the database's thread for seconds at most
MAX_ROWS_ON_LOOP = 64  # in one statement, which nothing can interrupt
DIRECTORY_SIZE = 4096
ROW_BYTES = 100  # what a row costs besides its text, roughly
COLUMNS = "id, directory, name, mode, size, accessed_ms, modified_ms, changed_ms, created_ms, tail, target"
BELOW = "directory >= ? AND directory < ?"  # takes Node.subtree
ORPHAN = "orphan"  # begins the name of every file that was removed while open: see descriptors.py
FIRST_MOUNTED_ID = 1 << 52  # far above every row's, and still exact in JavaScript
# A node's id and the time of its creation, since a later node may get the same id.
# A mounted node has text in place of the time: see `Mounts.identity`.
Identity = tuple[int, float | str]
_FIND = f"SELECT {COLUMNS} FROM nodes WHERE directory IS ? AND name = ?"
_CHILDREN = f"SELECT {COLUMNS} FROM nodes WHERE directory = ? ORDER BY name LIMIT ?"
_INSERT = f"INSERT OR FAIL INTO nodes ({COLUMNS}) VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"


@dataclass(slots=True)
class Volume:
    """The filesystem as one call sees it."""

    db: sqlite3.Connection
    now_ms: float = 0
    free_bytes: int = 0
    steps: int = MAX_STEPS
    open_files: Sequence[Identity] = ()  # those that the caller has descriptors for
    mounts: "Mounts | None" = None  # None if nothing is mounted

    def grow(self, size: int) -> None:
        """Charge these bytes to the workspace's free room."""
        self.free_bytes -= size
        if size > 0 and self.free_bytes < 0:
            raise Errno("ENOSPC")

    def work(self, steps: int = 1) -> None:
        """Charge these steps to the call's budget of work."""
        self.steps -= steps
        if self.steps < 0:
            raise Errno("E2BIG")


class Node(NamedTuple):
    id: int
    directory: str
    name: str
    mode: int
    size: int
    accessed_ms: float
    modified_ms: float
    changed_ms: float
    created_ms: float
    tail: bytes
    target: str

    @property
    def identity(self) -> Identity:
        return self.id, self.created_ms

    @property
    def is_mounted(self) -> bool:
        """Such a node has no row. It lies in a mount, or is a directory that only leads to a mount point."""
        return self.id >= FIRST_MOUNTED_ID

    @property
    def path(self) -> str:
        return self.directory + self.name

    @property
    def prefix(self) -> str:
        """The `directory` of its children."""
        return self.path + "/" if self.directory else "/"

    @property
    def subtree(self) -> tuple[str, str]:
        return self.prefix, self.prefix[:-1] + "0"  # "0" follows "/"

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def kind(self) -> str:
        return "directory" if self.is_directory else "symlink" if self.is_link else "file"


def key_of(prefix: str) -> tuple[str, str]:
    """The directory and name of the directory whose children have this prefix."""
    above, slash, name = prefix[:-1].rpartition("/")
    return above + slash, name or "/"


def _steps_for(directory: str) -> int:
    """A row costs more, the longer its path is."""
    return 1 + len(directory) // 256


def find(volume: Volume, directory: str | None, name: str) -> Node | None:
    if volume.mounts and directory and volume.mounts.covers(directory, name):
        volume.work(_steps_for(directory))
        return volume.mounts.find(volume, directory, name)
    return find_stored(volume, directory, name)


def find_stored(volume: Volume, directory: str | None, name: str) -> Node | None:
    volume.work(_steps_for(directory or ""))
    row = volume.db.execute(_FIND, (directory, name)).fetchone()
    return None if row is None else Node._make(row)


def children(volume: Volume, parent: Node) -> list[Node]:
    """In order of name."""
    stored = [] if parent.is_mounted else _stored_children(volume, parent)
    if volume.mounts is None or not (names := volume.mounts.names(volume, parent.prefix)):
        return stored
    shown = [node for name, _ in names if (node := find(volume, parent.prefix, name))]
    shown += [node for node in stored if not volume.mounts.covers(node.directory, node.name)]
    return sorted(shown, key=lambda node: node.name)


def _stored_children(volume: Volume, parent: Node) -> list[Node]:
    each = _steps_for(parent.prefix)
    rows = volume.db.execute(_CHILDREN, (parent.prefix, MAX_ROWS_ON_LOOP)).fetchall()
    if len(rows) == MAX_ROWS_ON_LOOP:
        leave_loop(volume.db)
        rows = volume.db.execute(_CHILDREN, (parent.prefix, volume.steps // each + 1)).fetchall()
    volume.work(1 + each * len(rows))
    return list(map(Node._make, rows))


def has_children(volume: Volume, node: Node) -> bool:
    """For a node that is in no mount. A mount point counts as empty: it is busy whatever it holds."""
    if volume.mounts and volume.mounts.leads_to_point(node.directory, node.name):
        return not volume.mounts.is_read_only(node.directory, node.name)
    query = "SELECT 1 FROM nodes WHERE directory = ? LIMIT 1"
    return volume.db.execute(query, (node.prefix,)).fetchone() is not None


def mount_of(volume: Volume, directory: str) -> str | None:
    """The mount that the names in this directory belong to."""
    return volume.mounts.point_above(directory) if volume.mounts else None


def require_writable(volume: Volume, directory: str, name: str) -> None:
    if volume.mounts and volume.mounts.is_read_only(directory, name):
        raise Errno("EROFS")


def changeable(volume: Volume, node: Node) -> Node:
    """The node, with a row that may be changed. A directory that only led to a mount point gets one now."""
    if not node.is_mounted:
        return node
    require_writable(volume, node.directory, node.name)
    if find_stored(volume, node.directory, node.name):  # a stored file, which the directory hides
        raise Errno("EROFS")
    return insert(volume, node.directory, node.name, node.mode, node.size)


def prepare_place(volume: Volume, directory: str, name: str) -> None:
    """Check that a node may take this name, and make sure that its directory has a row."""
    if volume.mounts:
        require_writable(volume, directory, name)
        if volume.mounts.covers(*key_of(directory)) and (parent := find(volume, *key_of(directory))):
            changeable(volume, parent)


def insert(
    volume: Volume,
    directory: str | None,
    name: str,
    mode: int,
    size: int,
    tail: bytes = b"",
    target: str = "",
) -> Node:
    """With no directory, the node is detached: no path leads to it."""
    path_bytes = len(f"{directory or ''}{name}".encode())
    if path_bytes > MAX_PATH_BYTES:
        raise Errno("ENAMETOOLONG")
    if directory is not None:
        prepare_place(volume, directory, name)
        volume.grow(ROW_BYTES + 2 * path_bytes + len(target))  # the path is in the index too
        touch_directory(volume, directory)
    now = volume.now_ms
    row = (directory, name, mode, size, now, now, now, now, tail, target)
    return Node._make((volume.db.execute(_INSERT, row).lastrowid, *row))


def orphan_if_within(volume: Volume, identity: Identity, root: Node) -> None:
    """Detach the node with this identity, if it is `root` or lies below `root`."""
    volume.work()
    statement = f"""UPDATE OR FAIL nodes SET directory = NULL, name = ?
        WHERE id = ? AND created_ms = ? AND (id = ? OR {BELOW})"""
    volume.db.execute(statement, (ORPHAN, *identity, root.id, *root.subtree))


def touch_directory(volume: Volume, prefix: str) -> None:
    statement = (
        "UPDATE OR FAIL nodes SET modified_ms = ?1, changed_ms = ?1 WHERE directory = ?2 AND name = ?3"
    )
    volume.db.execute(statement, (volume.now_ms, *key_of(prefix)))


def set_permissions(volume: Volume, node: Node, mode: int) -> None:
    change = (stat.S_IFMT(node.mode) | mode & 0o7777, volume.now_ms, changeable(volume, node).id)
    volume.db.execute("UPDATE OR FAIL nodes SET mode = ?, changed_ms = ? WHERE id = ?", change)


def set_times(volume: Volume, node: Node, accessed_ms: float, modified_ms: float) -> None:
    statement = "UPDATE OR FAIL nodes SET accessed_ms = ?, modified_ms = ?, changed_ms = ? WHERE id = ?"
    volume.db.execute(statement, (accessed_ms, modified_ms, volume.now_ms, changeable(volume, node).id))
