"""A file's bytes: its full chunks in `extents`, then its tail.

However a file was written, its chunks are those that `chunks.retain` makes of the whole.
A mounted file has none stored: its bytes come from the host, and nothing changes them.
"""

import stat

from computerd.store import chunks
from computerd.store.chunks import CHUNK_BYTES, HASH_BYTES
from computerd.store.files import nodes
from computerd.store.files.mounts import Mounts
from computerd.store.files.nodes import MAX_ROWS_ON_LOOP, Node, Volume
from computerd.store.hurried import leave_loop

COPY_PIECE_BYTES = 64 * CHUNK_BYTES
MAX_CHUNKS_ON_LOOP = 16


def version(volume: Volume, file: Node) -> bytes:
    """Bytes that change whenever the file's content does, and are equal for equal content."""
    return volume.mounts.reference(file) if volume.mounts and file.is_mounted else reference(volume, file)


def reference(volume: Volume, file: Node, first: int = 0, end: int | None = None) -> bytes:
    """The joined hashes of the file's chunks from `first` up to `end`, or of all its chunks."""
    full = file.size // CHUNK_BYTES
    end = full + 1 if end is None else end
    tail = file.tail if first <= full < end else b""
    if first >= full:
        return tail
    if min(end, full) - first > MAX_CHUNKS_ON_LOOP:
        leave_loop(volume.db)
    query = "SELECT hash FROM extents WHERE node = ? AND position >= ? AND position < ? ORDER BY position"
    return b"".join([row[0] for row in volume.db.execute(query, (file.id, first, end))]) + tail


def read(volume: Volume, file: Node, first: int = 0, end: int | None = None) -> bytes:
    if volume.mounts and file.is_mounted:
        return _read_mounted(volume.mounts, file, first, end)
    return chunks.read(volume.db, reference(volume, file, first, end))


def read_for_log(volume: Volume, file: Node, first: int = 0, end: int | None = None) -> chunks.Content:
    """The same bytes, with their reference, so that the log can share the file's chunks."""
    if volume.mounts and file.is_mounted:
        data = _read_mounted(volume.mounts, file, first, end)
        ref = chunks.reference(data)
    else:
        ref = reference(volume, file, first, end)
        data = chunks.read(volume.db, ref)
    known = chunks.Content(data)
    known.ref = ref
    return known


def _read_mounted(mounts: Mounts, file: Node, first: int, end: int | None) -> bytes:
    if end is None:
        return mounts.read(file)
    return mounts.read_range(file, first * CHUNK_BYTES, min(end * CHUNK_BYTES, file.size))


def create(volume: Volume, directory: str | None, name: str, permissions: int, data: bytes) -> Node:
    volume.grow(len(data))
    ref = chunks.retain(volume.db, data)
    return _insert(volume, directory, name, stat.S_IFREG | permissions, ref, len(data))


def _insert(volume: Volume, directory: str | None, name: str, mode: int, ref: bytes, size: int) -> Node:
    full, tail = _split(ref, size)
    file = nodes.insert(volume, directory, name, mode, size, tail)
    _add_extents(volume, file, 0, full)
    return file


def replace(volume: Volume, file: Node, data: bytes) -> Node:
    volume.grow(len(data))
    return _splice(volume, file, 0, chunks.retain(volume.db, data), len(data))


def put(
    volume: Volume, directory: str, name: str, file: Node | None, mode: int, ref: bytes, size: int
) -> Node:
    """Make a file of these chunks, or give them to `file`. It takes over the caller's hold on them."""
    if file is None:
        return _insert(volume, directory, name, mode, ref, size)
    nodes.set_permissions(volume, file, mode)
    return _splice(volume, file, 0, ref, size)


def append(volume: Volume, file: Node, data: bytes) -> Node:
    if not data:
        return file
    volume.grow(len(data))
    return _append(volume, file, data)


