"""Finds generic calls in valid JavaScript, where `f<T>(x)` means `(f < T) > x`.

Nobody writes such comparisons without spaces, except a minifier, as in `g(a<b,c>(d))` or `a<b|c>(d)`.
"""

import re
from collections.abc import Callable

from computerd.isolate.transform.statements import PARSER

IsVariable = Callable[[str], bool]

_MAX_SEARCHED_CHARACTERS = 262_144  # for the uses of a name
_CALL = re.compile(rb"<(?<=[\w$]<)(?P<type>[A-Za-z_$\"'{\[][^\n;<>()]{0,80})>\((?!\))")
_TYPE_PART = rb"""[\w$.\[\] ] | "[^"]*" | '[^']*' | \{[^{}]*\}"""
_ONE_TYPE = re.compile(rb"""(?: %b | [|&](?=[ "']|null|undefined) )+""" % _TYPE_PART, re.VERBOSE)
_TYPES = re.compile(rb"(?: %b | [|&](?![|&]) | , )+" % _TYPE_PART, re.VERBOSE)
_FIRST_NAME = re.compile(rb"\A[A-Za-z_$][\w$]*")
_VARIABLES = "identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"
_LITERALS = {b"null", b"true", b"false", b"this", b"typeof", b"void", b"new", b"await", b"arguments"}


def _misread_calls(source: str) -> list[re.Match[bytes]]:
    if ">(" not in source:
        return []
    text = source.encode("utf-8", "replace")
    calls = list(_CALL.finditer(text))
    if not calls or (program := PARSER.parse(text).root_node).has_error:  # then it is read as TypeScript
        return []
    brackets = [program.descendant_for_byte_range(call.start(), call.start() + 1) for call in calls]
    return [
        call
        for call, bracket in zip(calls, brackets, strict=True)
        if bracket and bracket.type == "<" and bracket.parent and bracket.parent.type == "binary_expression"
    ]


def has_generic_call(source: str, is_variable: IsVariable) -> bool:
    """Whether it has such a call with one type, or one that could only throw as JavaScript."""
    has_one_type = any(_ONE_TYPE.fullmatch(call["type"]) for call in _misread_calls(source))
    return has_one_type or can_only_be_typed(source, is_variable)


def can_only_be_typed(source: str, is_variable: IsVariable) -> bool:
    """Whether it has such a call whose `T` is no variable, so that as JavaScript it could only throw."""
    calls = _misread_calls(source) if len(source) <= _MAX_SEARCHED_CHARACTERS else []
    if not calls:
        return False
    rest = _CALL.sub(lambda call: b"(".rjust(len(call[0])), calls[0].string)
    program = PARSER.parse(rest).root_node

    def is_used_elsewhere(name: bytes) -> bool:
        mentions = (each.span() for each in re.finditer(re.escape(name), rest))
        nodes = ((program.descendant_for_byte_range(*span), span) for span in mentions)
        return any(node and node.type in _VARIABLES and node.byte_range == span for node, span in nodes)

    names = {name for call in calls for name in _FIRST_NAME.findall(call["type"])} - _LITERALS
    return any(not is_variable(name.decode()) and not is_used_elsewhere(name) for name in names)


def misread_call(source: str, name: str = "") -> str | None:
    """Advice, if the source is JavaScript and has such a call, with `name` in its type."""
    for call in _misread_calls(source):
        if _TYPES.fullmatch(call["type"]) and name in (written := f"<{call['type'].decode()}>"):
            line = call.string.count(b"\n", 0, call.start()) + 1
            return (
                f"This code is valid JavaScript, so the {written}(…) in line {line} was read as two "
                f"comparisons and not as TypeScript: leave out the {written}."
            )
    return None
