"""Whole files, into the cluster and out of it. All of it blocks."""

import contextlib
import os
import sqlite3
import tempfile
from pathlib import Path

from computerd.cluster import forms, recovery
from computerd.cluster.archive import Archive, in_parallel
from computerd.cluster.bucket import Bucket
from computerd.cluster.forms import Block, Manifest, Origin
from computerd.cluster.postgres import Postgres
from computerd.errors import ComputerdError
from computerd.store import format
from computerd.store.folder import check_name

BLOCK_BYTES = forms.BLOCK_PAGES * format.PAGE_BYTES
_HEADER = b"SQLite format 3\0" + format.PAGE_BYTES.to_bytes(2)
_RESERVE = """
    INSERT INTO workspaces (name) VALUES (%s)
    ON CONFLICT (name) DO UPDATE SET epoch = nextval('epochs') WHERE workspaces.position = 0
    RETURNING id, epoch
"""


def put_file(postgres: Postgres, bucket: Bucket, name: str, file: Path) -> None:
    """Make a workspace of a trusted file that nobody is writing, wholly or not at all. It needs no daemon.

    The file stays as it is. If it has an older format, it is migrated when the workspace is first opened.
    """
    rows = postgres.fetch_blocking(_RESERVE, [check_name(name, "workspace")])
    if not rows:
        raise ComputerdError("exists", f"the cluster already has a workspace {name!r}")
    [(id, epoch)] = rows
    with contextlib.ExitStack() as stack:
        if Path(f"{file}-wal").exists():
            whole = Path(stack.enter_context(tempfile.TemporaryDirectory(format.SCRATCH_SUFFIX)), "whole")
            with (
                contextlib.closing(format.read_only(file)) as source,
                contextlib.closing(sqlite3.connect(whole)) as target,
            ):
                source.backup(target)
            file = whole
        upload(Archive(postgres, bucket, id), epoch, file)


def get_file(postgres: Postgres, bucket: Bucket, name: str, file: Path) -> None:
    """Write the workspace's file as the cluster holds it now. It needs no daemon, and disturbs no owner."""
    for (id,) in postgres.fetch_blocking("SELECT id FROM workspaces WHERE name = %s", [name]):
        archive = Archive(postgres, bucket, id)
        if (head := archive.head()) and head.position:
            recovery.recover(archive, head, file)
            return
    raise ComputerdError("notFound", f"there is no workspace {name!r}")


def upload(archive: Archive, epoch: int, path: Path) -> None:
    """Make a file that has no log the first copy of a workspace that has no commit."""
    origin = Origin(epoch, 1)
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if file.read(len(_HEADER)) != _HEADER or size % format.PAGE_BYTES:
            raise ComputerdError("storage", "the file is damaged, or is not a computerd workspace")

        def put(offset: int) -> str:
            content = os.pread(file.fileno(), BLOCK_BYTES, offset)
            return archive.put(Block(content if offset else format.in_wal_mode(content)), origin)

        archive.expect_objects()
        blocks = list(in_parallel(put, range(0, size, BLOCK_BYTES)))
    stamp = forms.checksum("".join(blocks).encode())
    archive.begin_with_copy(epoch, Manifest(1, stamp, size // format.PAGE_BYTES, forms.BLOCK_PAGES, blocks))
