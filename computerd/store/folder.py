"""The state folder: who owns it, and which file holds which workspace."""

import base64
import fcntl
import os
import shutil
import unicodedata
from pathlib import Path
from urllib.parse import quote, unquote

from computerd.errors import ComputerdError
from computerd.store import format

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
    """Owning the folder is owning every workspace in it. `claim` is the one place that decides that."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.grants_path = path / "grants.db"
        self._workspaces = path / "workspaces"
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = os.open(path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise ComputerdError("busy", f"another daemon is using the state folder {path}") from None
        self._workspaces.mkdir(mode=0o700, exist_ok=True)
        format.sync(path)
        for scratch in list(self._workspaces.rglob(f"tmp*{format.SCRATCH_SUFFIX}*")):
            shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink()

    def claim(self, name: str) -> Path:
        """The file of a workspace that this daemon may write."""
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
