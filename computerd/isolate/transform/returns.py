"""Gives a script the top-level `return` that it lacks.

A return stores its value and breaks out of its top-level statement, so `finally` runs and `catch` sees
nothing. Only then is the value thrown to the runtime, which knows it by its key:

    {let R; A:{B:{ if (done) {R=(0, value); break B} break A} throw {["\\0return"]:R}}}
"""

import re
import zlib

from tree_sitter import Node

from .edits import Edit
from .statements import returns_in

_RETURN = re.compile(
    rb"return(?<![\w$]return)(?![\w$]|\s*+:)(?:(?P<bare>(?=\s*+;))|(?P<ended>(?=[ \t]*+(?:[\n}]|\Z))))?"
)
_KEYWORD_LENGTH = len("return")


def stand_ins_for_returns(outline: bytes) -> list[Edit]:
    """Replaces each return by a statement that a script may hold, and that is valid just where it was."""
    return [
        Edit(*keyword.span(), {"bare": "debugger", "ended": "debugger;", None: "throw"}[keyword.lastgroup])
        for keyword in _RETURN.finditer(outline)
    ]


def rewrite_returns(outline: bytes, statements: list[Node]) -> list[Edit]:
    value = f"$return{zlib.crc32(outline):x}"
    returned, fell_through = f"{value}_yes", f"{value}_no"
    edits = []
    for statement in statements:
        returns = returns_in(statement)
        if not returns:
            continue
        edits.append(_insert(statement.start_byte, f"{{let {value};{fell_through}:{{{returned}:{{ "))
        for node in returns:
            keyword_end = node.start_byte + _KEYWORD_LENGTH
            value_end = node.named_children[0].end_byte if node.named_children else keyword_end
            # The comma keeps an anonymous function from taking the variable's name.
            opening = f"{{{value}=(0," + ("" if node.named_children else "void 0")
            edits.append(Edit(node.start_byte, keyword_end, opening + " "))
            edits.append(_insert(value_end, f");break {returned}}}"))
            if outline[node.end_byte - 1] == ord(";"):
                edits.append(Edit(node.end_byte - 1, node.end_byte, ""))
        closing = f';break {fell_through}}}throw{{["\\0return"]:{value}}}}}}}'
        edits.append(_insert(_end_of(statement, outline), closing))
    return edits


def _end_of(statement: Node, outline: bytes) -> int:
    """tree-sitter may have been shown a semicolon where the source has a space or a comment."""
    return statement.start_byte + len(outline[statement.start_byte : statement.end_byte].rstrip())


def _insert(position: int, text: str) -> Edit:
    return Edit(position, position, text)
