"""The state folder: who owns it, and which file holds which workspace."""

import base64
import contextlib
import fcntl
import os
import shutil
import unicodedata
from pathlib import Path
from urllib.parse import quote, unquote

from computerd.errors import ComputerdError
from computerd.store import adoption_mark, format
from computerd.store.grants_file import GrantsFile

MAX_NAME_BYTES = 200
SEGMENT = 200  # a file name holds 255 bytes, and SQLite's whole path 512


def check_name(name: str, what: str) -> str:
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES or any(unicodedata.category(c) == "Cc" for c in name):
        rule = f"1 to {MAX_NAME_BYTES} bytes of text without control characters"
        raise ComputerdError("invalid", f"a {what} name is {rule}, which {name[:80]!r} is not")
    return name


def _unescape(escaped: str) -> str:
    return base64.b32decode(escaped[1:]).decode() if escaped.startswith("+") else unquote(escaped)


class StateFolder:
    """Holds either workspaces of its own or a cluster's cache. Only one daemon at a time may use it."""

    def __init__(self, path: Path, *, as_cache: bool = False, to_adopt: bool = False) -> None:
        self.path = path
        self.cache_path = path / "cache"
        self._mark = path / "cluster"  # of a cache: the cluster's id, and the folder's own
        self.grants_path = path / "grants.db"
        self._workspaces = path / "workspaces"
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = os.open(path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise ComputerdError("busy", f"another daemon is using the state folder {path}") from None
        try:
            if as_cache:
                self._require_nothing_of_its_own()
            elif not to_adopt:
                self._require_no_cache()
                adoption_mark.require_none(path)
        except ComputerdError:
            os.close(self._lock)
            raise
        self._workspaces.mkdir(mode=0o700, exist_ok=True)
        format.sync(path)
        for scratch in list(self._workspaces.rglob(f"tmp*{format.SCRATCH_SUFFIX}*")):
            shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink()

    def _require_nothing_of_its_own(self) -> None:
        if adoption_mark.is_finished(self.path):
            return
        if self.sizes() or any(GrantsFile(self.grants_path).read()):
            raise ComputerdError(
                "exists",
                f"the state folder {self.path} has workspaces, grants or tokens of its own, which [cluster] "
                "would hide. Move them in with `computerd cluster adopt`, or use another state folder",
            )

    def _require_no_cache(self) -> None:
        if self._mark.exists():
            raise ComputerdError(
                "invalid",
                f"the state folder {self.path} is only a cache of a cluster's workspaces. "
                "Put [cluster] back in the configuration, or use another state folder",
            )

    def mark_as_cache(self, cluster_id: str) -> str:
        """Returns the folder's id, which lasts as long as it serves that cluster."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            marked, folder_id = self._mark.read_text().split()
            if marked == cluster_id:
                return folder_id
        folder_id = os.urandom(16).hex()
        format.write_whole(self._mark, f"{cluster_id} {folder_id}\n".encode())
        return folder_id

    def claim(self, name: str) -> Path:
        """Checks the name, and gives the file that the workspace has on one machine."""
        escaped = quote(check_name(name, "workspace"), safe="").replace(".", "%2E")
        if len(escaped) > SEGMENT:
            escaped = "+" + base64.b32encode(name.encode()).decode()
        segments = [escaped[at : at + SEGMENT] for at in range(0, len(escaped), SEGMENT)]
        return self._workspaces.joinpath(*segments[:-1], f"{segments[-1]}.db")

    def sizes(self) -> dict[str, int]:
        """Every workspace, with its bytes on disk."""
        sizes: dict[str, int] = {}
        for folder, _, files in os.walk(self._workspaces):
            start = "".join(Path(folder).relative_to(self._workspaces).parts)
            for file in files:
                escaped, _, suffix = file.partition(".")
                if suffix in ("db", "db-wal"):
                    try:
                        size, name = os.stat(f"{folder}/{file}").st_size, _unescape(start + escaped)
                        check_name(name, "workspace")
                    except (FileNotFoundError, ValueError, ComputerdError):  # gone just now, or not ours
                        continue
                    sizes[name] = sizes.get(name, 0) + size
        return dict(sorted(sizes.items()))
