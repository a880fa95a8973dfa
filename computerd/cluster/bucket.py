"""The cluster's object store: S3, or a folder that all daemons share. Every method blocks."""

import contextlib
import errno
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from obstore import exceptions
from obstore.store import LocalStore, S3Store

from computerd.config import Cluster, ConfigError
from computerd.errors import ComputerdError
from computerd.store.format import sync

CONNECT_TIME = timedelta(seconds=2)
REQUEST_TIME = timedelta(seconds=5)  # for an object of a few MiB
RETRY_TIME = timedelta(seconds=1)  # no try begins after this
REST_SECONDS = 1.0  # after a slow failure, so that those who queued behind it do not each wait as long
_FAILURES = exceptions.BaseError, OSError


class StoreAway(ComputerdError):
    def __init__(self, reason: str) -> None:
        super().__init__("busy", f"the cluster's object storage is unavailable: {reason}")


class Bucket:
    def __init__(self, settings: Cluster) -> None:
        """Raises ConfigError. It does not reach the store yet."""
        self._folder = settings.folder
        self._resting: tuple[float, str] = 0.0, ""
        try:
            if self._folder:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._store = LocalStore(self._folder) if self._folder else _s3(settings)
        except (*_FAILURES, ValueError) as error:
            raise ConfigError(f"cluster.storage: {_reason(error)}") from None

    def check(self) -> None:
        """Raises ComputerdError unless an object can be written and removed."""
        key = f"check-{secrets.token_hex(8)}"
        self.put(key, b"")
        self.delete([key])

    def put(self, key: str, data: bytes) -> None:
        """It is durable on return."""
        with self._explaining():
            if self._folder and not self._folder.is_dir():  # making it anew would split the objects
                raise StoreAway(f"the folder {self._folder} is missing")
            if self._folder and "/" in key:  # obstore would let every user read it
                (self._folder / key.partition("/")[0]).mkdir(mode=0o700, exist_ok=True)
            self._store.put(key, data, use_multipart=False)
            if self._folder:  # obstore syncs nothing
                for part in Path(key), *Path(key).parents:
                    sync(self._folder / part)

    def get(self, key: str) -> bytes | None:
        with self._explaining():
            try:
                return self._store.get(key).bytes().to_bytes()
            except (FileNotFoundError, exceptions.NotFoundError):
                if self._folder and not self._folder.is_dir():
                    raise StoreAway(f"the folder {self._folder} is missing") from None
                return None

    def list(self, folder: str) -> Iterator[str]:
        """The keys in it, at any depth."""
        with self._explaining():
            for page in self._store.list(folder, chunk_size=1000):
                yield from (each["path"] for each in page)

    def list_top(self) -> Iterable[str]:
        """The keys that are in no folder."""
        with self._explaining():
            return [each["path"] for each in self._store.list_with_delimiter()["objects"]]

    def delete(self, keys: Iterable[str]) -> None:
        """A key that is missing is no failure."""
        with self._explaining():
            if self._folder:  # obstore would stop at a missing one
                for key in keys:
                    (self._folder / key).unlink(missing_ok=True)
            elif wanted := [*keys]:
                self._store.delete(wanted)

    def delete_folder(self, folder: str) -> None:
        if self._folder:  # with its directories, and the halves of objects that a crash left
            with self._explaining(), contextlib.suppress(FileNotFoundError):
                shutil.rmtree(self._folder / folder)
        else:
            self.delete(self.list(folder))

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        started, (until, reason) = time.monotonic(), self._resting
        if started < until:
            raise StoreAway(reason)
        try:
            yield
        except _FAILURES as error:
            if os.strerror(errno.ENOSPC) in str(error):
                raise ComputerdError("full", "the cluster's object storage is full") from None
            if time.monotonic() - started >= CONNECT_TIME.total_seconds():
                self._resting = time.monotonic() + REST_SECONDS, _reason(error)
            raise StoreAway(_reason(error)) from None


def _s3(settings: Cluster) -> S3Store:
    given = {
        "endpoint": settings.storage_endpoint,
        "region": settings.storage_region,
        "access_key_id": settings.storage_access_key,
        "secret_access_key": settings.storage_secret_key,
    }
    options: dict[str, Any] = {key: value for key, value in given.items() if value}
    return S3Store.from_url(
        settings.storage,
        # Plain HTTP is used only if the endpoint says so.
        client_options={"allow_http": True, "connect_timeout": CONNECT_TIME, "timeout": REQUEST_TIME},
        retry_config={
            "max_retries": 3,
            "retry_timeout": RETRY_TIME,
            "backoff": {"init_backoff": timedelta(milliseconds=30), "max_backoff": RETRY_TIME, "base": 2},
        },
        **options,
    )


def _reason(error: Exception) -> str:
    """Without the store's address, which a tenant need not learn, or its answer, which may quote a key."""
    text = str(error)
    if code := re.search(r"<Code>(\w+)</Code>", text):
        return f"it answered {code[1]}"
    if status := re.search(r"status code: (\d+[\w ]*)", text):
        return f"it answered {status[1]}"
    if re.search("timed ?out", text, re.IGNORECASE):
        return "it does not answer in time"
    if "error sending request" in text:
        return "it cannot be reached"
    return re.sub(r"https?://\S+", "its address", text.partition("\n")[0])[:200]
