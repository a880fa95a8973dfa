"""`fs.glob`: one walk of the tree for all the patterns, going only where some pattern can still match."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum

import bracex

from computerd.errors import GuestError
from computerd.store.files import nodes
from computerd.store.files.errors import Errno
from computerd.store.files.nodes import MAX_PATH_BYTES, Node, Volume
from computerd.store.files.paths import CWD, probe
from computerd.store.files.wildcards import Wildcard, too_complex
from computerd.store.hurried import leave_loop

MAX_PATTERNS = 1000  # after braces are expanded
MAX_BRACES = 64


class Mark(Enum):
    GLOBSTAR = "**"
    END = "the pattern has matched"
    END_IF_DIRECTORY = "the pattern has matched, and ended in a slash"


class Patterns:
    """Patterns laid end to end, a segment to a slot. A state is the slot that the next name must match."""

    def __init__(self, volume: Volume) -> None:
        self._volume = volume
        self.slots: list[Wildcard | Mark] = []
        self.start: set[int] = set()
        self._ends: set[int] = set()
        self._directory_ends: set[int] = set()  # these accept only a directory

    def add(self, segments: list[str], end: Mark, below: Sequence[str] = ()) -> None:
        """`below` are names that come first, and are not patterns."""
        if segments[-1:] == ["**"]:  # a directory and all in it, but not a file of that name
            self.add(segments[:-1], Mark.END_IF_DIRECTORY, below)
            segments = [*segments, "*"]
        first = len(self.slots)
        self._volume.work(len(below))
        self.slots += [Wildcard(name, self._volume.work, literal=True) for name in below]
        for text in segments:
            self._volume.work(1 + len(text) // 8 + len(text) * text.count("[") // 256)
            self.slots.append(Mark.GLOBSTAR if text == "**" else Wildcard(text, self._volume.work))
        (self._ends if end is Mark.END else self._directory_ends).add(len(self.slots))
        self.slots.append(end)
        self._enter(self.start, first)

    def _enter(self, states: set[int], at: int) -> None:
        states.add(at)
        if self.slots[at] is Mark.GLOBSTAR:  # which may match no name at all
            states.add(at + 1)

    def after(self, states: set[int], name: str) -> set[int]:
        """The states that follow these, once `name` has been taken."""
        self._volume.work(len(states) // 8)
        reached: set[int] = set()
        for at in states:
            slot = self.slots[at]
            if isinstance(slot, Wildcard):
                if slot.matches(name):
                    self._enter(reached, at + 1)
            elif slot is Mark.GLOBSTAR and name[0] != ".":
                reached.update((at, at + 1))
        return reached

    def accepts(self, states: set[int], is_directory: bool) -> bool:
        return not states.isdisjoint(self._ends) or (
            is_directory and not states.isdisjoint(self._directory_ends)
        )

    def literals(self, states: set[int]) -> dict[int, str | None]:
        """For each state that wants another name: the only name it takes, or None if it takes many."""
        slots = {at: self.slots[at] for at in states}
        return {
            at: slot.literal if isinstance(slot, Wildcard) else None
            for at, slot in slots.items()
            if isinstance(slot, Wildcard) or slot is Mark.GLOBSTAR
        }


def _expand(patterns: list[str]) -> list[str]:
    expanded: list[str] = []
    for pattern in patterns:
        if len(pattern) > MAX_PATH_BYTES:
            raise too_complex(f"is longer than {MAX_PATH_BYTES} characters")
        if pattern.count("{") > MAX_BRACES:
            raise too_complex(f"has more than {MAX_BRACES} braces")
        try:
            expanded += bracex.expand(pattern.replace("\\", "/"), limit=MAX_PATTERNS)
        except bracex.ExpansionLimitException:
            raise too_complex(f"has more than {MAX_PATTERNS} alternatives") from None
        if len(expanded) > MAX_PATTERNS:
            raise too_complex(f"has more than {MAX_PATTERNS} alternatives")
    return expanded


def _split(pattern: str) -> tuple[str, list[str], Mark]:
    """Where it starts ("", "/" or some "../"), its segments, and how it ends."""
    base = "/" if pattern.startswith("/") else ""
    segments: list[str] = []
    for text in pattern.split("/"):
        if text == ".." and segments:
            if segments.pop() == "**":
                raise GuestError("`**/..` in a glob is not supported in computerd", code="ERR_NOT_SUPPORTED")
        elif text == "..":
            base += "" if base == "/" else "../"
        elif text not in ("", ".") and not (text == "**" and segments[-1:] == ["**"]):
            segments.append(text)
    return base, segments, Mark.END_IF_DIRECTORY if pattern.endswith("/") else Mark.END


def _names(*paths: str) -> list[str]:
    return [name for name in posixpath.normpath(posixpath.join(CWD, *paths)).split("/") if name]


def glob(volume: Volume, patterns: list[str], cwd: str, exclude: list[str]) -> list[tuple[str, Node]]:
    """Each match once, sorted, with its path written as the pattern would have it."""
    leave_loop(volume.db)  # patterns can take long between two statements
    by_base: dict[str, Patterns] = defaultdict(lambda: Patterns(volume))
    for base, segments, end in map(_split, _expand(patterns)):
        if base or segments:
            by_base[base].add(segments, end)
    banned = Patterns(volume)
    for base, segments, end in map(_split, _expand(exclude)):
        banned.add(segments, end, below=_names(cwd, base))
    found: dict[str, Node] = {}
    for base, wanted in by_base.items():
        found.update(_search(volume, wanted, banned, _names(cwd, base), base))
    return sorted(found.items())


def _search(
    volume: Volume, wanted: Patterns, banned: Patterns, start: list[str], base: str
) -> Iterator[tuple[str, Node]]:
    root, bans = probe(volume, "/" + "/".join(start)), banned.start
    if root is None:
        return
    for name in start:
        bans = banned.after(bans, name)
    if wanted.accepts(wanted.start, root.is_directory):
        yield base.rstrip("/") or base or ".", root
    pending = [(base, root, wanted.start, bans)]
    while pending:
        above, directory, states, bans = pending.pop()
        literals = wanted.literals(states)
        volume.work(len(states) // 8)
        for child in _candidates(volume, directory, set(literals.values())):
            shown, inner = above + child.name, child
            volume.work(len(shown) // 256)
            reached, child_bans = wanted.after(states, child.name), bans and banned.after(bans, child.name)
            if not reached or (child_bans and banned.accepts(child_bans, child.is_directory)):
                continue
            matched = wanted.accepts(reached, is_directory=False)
            if child.is_link:  # only a name that the pattern spells out leads through a link
                reached = wanted.after({at for at in literals if literals[at] == child.name}, child.name)
                inner = (probe(volume, child.path) if reached else None) or child
            if matched or wanted.accepts(reached, inner.is_directory):
                yield shown, child
            if inner.is_directory and reached:
                pending.append((shown + "/", inner, reached, child_bans))


def _candidates(volume: Volume, directory: Node, names: set[str | None]) -> list[Node]:
    try:
        if None in names:
            return nodes.children(volume, directory)
        return [child for name in names if name and (child := nodes.find(volume, directory.prefix, name))]
    except Errno as error:
        if error.code != "EACCES":  # as in Node, a folder that may not be read has no matches
            raise
        return []
