"""Works out which call or property a TypeError is about.

QuickJS says only "not a function", at the last position it noted before the fault. It notes variables, the
word next to a call's opening parenthesis, and binary operators once both sides are known. So a culprit is an
expression around that position in which nothing is noted later. In `a(b())` both calls qualify.
"""

import re
from collections.abc import Callable, Iterator

from tree_sitter import Node

from computerd.isolate.transform.statements import PARSER

_MAX_SOURCE_BYTES = 262_144  # a better message is not worth a longer parse
_MAX_ENCLOSING_NODES = 64
_MAX_NAME_CHARACTERS = 80

_NOT_CALLABLE = ("not a function", "not a constructor")
_NO_PROPERTIES = re.compile(r"cannot read property '(.*)' of (?:undefined|null)")
_FUNCTIONS = ("arrow_function", "function_expression", "generator_function", "method_definition", "class")
_ITERATING = ("for_in_statement", "spread_element", "yield_expression")
_PATTERN_FAULTS = {
    "Cannot convert undefined or null to object": "object_pattern",
    "value is not iterable": "array_pattern",
    "cannot read property 'Symbol.iterator' of undefined": "array_pattern",
    "cannot read property 'Symbol.iterator' of null": "array_pattern",
}
# Calls that often enclose the culprit, or stand in its arguments, and hardly ever are it.
_SURELY_CALLABLE = re.compile(
    r"console\.(?:log|info|warn|error|debug|table)|JSON\.(?:stringify|parse)|Object\.(?:keys|values|entries)"
    r"|Math\.(?:abs|ceil|floor|max|min|random|round)|Promise\.(?:all|resolve)|Array\.from|Date\.now"
    r"|(?:Range|Type)?Error|Boolean|Date|Map|Number|Promise|Set|String|parseFloat|parseInt|display|require"
)


def find_culprit(
    message: str, source: bytes, offset: int, without_types: Callable[[str], str], *, in_builtin: bool
) -> tuple[str, int] | None:
    """A better message and offset, if there are any. `in_builtin` says that a built-in function threw."""
    if len(source) > _MAX_SOURCE_BYTES:
        return None
    if not (message in _NOT_CALLABLE or message in _PATTERN_FAULTS or _NO_PROPERTIES.fullmatch(message)):
        return None
    program = _parse(source)
    if program.has_error:
        source = without_types(source.decode("utf-8", "surrogatepass")).encode("utf-8", "surrogatepass")
        program = _parse(source)
    if message in _NOT_CALLABLE:
        return _find_callee(message, program, source, offset, in_builtin)
    found = None
    if message in _PATTERN_FAULTS and not in_builtin:
        found = _find_pattern(_PATTERN_FAULTS[message], program, offset)
    elif (unreadable := _NO_PROPERTIES.fullmatch(message)) and not in_builtin:
        names = (node.child_by_field_name("property") for node in _suspects(program, offset))
        found = next((name for name in names if name and _text(name) == unreadable[1]), None)
    return (message, found.start_byte) if found else None


def _parse(source: bytes) -> Node:
    return PARSER.parse(source).root_node


def _find_pattern(kind: str, program: Node, offset: int) -> Node | None:
    """Destructuring notes no position of its own, so its faults are reported at whatever came before it."""
    for node in _suspects(program, offset):
        if node.parent and node.parent.type in _ITERATING and kind == "array_pattern":
            return None
    pending = [program]
    while pending:
        node = pending.pop()
        if node.end_byte <= offset or (node.type in _FUNCTIONS and node.start_byte > offset):
            continue
        if node.type == kind:
            return node
        if node.start_byte > offset and node.type in ("call_expression", "member_expression"):
            return None
        pending += reversed(node.named_children)
    return None


def _find_callee(
    message: str, program: Node, source: bytes, offset: int, in_builtin: bool
) -> tuple[str, int] | None:
    suspects = list(_suspects(program, offset))
    fields = ("constructor",) if message == "not a constructor" else ("function", "constructor")
    callees = [callee for node in suspects for field in fields if (callee := node.child_by_field_name(field))]
    likely = [callee for callee in callees if not _is_surely_callable(_name(callee), source)]
    if in_builtin:
        likely = likely or callees
    elif message == "not a constructor" and not likely:
        likely = [callee for callee in callees if not _SURELY_CALLABLE.fullmatch(_name(callee))]
    if not likely:
        return None
    subject = " or ".join(dict.fromkeys(map(_name, likely[:3])))
    if in_builtin:
        subject = f"a value given to {subject}"
    return f"{subject} is {message}", (likely[0].child_by_field_name("property") or likely[0]).start_byte


def _suspects(program: Node, offset: int) -> Iterator[Node]:
    """The expressions around `offset`, innermost first, in which the engine notes no later position."""
    node = program.descendant_for_byte_range(offset, offset + 1)
    for _ in range(_MAX_ENCLOSING_NODES):
        if node is None or node.type.endswith(("statement", "declaration")):
            return
        if node.type in _FUNCTIONS and node.start_byte < offset:
            return
        if (
            node.type == "binary_expression"
            and node.children[0].end_byte <= offset < node.children[-1].start_byte
        ):
            offset = node.end_byte - 1
        if _notes_a_position_after(node, offset):
            return
        yield node
        node = node.parent


def _notes_a_position_after(expression: Node, offset: int) -> bool:
    pending = [expression]
    while pending:
        node = pending.pop()
        if node.end_byte <= offset or node.type in _FUNCTIONS:
            continue
        callee = node.child_by_field_name("function")
        noted = node if node.type == "identifier" else callee and callee.child_by_field_name("property")
        # The engine overlooks a property that starts outside ASCII.
        if noted and noted.start_byte > offset and (noted is node or _text(noted)[:1].isascii()):
            return True
        pending += node.named_children
    return False


def _is_surely_callable(name: str, source: bytes) -> bool:
    spelled = re.escape(name.encode("utf-8", "surrogatepass"))
    defined = rb"\bfunction[\s*]+%b\s*\(|\bconst\s+%b\s*=\s*(?:async\s*)?(?:\w+|\([\w\s,]*\))\s*=>"
    return bool(_SURELY_CALLABLE.fullmatch(name) or re.search(defined % (spelled, spelled), source))


def _name(callee: Node) -> str:
    """The callee on one line, with the arguments of the calls in it left out."""
    name = ""
    while len(name) <= _MAX_NAME_CHARACTERS:
        if inner := callee.child_by_field_name("function"):
            name = "(...)" + name
        elif inner := callee.child_by_field_name("object"):
            name = "".join(_text(part) for part in callee.children[1:] if not part.is_extra) + name
        else:
            name = _text(callee) + name
            break
        callee = inner
    name = " ".join(name.split())
    return name if len(name) <= _MAX_NAME_CHARACTERS else "…" + name[-_MAX_NAME_CHARACTERS:]


def _text(node: Node) -> str:
    return (node.text or b"").decode("utf-8", "surrogatepass")
