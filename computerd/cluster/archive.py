"""What the cluster holds of one workspace: its row and commits in PostgreSQL, and its objects. It blocks."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from computerd.cluster import forms
from computerd.cluster.bucket import Bucket
from computerd.cluster.express import Express
from computerd.cluster.forms import Commit, Damaged, Form, Manifest, Origin
from computerd.cluster.postgres import Away, InDoubt, Postgres
from computerd.store.format import PAGE_BYTES
from computerd.store.replication import Ended, moment

T = TypeVar("T")
R = TypeVar("R")
TRANSFERS_OF_JOB = 8  # at once
TRANSFERS = 16  # of all jobs, or each would get too little of the network to meet its deadline
COMMITS_PER_READ = 128
TIDY_SECONDS = 30  # after a commit
DROP_SECONDS = 30
SETTLE_SECONDS, SETTLE_PAUSE_SECONDS = 2.5, 0.05
_transfers = ThreadPoolExecutor(TRANSFERS, "transfer")

_IS_NEXT = "id = %(id)s AND epoch = %(epoch)s AND position = %(position)s - 1 AND stamp = %(previous)s"
_APPEND = f"""
    WITH moved AS (
        UPDATE workspaces SET position = %(position)s, stamp = %(stamp)s, bytes = %(bytes)s,
            tidy_at = least(tidy_at, now() + %(tidy_seconds)s * interval '1 second')
        WHERE {_IS_NEXT} RETURNING id, position, stamp
    )
    INSERT INTO commits SELECT id, position, stamp, %(body)s FROM moved RETURNING true
"""
_EXPRESS_APPEND = Express(
    "append",
    _APPEND,
    {"id": "text"}
    | dict.fromkeys(("epoch", "position", "bytes", "tidy_seconds"), "bigint")
    | dict.fromkeys(("previous", "stamp", "body"), "bytea"),
)
_BEGIN_WITH_COPY = f"""
    UPDATE workspaces SET position = 1, stamp = %(stamp)s, bytes = %(bytes)s,
        copy = %(copy)s, copy_position = 1
    WHERE {_IS_NEXT} RETURNING true
"""
# It writes, and so waits until a synchronous standby has all that it reports.
_FATE = """
    UPDATE workspaces SET bytes = bytes WHERE id = %(id)s RETURNING epoch, position,
        CASE position WHEN %(position)s THEN stamp
        ELSE (SELECT stamp FROM commits WHERE workspace = %(id)s AND position = %(position)s) END
"""
_REPLACE_COPY = """
    UPDATE workspaces SET copy = %(copy)s, copy_position = %(position)s
    WHERE id = %(id)s AND epoch = %(epoch)s AND copy_position = %(was)s RETURNING true
"""
_DROP_COMPACTED = """
    DELETE FROM commits
    WHERE workspace = %(id)s AND position <= (SELECT copy_position FROM workspaces WHERE id = %(id)s)
"""


class Head(NamedTuple):
    """The workspace's row, at one instant."""

    epoch: int
    position: int
    stamp: bytes
    copy: str | None
    copy_position: int


@dataclass(slots=True)
class Shipment:
    """A commit on its way to PostgreSQL."""

    position: int
    stamp: bytes
    values: dict[str, Any]
    made_at: int = field(default_factory=moment)
    doubt: InDoubt | None = None  # set once it has been sent, and no answer came


