"""The runtimes: every released version of the guest's JavaScript. A session keeps the one that it began with.

`N.zip` is the `js` folder as runtime N has it, and never changes once it is released. If `js` differs from
the last of those, it is the next runtime. docs/runtimes.md says how to add one.
"""

import hashlib
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from computerd.protocol import records

FOLDER = Path(__file__).parent
JS = FOLDER.parent / "js"
Sources = dict[str, str]  # by path within `js`
# The `digest` of each archive, so that a start need not unpack them.
RELEASED = {1: "e77418f96b15910a", 2: "2a940f2458caeb14", 3: "f2173fbbf03e57d2", 4: "a5ca5e7dcd4b8976"}


@dataclass(frozen=True)
class Differences:
    """How Python treats one runtime."""

    transform: int = 3  # the edition of compiler.py that reads new cells. Stored bytecode must match it
    keeps_replaced: bool = False  # it has no `forgetReplaced`, to drop what a cell's declarations hid
    rendered_characters: int | None = None  # where it cuts the description of an unclonable value
    # What a later runtime does better. A key is a pattern for the errors, message and stack, it explains.
    mended: dict[str, str] = field(default_factory=dict)


_CHILD_PROCESS = {
    r"^The Node module '(node:)?child_process'|^child_process\.(exec|spawn)\w* is not supported": (
        "runs child_process in the container"
    )
}
DIFFERENCES = {
    1: Differences(
        transform=1,
        keeps_replaced=True,
        rendered_characters=104_857,
        mended={
            "^The cell ran out of memory": (
                "frees the old instances of edited modules, and describes a large value in little memory"
            ),
            r"^.*This looks like TypeScript|^Unknown file extension \"\.[cm]?ts\"": "runs TypeScript",
            r"^\w*Function is not available.*\n/": ("lets imported files use the function constructors"),
            r"^File size .* is greater than": "reads a file of any size, in parts or as a stream",
            **_CHILD_PROCESS,
        },
    ),
    2: Differences(transform=2, rendered_characters=104_857, mended=_CHILD_PROCESS),
    3: Differences(transform=2),
}
_NONE = Differences()


def differences(version: int) -> Differences:
    return DIFFERENCES.get(version, _NONE)


def working_sources() -> Sources:
    """In an archive's order, so that freezing them leaves their digest as it is."""
    names = sorted(path.relative_to(JS).as_posix() for path in JS.rglob("*.js"))
    return {name: (JS / name).read_text("utf-8") for name in names}


def bundles() -> Sources:
    """The npm libraries, by the names under which any runtime may require them. See hatch_build.py."""
    return {f"npm/{path.name}": path.read_text("utf-8") for path in (FOLDER.parent / "bundles").glob("*.js")}


def released_sources(version: int) -> Sources:
    with zipfile.ZipFile(FOLDER / f"{version}.zip") as archive:
        return {name: archive.read(name).decode() for name in sorted(archive.namelist())}


def digest(content: object) -> str:
    """Each cell's record holds such digests, so the method may never change."""
    return hashlib.sha256(records.encode(content)).hexdigest()[:16]


def digests(working: Sources) -> dict[int, str]:
    """Of every runtime, oldest first. The working sources are the last one's."""
    last, current = max(RELEASED), digest(working)
    return RELEASED if current == RELEASED[last] else RELEASED | {last + 1: current}