def _append(volume: Volume, file: Node, data: bytes) -> Node:
    ref = chunks.retain(volume.db, chunks.read(volume.db, file.tail) + data)
    return _splice(volume, file, file.size // CHUNK_BYTES, ref, file.size + len(data))


def append_chunks(volume: Volume, file: Node, ref: bytes) -> Node:
    """Append these chunks to a file with no tail, taking over the caller's hold. Each counts as full."""
    return _splice(
        volume, file, file.size // CHUNK_BYTES, ref, file.size + len(ref) // HASH_BYTES * CHUNK_BYTES
    )


def write_at(volume: Volume, file: Node, position: int, data: bytes) -> Node:
    """Only the chunks that change are rewritten. A gap before `position` is filled with zeros."""
    file = nodes.changeable(volume, file)
    if position > file.size:
        file = resize(volume, file, position)
    volume.grow(len(data))
    first, kept = divmod(position, CHUNK_BYTES)
    end = -(-(position + len(data)) // CHUNK_BYTES)
    old = read(volume, file, first, end)
    ref = chunks.retain(volume.db, old[:kept] + data + old[kept + len(data) :])
    if end > file.size // CHUNK_BYTES:
        return _splice(volume, file, first, ref, max(file.size, position + len(data)))
    chunks.release(volume.db, reference(volume, file, first, end))
    statement = "DELETE FROM extents WHERE node = ? AND position >= ? AND position < ?"
    volume.db.execute(statement, (file.id, first, end))
    _add_extents(volume, file, first, ref)
    return _set_end(volume, file, file.size, file.tail)


def resize(volume: Volume, file: Node, size: int) -> Node:
    file = nodes.changeable(volume, file)
    if size <= file.size:
        kept, rest = divmod(size, CHUNK_BYTES)
        tail = chunks.retain(volume.db, read(volume, file, kept, kept + 1)[:rest])
        return _splice(volume, file, kept, tail, size)
    # Padding is one chunk of zeros, held many times. It must still fit as if it were all stored.
    file = append(volume, file, bytes(min(size - file.size, -file.size % CHUNK_BYTES)))
    count = (size - file.size) // CHUNK_BYTES
    if count:
        leave_loop(volume.db)
        volume.grow(count * CHUNK_BYTES)
        volume.work(count)
        zeros = chunks.retain(volume.db, bytes(CHUNK_BYTES))
        chunks.share(volume.db, zeros, count - 1)
        file = append_chunks(volume, file, zeros * count)
    return append(volume, file, bytes(size - file.size))


def copy(volume: Volume, source: Node, directory: str | None, name: str, file: Node | None = None) -> Node:
    """Make a file with the content and mode of `source`, or give that content to `file`."""
    if volume.mounts and source.is_mounted:
        ref, size = _store_mounted(volume, volume.mounts, source)
    else:
        ref, size = reference(volume, source), source.size
        chunks.share(volume.db, ref)
    if file is None:
        return _insert(volume, directory, name, source.mode, ref, size)
    return _splice(volume, file, 0, ref, size)


def _store_mounted(volume: Volume, mounts: Mounts, source: Node) -> tuple[bytes, int]:
    """Store and hold the chunks of a mounted file. Returns their reference and their size."""
    refs, size = [], 0
    with mounts.opened(source) as opened:
        volume.grow(opened.status.st_size)
        # Only the last piece may end within a chunk, even if the host changes the file meanwhile.
        while size % COPY_PIECE_BYTES == 0:
            if not (piece := opened.read(size, min(COPY_PIECE_BYTES, opened.status.st_size - size))):
                break
            refs.append(chunks.retain(volume.db, piece))
            size += len(piece)
    return b"".join(refs), size


def delete(volume: Volume, condition: str, *parameters: object) -> None:
    """Delete the nodes that meet an SQL condition, and let go of their chunks."""
    first_few = f"SELECT size FROM nodes WHERE {condition} LIMIT {MAX_ROWS_ON_LOOP}"
    [(count, size)] = volume.db.execute(f"SELECT count(*), total(size) FROM ({first_few})", parameters)
    if not count:
        return
    if count == MAX_ROWS_ON_LOOP or size > MAX_CHUNKS_ON_LOOP * CHUNK_BYTES:
        leave_loop(volume.db)
    in_nodes = f"node IN (SELECT id FROM nodes WHERE {condition})"
    held = f"""
        SELECT hash, count(*) AS uses FROM (
            SELECT hash FROM extents WHERE {in_nodes} UNION ALL SELECT tail FROM nodes WHERE {condition}
        ) GROUP BY hash"""
    release = f"""UPDATE OR FAIL chunks SET holders = holders - uses FROM ({held}) AS held
        WHERE chunks.hash = held.hash"""
    volume.db.execute(release, parameters * 2)
    volume.db.execute(f"DELETE FROM extents WHERE {in_nodes}", parameters)
    volume.db.execute(f"DELETE FROM nodes WHERE {condition}", parameters)


def _split(ref: bytes, size: int) -> tuple[bytes, bytes]:
    """The full chunks and the tail of `ref`, which ends a file of this size."""
    return (ref[:-HASH_BYTES], ref[-HASH_BYTES:]) if size % CHUNK_BYTES else (ref, b"")


def _add_extents(volume: Volume, file: Node, first: int, ref: bytes) -> None:
    if ref:
        rows = ((file.id, position, digest) for position, digest in enumerate(chunks.hashes(ref), first))
        volume.db.executemany("INSERT INTO extents (node, position, hash) VALUES (?, ?, ?)", rows)


def _splice(volume: Volume, file: Node, first: int, ref: bytes, size: int) -> Node:
    """Replace the chunks from `first` on with `ref`, taking over the caller's hold on it."""
    nodes.changeable(volume, file)
    chunks.release(volume.db, reference(volume, file, first))
    if first < file.size // CHUNK_BYTES:
        volume.db.execute("DELETE FROM extents WHERE node = ? AND position >= ?", (file.id, first))
    full, tail = _split(ref, size)
    _add_extents(volume, file, first, full)
    return _set_end(volume, file, size, tail)


def _set_end(volume: Volume, file: Node, size: int, tail: bytes) -> Node:
    now = volume.now_ms
    statement = "UPDATE OR FAIL nodes SET size = ?, tail = ?, modified_ms = ?, changed_ms = ? WHERE id = ?"
    volume.db.execute(statement, (size, tail, now, now, file.id))
    return file._replace(size=size, tail=tail, modified_ms=now, changed_ms=now)
