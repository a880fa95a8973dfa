"""Which paths a glob chooses, as in ripgrep: `*` stays within one name, and `**` spans directories."""

import fnmatch
import re
from collections.abc import Callable

import bracex

from computerd.errors import ComputerdError

MAX_ALTERNATIVES = 100
Part = re.Pattern[str] | None  # for one name of a path. None stands for `**`


def matcher(glob: str) -> Callable[[str], bool]:
    """A glob without a slash is for a file's name, and one with a slash for its path. A leading ! negates."""
    if not glob:
        return lambda path: True
    try:
        alternatives = bracex.expand(glob.removeprefix("!"), limit=MAX_ALTERNATIVES)
    except bracex.ExpansionLimitException:
        raise ComputerdError("invalid", f"The glob has over {MAX_ALTERNATIVES} alternatives.") from None
    patterns, negated = list(map(_parts, alternatives)), glob.startswith("!")
    return lambda path: any(_matches(parts, path.split("/")) for parts in patterns) != negated


def _parts(glob: str) -> list[Part]:
    glob = glob.removeprefix("./").removeprefix("/") if "/" in glob else f"**/{glob}"
    names = (f"{glob}**" if glob.endswith("/") else glob).split("/")
    return [None if name == "**" else re.compile(fnmatch.translate(name)) for name in names]


def _matches(parts: list[Part], names: list[str]) -> bool:
    """It follows every way at once, so many `**` cannot make it backtrack."""
    ends: list[int] | range = [0]  # the numbers of names that the parts so far can cover
    for part in parts:
        if part is None:
            ends = range(ends[0], len(names) + 1)
        elif not (ends := [at + 1 for at in ends if at < len(names) and part.match(names[at])]):
            return False
    return len(names) in ends
