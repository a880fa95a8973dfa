"""Which last statements give a cell its value. The engine works out that value, as `eval` would."""

import re
from collections.abc import Callable

from tree_sitter import Node

from .plan import Check

# Of the last statement, its text, and the engine's judgement.
GivesValue = Callable[[Node, str, Check], bool]

# No loop: its value would be whatever its last turn left, such as the whole Map that it fills.
_BRANCHING = frozenset({"if_statement", "try_statement", "switch_statement", "statement_block"})
_STARTS_AS_AN_OBJECT = re.compile(r"\{\s*+[\w$]++\s*+[,:]")


def expressions(statement: Node, _text: str, _check: Check) -> bool:
    return statement.type == "expression_statement"


def expressions_and_branches(statement: Node, text: str, check: Check) -> bool:
    # `{ a, b }` was meant as an object, and `b` would be a wrong answer.
    if _STARTS_AS_AN_OBJECT.match(text) and check(f"({text})") is None:
        return False
    while statement.type == "labeled_statement":
        statement = statement.named_children[-1]
    return statement.type == "expression_statement" or statement.type in _BRANCHING
