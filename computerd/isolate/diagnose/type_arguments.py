"""`f<T>(x)` is valid JavaScript, which means `(f < T) > x`. Without spaces, it was meant as TypeScript."""

import re

import tree_sitter_javascript
from tree_sitter import Language, Parser

_PARSER = Parser(Language(tree_sitter_javascript.language()))
_MAX_SOURCE_CHARACTERS = 262_144
_CALL = re.compile(rb"<(?<=[\w$]<)(?P<type>[A-Za-z_$\"'{\[][^\n;<>()]{0,80})>\((?!\))")


def misread_call(source: str, name: str = "") -> str | None:
    """Advice, if the source is JavaScript and has such a call, with `name` in its type."""
    if ">(" not in source or len(source) > _MAX_SOURCE_CHARACTERS:
        return None
    text = source.encode("utf-8", "replace")
    calls = [call for call in _CALL.finditer(text) if name in call["type"].decode()]
    if not calls or (program := _PARSER.parse(text).root_node).has_error:  # then it ran as TypeScript
        return None
    for call in calls:
        bracket = program.descendant_for_byte_range(call.start(), call.start() + 1)
        if bracket and bracket.type == "<" and bracket.parent and bracket.parent.type == "binary_expression":
            written, line = f"<{call['type'].decode()}>", text.count(b"\n", 0, call.start()) + 1
            return (
                f"This code is valid JavaScript, so the {written}(…) in line {line} was read as two "
                f"comparisons and not as TypeScript: leave out the {written}."
            )
    return None
