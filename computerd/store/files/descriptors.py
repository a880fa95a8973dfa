"""Files by identity, for the guest's descriptors. The daemon keeps no table of those: they live in the heap.

A file that its own session removes while it is open becomes an *orphan*: a detached file, which goes when
it is closed, and at the latest when the execution that removed it ends.
"""

from computerd.store import chunks
from computerd.store.chunks import CHUNK_BYTES
from computerd.store.files import content, io, nodes
from computerd.store.files.errors import Errno, during
from computerd.store.files.nodes import COLUMNS, ORPHAN, Identity, Node, Volume


def open_file(volume: Volume, path: str, flags: int, mode: int) -> Identity:
    with during("open", path):
        place = io.open_place(volume, path, flags)
        if place.node is None:
            return content.create(
                volume, place.directory, place.name, mode & 0o7777 & ~io.UMASK, b""
            ).identity
        if flags & io.O_TRUNC:
            content.replace(volume, place.node, b"")
        return identity_of(volume, place.node)


def identity_of(volume: Volume, node: Node) -> Identity:
    return volume.mounts.identity(node) if volume.mounts and node.is_mounted else node.identity


def find(volume: Volume, identity: Identity) -> Node:
    if volume.mounts and isinstance(identity[1], str):
        return volume.mounts.identified(volume, identity[1])
    query = f"""SELECT {COLUMNS} FROM nodes
        WHERE id = ? AND created_ms = ? AND (directory IS NOT NULL OR name GLOB '{ORPHAN}*')"""
    row = volume.db.execute(query, identity).fetchone()
    if row is None:
        raise Errno("ESTALE")
    return Node(*row)


def find_file(volume: Volume, identity: Identity) -> Node:
    file = find(volume, identity)
    if file.is_directory:
        raise Errno("EISDIR")
    return file


def read(volume: Volume, file: Node, position: int, length: int) -> bytes:
    """A read of whole chunks gives `chunks.Content`, which the log keeps by reference."""
    first, skipped = divmod(position, CHUNK_BYTES)
    data = content.read_for_log(volume, file, first, -(-(position + length) // CHUNK_BYTES))
    if file.is_mounted:
        volume.grow(len(data))  # the log is about to store it
    return data[skipped : skipped + length] if skipped or len(data) > length else data


def orphans_among(volume: Volume, identities: list[Identity]) -> list[int]:
    """The indexes of those identities whose files this call has made orphans."""
    query = f"SELECT 1 FROM nodes WHERE id = ? AND created_ms = ? AND directory IS NULL AND name = '{ORPHAN}'"
    return [at for at, identity in enumerate(identities) if volume.db.execute(query, identity).fetchone()]


def discard_orphan(volume: Volume, identity: Identity) -> None:
    condition = f"id = ? AND created_ms = ? AND directory IS NULL AND name GLOB '{ORPHAN}*'"
    content.delete(volume, condition, *identity)


def adopt_orphans(volume: Volume, token: str) -> None:
    """Give the new orphans to the execution with this token."""
    statement = "UPDATE OR FAIL nodes SET name = ? WHERE directory IS NULL AND name = ?"
    volume.db.execute(statement, (ORPHAN + token, ORPHAN))


def let_go(volume: Volume, token: str) -> None:
    """Delete the orphans, and release the chunks, that the execution with this token has kept."""
    content.delete(volume, "directory IS NULL AND name IN (?, ?)", token, ORPHAN + token)


def hold_content(volume: Volume, token: str, data: chunks.Content) -> None:
    """Keep the content's chunks until `let_go` is given the token. A mounted file's are stored now."""
    holder = nodes.find(volume, None, token) or content.create(volume, None, token, 0, b"")
    content.append_chunks(volume, holder, chunks.retain(volume.db, data))
