"""The state folder: who owns it, and which file holds which workspace."""

import fcntl
import os
import shutil
import unicodedata
from pathlib import Path
from urllib.parse import quote, unquote

from computerd.errors import ComputerdError
from computerd.store import format

MAX_NAME_BYTES = 200
SEGMENT = 200  # an escaped name may be too long for one file name


def check_name(name: str, what: str) -> str:
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES or any(unicodedata.category(c) == "Cc" for c in name):
        rule = f"1 to {MAX_NAME_BYTES} bytes of text without control characters"
        raise ComputerdError("invalid", f"a {what} name is {rule}, which {name[:80]!r} is not")
    return name


class StateFolder:
    """Owning the folder is owning every workspace in it. `claim` is the one place that decides that."""

    def __init__(self, path: Path) -> None:
        self.path = path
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
        for scratch in list(self._workspaces.rglob(f"*{format.SCRATCH_SUFFIX}*")):
            shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink()

    def claim(self, name: str) -> Path:
        """The file of a workspace that this daemon may write."""
        escaped = quote(check_name(name, "workspace"), safe="").replace(".", "%2E")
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
                        size = os.stat(f"{folder}/{file}").st_size
                    except FileNotFoundError:  # closed or deleted just now
                        continue
                    name = unquote(start + escaped)
                    sizes[name] = sizes.get(name, 0) + size
        return dict(sorted(sizes.items()))
