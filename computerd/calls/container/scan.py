"""Finds what a command changed in a checkout, and brings the manifest up to date.

The next refresh compares each changed name with the workspace, and so undoes what was not committed.
"""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from computerd.calls.container.checkout import Checkout, Entry, pieces
from computerd.store import chunks
from computerd.store.files.errors import FileError
from computerd.store.files.nodes import MAX_PATH_BYTES

MAX_CHANGES = 500_000
MAX_NAMED_BYTES = 64 << 20  # of their paths together, each of which is held several times
_STORABLE = stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK  # a pipe or a socket holds nothing


@dataclass(slots=True)
class Change:
    """Either the removal of `old`, or the arrival of `new`, perhaps over an `old` of the same kind."""

    prefix: str
    name: str
    old: Entry | None = None
    new: Entry | None = None
    has_new_content: bool = True
    moved_from: "Change | None" = None  # the removal of the same file
    is_moved: bool = False
    source: Path | None = None  # of the content, if that is not in the checkout
    is_shared: bool = False  # it has hard links, which the workspace cannot hold

    @property
    def path(self) -> str:
        return self.prefix + self.name


def scan(checkout: Checkout) -> list[Change]:
    """Removals, deepest first, and then the rest from the top down. Raises FileError."""
    os.chmod(checkout.path, 0o755)
    seen = checkout.disk_watch.take()
    found = _Scan(checkout, seen.written)
    knows_names = seen.names is not None and not checkout.shut
    if knows_names:
        for prefix, names in (seen.names or {}).items():
            found.look_at(prefix, names)
    if not knows_names or any(change.is_shared for change in found.arrivals):
        found.look_at_all(seen.trees)
    found.match_moves()
    return [each for each in (*found.removals, *found.arrivals) if each.path not in checkout.fixed]


class _Scan:
    def __init__(self, checkout: Checkout, written: set[str]) -> None:
        self._checkout = checkout
        self._written = written
        self._named_bytes = 0
        self.removals: list[Change] = []
        self.arrivals: list[Change] = []

    def look_at_all(self, new_trees: set[str]) -> None:
        """The directories in `new_trees`, and all that are below them, have yet to be watched."""
        pending = [("/", False)]
        while pending:
            prefix, is_new = pending.pop()
            if is_new:
                self._checkout.disk_watch.add_later(prefix)
            pending += [(each, is_new or each in new_trees) for each in self.look_at(prefix, None)]

    def look_at(self, prefix: str, names: set[str] | None) -> list[str]:
        """At some of a directory's names, or all. Returns the prefixes of the directories among them."""
        directories = []
        listing, written = self._checkout.entries[prefix], self._written
        with self._checkout.directory(prefix) as directory:
            for name in sorted(listing.keys() | os.listdir(directory) if names is None else names):
                old = listing.get(name)
                try:
                    found = os.lstat(name, dir_fd=directory)
                except FileNotFoundError:
                    if old:
                        self._note_removal(prefix, name)
                    continue
                if stat.S_ISDIR(found.st_mode):
                    directories.append(f"{prefix}{name}/")
                    if ~found.st_mode & stat.S_IRWXU:
                        os.chmod(name, stat.S_IMODE(found.st_mode) | stat.S_IRWXU, dir_fd=directory)
                    if old and old.mode == found.st_mode:
                        continue
                elif written and prefix + name in written:  # on tmpfs, mmap changes no time
                    written.remove(prefix + name)
                elif old and self._checkout.is_untouched(old, found.st_ctime_ns, found.st_ino):
                    continue
                self._note_arrival(prefix, name, directory, old, found)
        return directories

    def _note_removal(self, prefix: str, name: str) -> None:
        checkout = self._checkout
        for above, names in checkout.deepest_first(prefix, name):
            for each in names:
                self.removals.append(Change(above, each, checkout.entries[above][each]))
                checkout.note(above, each, None)
        checkout.store_watch.suspect(prefix, name)

    def _note_arrival(
        self, prefix: str, name: str, directory: int, old: Entry | None, found: os.stat_result
    ) -> None:
        checkout, new = self._checkout, Entry.of(found)
        _require_storable(prefix + name)
        self._count(prefix + name)
        if old and old.kind != new.kind:
            self._note_removal(prefix, name)
            old = None
        change = Change(prefix, name, old, new, is_shared=found.st_nlink > 1 and not new.is_directory)
        if new.kind == stat.S_IFLNK:
            new.content = os.fsencode(os.readlink(name, dir_fd=directory))
            _require_storable(os.fsdecode(new.content))
        elif new.kind == stat.S_IFREG and old and old.size == new.size:
            new.content = _reference(name, directory)
        checkout.note(prefix, name, new)
        checkout.store_watch.suspect(prefix, name)
        change.has_new_content = not (old and (old.size, old.content) == (new.size, new.content))
        if old and not change.has_new_content and (old.mode, old.modified_ns) == (new.mode, new.modified_ns):
            if not change.is_shared:
                new.stored = old.stored
            return
        if new.kind in _STORABLE:
            self.arrivals.append(change)

    def _count(self, path: str) -> None:
        self._named_bytes += len(path)
        if self._named_bytes > MAX_NAMED_BYTES:
            raise FileError(f"their paths are over {MAX_NAMED_BYTES} bytes together", code="E2BIG")
        if len(self.arrivals) >= MAX_CHANGES:
            raise FileError(f"it changed over {MAX_CHANGES} files", code="E2BIG")

    def match_moves(self) -> None:
        def marks(entry: Entry) -> tuple[int, ...]:
            return entry.mode, entry.inode, entry.size, entry.modified_ns

        gone = {marks(each.old): each for each in self.removals if each.old and each.old.kind == stat.S_IFREG}
        for change in self.arrivals if gone else ():
            assert change.new
            if (removal := gone.pop(marks(change.new), None)) and removal.old:
                # A file that moved with its directory keeps even the time of its last change.
                is_same = self._checkout.is_untouched(removal.old, change.new.changed_ns, change.new.inode)
                if not is_same or removal.path in self._written:
                    with self._checkout.directory(change.prefix) as directory:
                        if _reference(change.name, directory) != removal.old.content:
                            continue
                change.moved_from, removal.is_moved = removal, True


def _reference(name: str, directory: int) -> bytes:
    return b"".join(map(chunks.reference, pieces(name, directory)))


def _require_storable(path: str) -> None:
    try:
        size = len(path.encode())
    except UnicodeEncodeError:
        raise FileError(f"the name {os.fsencode(path)[-200:]!r} is not UTF-8", code="EILSEQ") from None
    if size > MAX_PATH_BYTES:
        raise FileError(f"the path {path[:200]}… is over {MAX_PATH_BYTES} bytes", code="ENAMETOOLONG")
