"""The file that says that a state folder has been moved into a cluster, so that nobody serves both."""

from pathlib import Path
from typing import NamedTuple

from computerd.errors import ComputerdError
from computerd.store import format

NAME = "adopted"
EXPLANATION = (
    "`computerd cluster adopt` has copied this folder's workspaces, grants and tokens into a cluster.\n"
    "They are still here as they were then. To serve that old state on one machine, remove this file.\n"
)


class Mark(NamedTuple):
    cluster: str  # its id
    adoption: str  # an id, under which the cluster records what it has taken from here
    is_finished: bool


def read(folder: Path) -> Mark | None:
    try:
        cluster, adoption, state = (folder / NAME).read_text().partition("\n")[0].split()
    except FileNotFoundError:
        return None
    except ValueError:
        raise ComputerdError("storage", f"{folder / NAME}, which marks a moved folder, is damaged") from None
    return Mark(cluster, adoption, state == "finished")


def write(folder: Path, mark: Mark) -> None:
    state = "finished" if mark.is_finished else "begun"
    format.write_whole(folder / NAME, f"{mark.cluster} {mark.adoption} {state}\n{EXPLANATION}".encode())


def is_finished(folder: Path) -> bool:
    return bool((mark := read(folder)) and mark.is_finished)


def require_none(folder: Path) -> None:
    if mark := read(folder):
        advice = "Serve it with [cluster]" if mark.is_finished else "Run `computerd cluster adopt` again"
        moved = "has been moved" if mark.is_finished else "is partly moved"
        raise ComputerdError(
            "invalid",
            f"the state folder {folder} {moved} into a cluster. {advice}. "
            f"To serve its old state apart from the cluster, remove {folder / NAME}",
        )
