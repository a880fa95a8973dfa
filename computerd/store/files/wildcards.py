"""Matching one name against one segment of a glob, without backtracking.

Matching carries the set of positions that the pattern so far can reach, as the bits of an integer.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from computerd.errors import GuestError

MAX_NESTING = 16

_NAMED_CLASSES: dict[str, Callable[[str], bool]] = {
    "alnum": str.isalnum,
    "alpha": str.isalpha,
    "ascii": str.isascii,
    "blank": lambda char: char in " \t",
    "cntrl": lambda char: char < " " or "\x7f" <= char <= "\x9f",
    "digit": str.isdecimal,
    "graph": lambda char: char.isprintable() and not char.isspace(),
    "lower": str.islower,
    "print": str.isprintable,
    "punct": lambda char: char.isprintable() and not char.isalnum() and not char.isspace(),
    "space": str.isspace,
    "upper": str.isupper,
    "word": lambda char: char.isalnum() or char == "_",
    "xdigit": lambda char: char in "0123456789abcdefABCDEF",
}
_NAMED = rf"\[:(?:{'|'.join(_NAMED_CLASSES)}):\]"
_TOKEN = re.compile(rf"[?*+@!]\(|\[[!^]?+\]?+(?>{_NAMED}|[^\]])*+\]|.", re.DOTALL)
_MEMBER = re.compile(rf"({_NAMED})|(.)(?:-(.))?", re.DOTALL)


class Group(NamedTuple):
    operator: str  # one of ? * + @ !
    choices: list[list["Token"]]


Token = str | Group  # "*", "?", a class in brackets, or one literal character


def too_complex(why: str) -> GuestError:
    return GuestError(f"The glob pattern {why}", name="RangeError", code="ERR_OUT_OF_RANGE")


def _parse(text: str) -> list[Token]:
    open_groups = [Group("@", [[]])]
    for token in _TOKEN.findall(text):
        choices = open_groups[-1].choices
        if len(token) == 2 and token[1] == "(":
            open_groups.append(Group(token[0], [[]]))
            if len(open_groups) > MAX_NESTING + 1:
                raise too_complex(f"nests more than {MAX_NESTING} groups")
        elif token == "|" and len(open_groups) > 1:
            choices.append([])
        elif token == ")" and len(open_groups) > 1:
            closed = open_groups.pop()
            open_groups[-1].choices[-1].append(closed)
        else:
            choices[-1].append(token)
    tokens = open_groups[0].choices[0]
    for unclosed in open_groups[1:]:  # was no group after all
        tokens.append(unclosed.operator)
        for index, choice in enumerate(unclosed.choices):
            tokens += ["|" if index else "(", *choice]
    return tokens


def _in_class(token: str, char: str) -> bool:
    negated = token[1] in "!^"
    return negated != any(
        _NAMED_CLASSES[named[2:-2]](char) if named else low <= char <= (high or low)
        for named, low, high in _MEMBER.findall(token, 1 + negated, len(token) - 1)
    )


class Wildcard:
    def __init__(self, text: str, work: Callable[[int], None], *, literal: bool = False) -> None:
        self.literal = text if literal or re.search(r"[*?\[(]", text) is None else None
        self._tokens = _parse(text) if self.literal is None else []
        self._work = work
        self._effort = 0
        self._name = ""

    def matches(self, name: str) -> bool:
        if self.literal is not None:
            return name == self.literal
        self._name = name
        return bool(self._sequence(self._tokens, 1) >> len(name) & 1)

    def _spend(self, effort: int) -> None:
        """Charge the call's budget, so that a costly pattern ends in E2BIG instead of running for minutes."""
        self._effort += effort
        if self._effort >= 32:  # about what reading a row costs
            steps, self._effort = divmod(self._effort, 32)
            self._work(steps)

    def _onward(self, positions: int) -> int:
        """Every position from the first of these on. No wildcard may take a name's leading dot."""
        if self._name[0] == ".":
            positions &= ~1
        return (2 << len(self._name)) - (positions & -positions) if positions else 0

    def _each(self, positions: int) -> list[int]:
        self._spend(1 + positions.bit_length() // 8)
        return [at for at in range(positions.bit_length()) if positions >> at & 1]

    def _sequence(self, tokens: list[Token], positions: int) -> int:
        """The positions in the name at which these tokens can end, if they start at any of `positions`."""
        self._spend(1)
        for token in tokens:
            if not positions:
                break
            self._spend(1)
            if isinstance(token, Group):
                positions = self._group(token, positions)
            elif token == "*":
                positions = self._onward(positions)
            elif token == "?":
                positions = (positions & self._onward(positions)) << 1 & (2 << len(self._name)) - 1
            else:
                positions = self._character(token, positions)
        return positions

    def _character(self, token: str, positions: int) -> int:
        name, found = self._name, 0
        if len(token) > 1 and token != "[.]":
            for at in self._each(positions & self._onward(positions)):
                self._spend(len(token))
                if at < len(name) and _in_class(token, name[at]):
                    found |= 1 << at
        else:
            char, at = token[len(token) // 2], -1
            while (at := name.find(char, at + 1)) >= 0:
                found |= 1 << at
            self._spend(found.bit_count() // 2)
        return (positions & found) << 1

    def _choice(self, group: Group, positions: int) -> int:
        reached = 0
        for choice in group.choices:
            reached |= self._sequence(choice, positions)
        return reached

    def _group(self, group: Group, positions: int) -> int:
        if group.operator == "!":
            reached = 0
            for at in self._each(positions):
                reached |= self._onward(1 << at) & ~self._choice(group, 1 << at)
            return reached
        reached = fresh = self._choice(group, positions)
        while fresh and group.operator in "*+":
            fresh = self._choice(group, fresh) & ~reached
            reached |= fresh
        return reached | positions if group.operator in "?*" else reached
