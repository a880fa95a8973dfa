"""Stores a command's changes in the workspace's file.

Only the paths that the command changed are touched, so what a client wrote meanwhile to others stays.
"""

import contextlib
import itertools
import stat
from collections.abc import Iterator

from computerd.calls.container.checkout import Checkout, Entry, pieces, split
from computerd.calls.container.scan import Change
from computerd.protocol import credentials, records, values
from computerd.store import chunks
from computerd.store.files import content, nodes, tree
from computerd.store.files.errors import FileError, during
from computerd.store.files.nodes import DIRECTORY_SIZE, Node, Volume


def new_bytes(changes: list[Change]) -> int:
    written = (each for each in changes if each.has_new_content and not (each.moved_from or each.source))
    return sum(each.new.size for each in written if each.new)


def commit(volume: Volume, checkout: Checkout, changes: list[Change]) -> list[tuple[Entry, int]]:
    """For the database's thread. Returns entries, each with the id of the node that now equals it."""
    storing = _Commit(volume)
    for change in changes:
        storing.detach_if_moved(change)
    for change in changes:
        if change.new is None:
            storing.remove(change)
    for prefix, group in itertools.groupby((each for each in changes if each.new), lambda each: each.prefix):
        storing.make_directories(prefix)
        is_on_disk = prefix in checkout.entries
        with checkout.directory(prefix) if is_on_disk else contextlib.nullcontext() as directory:
            for change in group:
                with during("write", change.path):
                    storing.put(change, directory)
    return storing.stored


class _Commit:
    def __init__(self, volume: Volume) -> None:
        self._volume = volume
        self._moving: dict[str, Node] = {}  # by their new paths
        self._directories = {"/": False}  # those known to exist, and whether each is new
        self.stored: list[tuple[Entry, int]] = []

    def _unchanged(self, change: Change) -> Node | None:
        """The stored node of the changed path, unless a client changed it while the command ran."""
        node = nodes.find(self._volume, change.prefix, change.name)
        return node if node and change.old and change.old.stored == (node.id, node.changed_ms) else None

    def detach_if_moved(self, change: Change) -> None:
        """A moved file keeps its node, so that a cell's open descriptors follow it."""
        if change.moved_from and (node := self._unchanged(change.moved_from)):
            self._volume.db.execute("UPDATE OR FAIL nodes SET directory = NULL WHERE id = ?", (node.id,))
            nodes.touch_directory(self._volume, node.directory)
            self._moving[change.path] = node

    def remove(self, change: Change) -> None:
        """What a client has written there meanwhile stays, and so does a directory that holds any."""
        assert change.old
        if change.old.is_directory:
            node = nodes.find(self._volume, change.prefix, change.name)
            node = node if node and node.is_directory and not nodes.has_children(self._volume, node) else None
        else:
            node = self._unchanged(change)
        if node:
            tree.delete(self._volume, node)

    def make_directories(self, prefix: str) -> None:
        """Store any that are missing: a client may have removed them, and /tmp is at first only on disk."""
        missing = []
        while prefix not in self._directories:
            missing.append(prefix)
            prefix = split(prefix[:-1])[0]
        for each in reversed(missing):
            node = nodes.find(self._volume, *split(each[:-1]))
            if node is None:
                nodes.insert(self._volume, *split(each[:-1]), stat.S_IFDIR | 0o755, DIRECTORY_SIZE)
            elif not node.is_directory:
                raise FileError(f"it wrote in {node.path}, which is no longer a directory", code="ENOTDIR")
            self._directories[each] = node is None

    def put(self, change: Change, directory: int | None) -> None:
        volume, new, place = self._volume, change.new, (change.prefix, change.name)
        assert new
        node = None if self._directories[change.prefix] else nodes.find(volume, *place)
        moving = self._moving.get(change.path)
        if node and (stat.S_IFMT(node.mode) != new.kind or node.is_link or moving):
            if nodes.has_children(volume, node):
                raise FileError(
                    f"it replaced {node.path}, in which a client wrote meanwhile", code="ENOTEMPTY"
                )
            tree.delete(volume, node)
            node = None
        if new.is_directory:
            self._directories[f"{change.path}/"] = node is None
            if node:
                nodes.set_permissions(volume, node, new.mode)
            else:
                nodes.insert(volume, *place, new.mode, DIRECTORY_SIZE)
            return
        if new.kind == stat.S_IFLNK:
            node = nodes.insert(volume, *place, new.mode, new.size, target=new.content.decode())
        elif moving and change.moved_from and change.moved_from.old:
            tree.move(volume, node := moving, *place)
            new.content = change.moved_from.old.content
        elif node and not change.has_new_content:
            is_same = self._unchanged(change) is not None
            nodes.set_permissions(volume, node, new.mode)
            if not is_same:  # the client's content stays
                return
        else:
            new.content = b"".join(self._retained(change, directory))
            node = content.put(volume, *place, node, new.mode, new.content, new.size)
        nodes.set_times(volume, node, volume.now_ms, new.modified_ns / 1e6)
        if not change.is_shared:
            self.stored.append((new, node.id))

    def _retained(self, change: Change, directory: int | None) -> Iterator[bytes]:
        for piece in pieces(change.source or change.name, directory):
            self._volume.grow(len(piece))
            yield chunks.retain(self._volume.db, piece)


def actions(changes: list[Change], seq: int) -> list[records.Action]:
    """For the history: the calls of `fs` that would make the changes. Their numbers lie above a cell's."""
    listed: list[records.Action] = []
    for change in changes:
        if not change.is_moved:
            target, args = _as_call(change)
            packed = values.pack(args)
            if credentials.may_be_in(packed):
                packed = values.pack(credentials.hide(args))
            number = (seq + 1) << 32 | len(listed)
            listed.append(records.Action(number, target, packed, True, values.PACKED_UNDEFINED))
    return listed


def _as_call(change: Change) -> tuple[str, list[object]]:
    old, new, path = change.old, change.new, change.path
    if new is None:
        return "fs.rmdir" if old and old.is_directory else "fs.unlink", [path]
    if change.moved_from:
        return "fs.rename", [change.moved_from.path, path]
    if not change.has_new_content:
        if old and old.mode == new.mode:
            return "fs.utimes", [path]
        return "fs.chmod", [path, stat.S_IMODE(new.mode)]
    if new.kind == stat.S_IFLNK:
        return "fs.symlink", [new.content.decode(), path]
    return ("fs.mkdir", [path]) if new.is_directory else ("fs.writeFile", [path, f"<{new.size} bytes>"])
