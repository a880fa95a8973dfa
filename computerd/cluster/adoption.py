"""Moves one machine's state folder into a cluster. It blocks, needs no daemon, and changes no data there."""

import contextlib
import dataclasses
import os
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from computerd.cluster import adoption_rows, recovery
from computerd.cluster.archive import Archive
from computerd.cluster.bucket import Bucket
from computerd.cluster.copies import upload
from computerd.cluster.postgres import Postgres
from computerd.errors import ComputerdError
from computerd.store import adoption_mark, copies, format
from computerd.store.failures import explained
from computerd.store.folder import StateFolder, check_name
from computerd.store.grants_file import Granted, GrantsFile, Token

ADMINISTRATORS = ""  # in place of a workspace's name, for administrators' tokens


class Adopted(NamedTuple):
    old_name: str
    name: str
    bytes: int
    has_grants: bool
    tokens: int
    was_there: bool = False  # an earlier run moved it


def open_folder(path: Path) -> StateFolder:
    """No daemon can use it from now until this process ends. Raises ComputerdError if one does."""
    if not (path / "workspaces").is_dir():
        raise ComputerdError("notFound", f"{path} is not a state folder of computerd: give --state-dir")
    try:
        return StateFolder(path, to_adopt=True)
    except ComputerdError as error:
        raise ComputerdError(error.code, f"{error.message}: stop it first") from None


class Adoption:
    def __init__(self, folder: StateFolder, postgres: Postgres, bucket: Bucket, cluster_id: str) -> None:
        self._folder = folder
        self._postgres = postgres
        self._bucket = bucket
        self._mark = adoption_mark.read(folder.path) or adoption_mark.Mark(
            cluster_id, os.urandom(16).hex(), is_finished=False
        )
        if self._mark.cluster != cluster_id:
            advice = f"To move its old state into this one too, remove {folder.path / adoption_mark.NAME}"
            raise ComputerdError("exists", f"{folder.path} has been moved into another cluster. {advice}")
        self._granted, tokens = GrantsFile(folder.grants_path).read()
        self._tokens = defaultdict[str, list[Token]](list)
        for token in tokens:
            if token.expires_at is None or token.expires_at > time.time():
                self._tokens[token.workspace or ADMINISTRATORS].append(token)

    def run(self, renamed: Mapping[str, str], skipped: Collection[str]) -> Iterator[Adopted]:
        """Each workspace, once it is in the cluster. Nothing changes if a name is known to be taken."""
        names, adoption = self._new_names(renamed, skipped), self._mark.adoption
        done = adoption_rows.done(self._postgres, adoption)
        adoption_rows.require_free(self._postgres, [new for old, new in names.items() if old not in done])
        adoption_mark.write(self._folder.path, self._mark)  # first, or what has been moved could go stale
        adoption_rows.discard_staged(self._postgres, adoption)
        for old, new in names.items():
            if old in done:
                yield Adopted(old, new, 0, False, 0, was_there=True)
                continue
            try:
                yield self._move(old, new)
            except (ComputerdError, *copies.FAILURES) as failure:
                with contextlib.suppress(ComputerdError):  # or else the next run does it
                    adoption_rows.discard_staged(self._postgres, adoption)
                raise _stopped_at(old, failure) from None
        adoption_mark.write(self._folder.path, self._mark._replace(is_finished=True))

    def _new_names(self, renamed: Mapping[str, str], skipped: Collection[str]) -> dict[str, str]:
        found = sorted({*self._folder.sizes(), *self._granted, *self._tokens})
        if not found:
            raise ComputerdError("notFound", f"{self._folder.path} has nothing to move: give --state-dir")
        for name in *renamed, *skipped:
            if name == ADMINISTRATORS or name not in found:
                raise ComputerdError("notFound", f"{self._folder.path} has no workspace {name!r}")
        for name in renamed.values():
            check_name(name, "workspace")
        names = {old: renamed.get(old, old) for old in found if old not in skipped}
        for name, count in Counter(names.values()).items():
            if count > 1:
                raise ComputerdError("invalid", f"{count} workspaces would be named {name!r}")
        return names

    def _move(self, old: str, new: str) -> Adopted:
        staged_id, size = None, 0
        if old != ADMINISTRATORS and (file := self._folder.claim(old)).exists():
            staged_id, size = self._store(file)
        granted = self._granted.get(old, Granted())
        tokens = [dataclasses.replace(each, workspace=new or None) for each in self._tokens[old]]
        adoption_rows.publish(self._postgres, self._mark.adoption, old, new, staged_id, granted, tokens)
        return Adopted(old, new, size, granted != Granted(), len(tokens))

    def _store(self, file: Path) -> tuple[str, int]:
        """Returns its id and its size, once the cluster has given the same bytes back."""
        with tempfile.TemporaryDirectory(format.SCRATCH_SUFFIX, dir=file.parent) as scratch:
            copy = Path(scratch, "copy")
            _copy_up_to_date(file, copy)
            expected, size = _digest(copy), copy.stat().st_size
            id, epoch = adoption_rows.stage(self._postgres, self._mark.adoption)
            upload(archive := Archive(self._postgres, self._bucket, id), epoch, copy)
            copy.unlink()
            if head := archive.head():
                recovery.recover(archive, head, copy)
            if not head or _digest(copy) != expected:
                raise ComputerdError("storage", "the cluster gives back another file than it was given")
            return id, size


def _copy_up_to_date(file: Path, copy: Path) -> None:
    """Copy a file with any log that a crash left, and migrate the copy. SQLite never opens the original."""
    shutil.copyfile(file, copy)
    with contextlib.suppress(FileNotFoundError):
        shutil.copyfile(f"{file}-wal", f"{copy}-wal")
    with contextlib.closing(format.connect(copy)) as db:
        if not format.passes_check(db):
            raise ComputerdError("storage", "the workspace's file is damaged: it fails SQLite's check")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # closing would hide a failure


def _digest(file: Path) -> bytes:
    return blake3().update_mmap(file).digest()


def _stopped_at(name: str, failure: Exception) -> ComputerdError:
    error = explained(failure)
    code, message = getattr(error, "code", "storage"), str(error).removesuffix(".")
    what = f"the workspace {name!r}" if name else "the administrators' tokens"
    advice = "Run the command again to go on" + (", with --skip NAME to leave it out" if name else "")
    return ComputerdError(code, f"stopped at {what}: {message}. {advice}")
