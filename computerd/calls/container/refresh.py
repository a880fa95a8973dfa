"""Brings a checkout up to date with the workspace's file, and makes it ready for a command."""

import os
import sqlite3
import stat
import sys

from computerd.calls.container.checkout import PIECE_BYTES, Checkout, Entry, split
from computerd.calls.container.watch import Names
from computerd.store import chunks
from computerd.store.files import content, nodes
from computerd.store.files.errors import FileError
from computerd.store.files.nodes import Node, Volume

_PIECE_REF_BYTES = PIECE_BYTES // chunks.CHUNK_BYTES * chunks.HASH_BYTES


def refresh(checkout: Checkout, db: sqlite3.Connection, suspects: Names | None, most_bytes: float) -> None:
    """For the database's thread. Raises FileError if the checkout would grow past `most_bytes`."""
    if not checkout.entries:
        checkout.path.mkdir(0o755)
        if os.geteuid() == 0:
            os.chown(checkout.path, *checkout.owner)
        checkout.entries["/"] = {}
    _Refresh(checkout, Volume(db, steps=sys.maxsize), suspects, most_bytes).run()


class _Refresh:
    def __init__(self, checkout: Checkout, volume: Volume, suspects: Names | None, most_bytes: float) -> None:
        self._checkout = checkout
        self._most_bytes = most_bytes
        self._volume = volume
        self._compares_all = suspects is None
        self._is_root = os.geteuid() == 0
        # Directories in which to compare some names, or all. The upper ones come first.
        self._pending: list[tuple[str, set[str] | None]] = (
            [("/", None)] if suspects is None else sorted(suspects.items(), reverse=True)
        )
        self._fixed: dict[str, dict[str, Node]] = {}
        for path, target in checkout.fixed.items():
            prefix, name = split(path)
            mode = stat.S_IFDIR | 0o755 if target is None else stat.S_IFLNK | 0o777
            node = Node(0, prefix, name, mode, 0, 0, 0, 0, 0, b"", target or "")
            self._fixed.setdefault(prefix, {})[name] = node

    def run(self) -> None:
        while self._pending:
            prefix, names = self._pending.pop()
            if prefix in self._checkout.entries:
                self._compare(prefix, names)

    def _compare(self, prefix: str, names: set[str] | None) -> None:
        listing, wanted = self._checkout.entries[prefix], self._wanted(prefix, names)
        differing = []
        for name in names if names is not None else listing.keys() | wanted.keys():
            entry, node = listing.get(name), wanted.get(name)
            if not _agree(entry, node):
                differing.append((name, entry, node))
            if node and node.is_directory and (self._compares_all or not (entry and entry.is_directory)):
                self._pending.append((f"{prefix}{name}/", None))
        if differing:
            with self._checkout.directory(prefix) as directory:
                for name, entry, node in differing:
                    self._replace(prefix, name, directory, entry, node)

    def _wanted(self, prefix: str, names: set[str] | None) -> dict[str, Node]:
        if names is None:
            rows = self._volume.db.execute(
                f"SELECT {nodes.COLUMNS} FROM nodes WHERE directory = ?", (prefix,)
            )
            found = [Node(*row) for row in rows]
        else:
            found = [node for name in names if (node := nodes.find(self._volume, prefix, name))]
        # An imported file may hold any row.
        stored = {
            node.name: node for node in found if node.name not in ("", ".", "..") and "/" not in node.name
        }
        return stored | self._fixed.get(prefix, {})

    def _replace(self, prefix: str, name: str, directory: int, old: Entry | None, node: Node | None) -> None:
        checkout = self._checkout
        stays = bool(old and node and old.is_directory and node.is_directory)
        if old and not stays:
            self._remove(prefix, name)
        if node is None:
            return
        if node.is_directory:
            if not stays:
                os.mkdir(name, dir_fd=directory)
                self._give_away(name, directory)
                checkout.disk_watch.add_later(f"{prefix}{name}/")
            os.chmod(name, stat.S_IMODE(node.mode) | stat.S_IRWXU, dir_fd=directory)
            checkout.note(prefix, name, Entry(node.mode))
            return
        times = round(node.accessed_ms * 1e6), round(node.modified_ms * 1e6)
        if node.is_link:
            os.symlink(node.target, name, dir_fd=directory)
            self._give_away(name, directory)
            os.utime(name, ns=times, dir_fd=directory, follow_symlinks=False)
            entry = Entry.of(os.lstat(name, dir_fd=directory))
            entry.content = node.target.encode()
        else:
            entry = self._write(name, directory, node, times)
        entry.stored = node.id, node.changed_ms
        checkout.note(prefix, name, entry)

    def _write(self, name: str, directory: int, node: Node, times: tuple[int, int]) -> Entry:
        if self._checkout.disk_bytes + node.size > self._most_bytes:
            raise FileError("they take too much room", code="ENOSPC")
        ref = content.reference(self._volume, node)
        file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
        try:
            for at in range(0, len(ref), _PIECE_REF_BYTES):
                piece = memoryview(chunks.read(self._volume.db, ref[at : at + _PIECE_REF_BYTES]))
                while piece:
                    piece = piece[os.write(file, piece) :]
            if self._is_root:
                os.fchown(file, *self._checkout.owner)
            os.fchmod(file, stat.S_IMODE(node.mode))
            os.utime(file, ns=times)
            entry = Entry.of(os.fstat(file))
        finally:
            os.close(file)
        entry.content = ref
        return entry

    def _give_away(self, name: str, directory: int) -> None:
        if self._is_root:
            os.chown(name, *self._checkout.owner, dir_fd=directory, follow_symlinks=False)

    def _remove(self, prefix: str, name: str) -> None:
        checkout = self._checkout
        for above, names in checkout.deepest_first(prefix, name):
            with checkout.directory(above) as directory:
                for each in names:
                    remove = os.rmdir if checkout.entries[above][each].is_directory else os.unlink
                    remove(each, dir_fd=directory)
                    checkout.note(above, each, None)


def _agree(entry: Entry | None, node: Node | None) -> bool:
    if entry is None or node is None:
        return entry is None and node is None
    if node.is_directory:
        return entry.mode == node.mode
    return entry.stored == (node.id, node.changed_ms)


def is_ready(checkout: Checkout) -> bool:
    """Whether `make_ready` has nothing to do."""
    watch = checkout.disk_watch
    return watch.unwatched == set() and watch.is_quiet() and not checkout.shut


def make_ready(checkout: Checkout) -> None:
    """Watch new directories, and give the shut ones their true modes."""
    watch = checkout.disk_watch
    watch.take()  # the refresh's own changes
    try:
        if watch.unwatched is None:
            watch.restart()
        for prefix in checkout.entries if watch.unwatched is None else watch.unwatched:
            if prefix in checkout.entries:
                with checkout.directory(prefix) as directory:
                    watch.add(prefix, directory)
        watch.unwatched = set()
    except OSError:
        watch.close()
    for prefix in sorted(checkout.shut, reverse=True):
        above, name = split(prefix[:-1])
        with checkout.directory(above) as directory:
            os.chmod(name, stat.S_IMODE(checkout.entries[above][name].mode), dir_fd=directory)
