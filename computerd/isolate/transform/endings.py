"""Which last statements give a cell its value. The engine works out that value, as `eval` would."""

import re
from collections.abc import Callable

from tree_sitter import Node

from .edits import Edit
from .outline import outline
from .plan import Check
from .strides import LONG_CHARACTERS

# Given the last statement and its text: None if it has no value, or else the edits that the text needs.
Ending = Callable[[Node, str, Check], list[Edit] | None]

# No loop: its value would be whatever its last turn left, such as the whole Map that it fills.
_BRANCHING = frozenset({"if_statement", "try_statement", "switch_statement", "statement_block"})
_STARTS_AS_AN_OBJECT = re.compile(r"\{\s*+[\w$]++\s*+[,:]")
_CATCH = re.compile(rb"catch(?<!\wcatch)\b")
_CATCH_HEAD = re.compile(rb"catch(?<![\w$]catch)\s*+(?:\([^()]*+\)\s*+)?\{")


def expressions(statement: Node, _text: str, _check: Check) -> list[Edit] | None:
    return [] if statement.type == "expression_statement" else None


def expressions_and_branches(statement: Node, text: str, check: Check) -> list[Edit] | None:
    # `{ a, b }` was meant as an object, and `b` would be a wrong answer.
    if _STARTS_AS_AN_OBJECT.match(text) and check(f"({text})") is None:
        return None
    while statement.type == "labeled_statement":
        statement = statement.named_children[-1]
    if statement.type not in _BRANCHING:
        return expressions(statement, text, check)
    # After a `catch` that has no value, the engine would give one from the `try` that failed.
    if "catch" not in text:
        return []
    catches = outline(text, _CATCH, hurry=len(text) >= LONG_CHARACTERS)
    heads = _CATCH_HEAD.finditer(catches.text)
    return catches.placed(Edit(head.end(), head.end(), "void 0;") for head in heads)