class Archive:
    def __init__(self, postgres: Postgres, bucket: Bucket, id: str) -> None:
        self.id = id
        self.bucket = bucket
        self.is_abandoned = False  # set from another thread, it ends a long job
        self._postgres = postgres
        self._folder = f"workspaces/{id}/file"

    def head(self) -> Head | None:
        query = "SELECT epoch, position, stamp, copy, copy_position FROM workspaces WHERE id = %s"
        rows = self._postgres.fetch_blocking(query, [self.id])
        return Head(*rows[0]) if rows else None

    def commits_backwards(self, head: Head, after: int) -> Iterator[Commit]:
        """Each is checked against the stamp that the later one names."""
        query = """
            SELECT body FROM commits WHERE workspace = %s AND position > %s AND position <= %s
            ORDER BY position DESC
        """
        position, stamp = head.position, head.stamp
        while position > after:
            start = max(after, position - COMMITS_PER_READ)
            for (body,) in self._postgres.fetch_blocking(query, [self.id, start, position]):
                if forms.checksum(body) != stamp:
                    break
                commit = forms.decode(Commit, body)
                position, stamp = position - 1, commit.previous
                yield commit
            if position > start:
                raise Damaged(f"its commit {position} is missing from PostgreSQL, or is damaged")

    def shipment(self, commit: Commit, *, tidy_now: bool) -> Shipment:
        body, origin = forms.encode(commit), Origin(commit.epoch, commit.position)
        stamp = forms.checksum(body)
        values = self._values(origin, commit.previous, stamp, commit.file_pages)
        values |= {"body": body, "tidy_seconds": 0 if tidy_now else TIDY_SECONDS}
        return Shipment(commit.position, stamp, values)

    def append(self, shipment: Shipment) -> bool:
        """Returns whether the epoch still stands. Of its errors, only InDoubt leaves the fate open."""
        if shipment.doubt:
            return self._settle(_APPEND, shipment.values, shipment.doubt)
        return self._advance(_APPEND, shipment.values)

    async def try_append(self, shipment: Shipment) -> bool:
        """On the loop. Unless it succeeds, `append` must follow."""
        try:
            return await _EXPRESS_APPEND.gives_row(self._postgres, shipment.values)
        except InDoubt as doubt:
            shipment.doubt = doubt
            return False

    def begin_with_copy(self, epoch: int, manifest: Manifest) -> None:
        """For a workspace that has no commit yet. It raises as `append` does."""
        origin = Origin(epoch, 1)
        values = self._values(origin, b"", manifest.stamp, manifest.file_pages)
        self._advance(_BEGIN_WITH_COPY, values | {"copy": self.put(manifest, origin)})

    def replace_copy(self, head: Head, copy: str) -> bool:
        """With one as of `head`, unless the epoch or the copy has changed since."""
        values = {"id": self.id, "copy": copy, "position": head.position}
        values |= {"epoch": head.epoch, "was": head.copy_position}
        return bool(self._postgres.fetch_blocking(_REPLACE_COPY, values, writes=True))

    def drop_compacted(self) -> None:
        """A statement of its own, so that the workspace's row is not locked meanwhile."""
        self._postgres.fetch_blocking(_DROP_COMPACTED, {"id": self.id}, seconds=DROP_SECONDS)

    def expect_objects(self) -> None:
        """Call it before an upload, so that the objects are collected if no commit comes to name them."""
        statement = """
            UPDATE workspaces SET tidy_at = now() + %s * interval '1 second' WHERE id = %s AND tidy_at IS NULL
        """
        self._postgres.fetch_blocking(statement, [TIDY_SECONDS, self.id])

    def put(self, form: Form, origin: Origin, unless: str | None = None) -> str:
        """Returns the object's name. If the object named `unless` has the same content, it is reused."""
        self._require_wanted()
        data = forms.encode(form)
        if unless and forms.is_named(data, unless):
            return unless
        name = forms.object_name(type(form), origin, data)
        self.bucket.put(f"{self._folder}/{name}", data)
        return name

    def get(self, kind: type[Form], name: str) -> Form:
        self._require_wanted()
        key = f"{self._folder}/{name}"
        data = self.bucket.get(key)
        if data is None or not forms.is_named(data, name):
            raise Damaged(f"the object {key} is {'missing' if data is None else 'damaged'}")
        return forms.decode(kind, data)

    def objects(self) -> Iterator[str]:
        return (key.removeprefix(f"{self._folder}/") for key in self.bucket.list(self._folder))

    def remove(self, names: Iterable[str]) -> None:
        self.bucket.delete(f"{self._folder}/{name}" for name in names)

    def _require_wanted(self) -> None:
        if self.is_abandoned:
            raise Ended

    def _values(self, origin: Origin, previous: bytes, stamp: bytes, file_pages: int) -> dict[str, Any]:
        values = {"id": self.id, "epoch": origin.epoch, "position": origin.position}
        return values | {"previous": previous, "stamp": stamp, "bytes": file_pages * PAGE_BYTES}

    def _advance(self, statement: str, values: Mapping[str, Any]) -> bool:
        try:
            if self._postgres.fetch_blocking(statement, values, writes=True):
                return True
        except InDoubt as doubt:
            return self._settle(statement, values, doubt)
        raise Ended

    def _settle(self, statement: str, values: Mapping[str, Any], doubt: InDoubt) -> bool:
        """Find the fate of a statement whose answer was lost, by sending it again.

        It can succeed only once. And if this try is refused, the first cannot succeed later either.
        """
        deadline, fetch = time.monotonic() + SETTLE_SECONDS, self._postgres.fetch_blocking
        while (seconds := deadline - time.monotonic()) > 0:
            try:
                if fetch(statement, values, seconds=seconds):
                    return True
                rows = fetch(_FATE, values, seconds=seconds)
            except Away:
                time.sleep(SETTLE_PAUSE_SECONDS)
                continue
            except Exception:  # which says nothing about the first try
                break
            for epoch, position, stamp in rows:
                if stamp == values["stamp"]:
                    return bool(epoch == values["epoch"])
                if stamp or position < values["position"]:
                    raise Ended
            break  # the workspace has been compacted or deleted since
        raise doubt


def in_parallel(
    work: Callable[[T], R], items: Iterable[T], is_quick: Callable[[T], bool] = lambda _: False
) -> Iterator[R]:
    """The results, in order. Only a few are in memory at once. Quick work needs no thread."""
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            if is_quick(item):
                pending.append(Future())
                pending[-1].set_result(work(item))
            else:
                pending.append(_transfers.submit(work, item))
            if len(pending) > TRANSFERS_OF_JOB:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([each for each in pending if not each.cancel()])  # they use the caller's file
