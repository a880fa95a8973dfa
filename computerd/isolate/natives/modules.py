"""Reads an ES module before the engine does, to respell `import.meta` and some of its free names.

`respell` serves the runtimes from 2 on, and `prepare` serves runtime 1. There every module would see a cell's
top-level names. So a module's free `URL` is respelled `globalThis.URL`, which a cell's `const` cannot hide.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

from computerd.isolate.transform.edits import Edit, apply

_PARSER = Parser(Language(tree_sitter_javascript.language()))

# The grammar has no reserved word in `export { a as null }` or `import { null as a }`.
_RESERVED = (
    "break|case|catch|class|const|continue|debugger|delete|do|else|export|extends|false|finally|for|function"
    "|if|import|in|instanceof|new|null|return|super|switch|this|throw|true|try|typeof|var|void|while|with"
)
_RESERVED_LABEL = re.compile(
    rf"[ {{,](?:(?<=\bas )(?:{_RESERVED})(?=\s*[,}}])|(?:{_RESERVED})(?= as [\w$]+\s*[,}}]))".encode()
)

# Not globals here, but packages tell where they run by asking for their type.
_PROBED = frozenset(
    {"window", "document", "navigator", "location", "define", "module", "exports", "browser", "chrome"}
    | {"importScripts", "Deno", "Bun"}
)
_MAY_NEED_META = (
    re.compile(r"import\s*(?:\.\s*meta|\.?\s*/[*/])"),
    re.compile(r"""require(?<![\w$'"`]require)(?<![^.]\.require)(?![\w$]| +(?!in)[a-z])"""),  # not in prose
)
_REQUIRE = re.compile(rb"(?<![\w$])(?:require|let(?=[ \t]*[\r\n/]))(?![\w$])")
_NEVER_RESPELLED = frozenset({"undefined", "NaN", "Infinity", "eval", "globalThis"})

_NAMES = frozenset({"identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"})
_NAMED_EXPRESSIONS = frozenset({"function_expression", "generator_function", "class"})
_DECLARATIONS = frozenset({"function_declaration", "generator_function_declaration", "class_declaration"})
_IMPORTS = frozenset({"import_clause", "namespace_import", "import_specifier"})
_VAR_SCOPES = frozenset(
    {"program", "class_static_block", "arrow_function", "method_definition", "function_expression"}
    | {"generator_function", "function_declaration", "generator_function_declaration"}
)
_BLOCK_SCOPES = frozenset({"program", "statement_block", "switch_body", "for_statement"})
# The field through which a pattern binds a name; None if through every child.
_PATTERNS = {
    "object_pattern": None,
    "array_pattern": None,
    "rest_pattern": None,
    "pair_pattern": "value",
    "assignment_pattern": "left",
    "object_assignment_pattern": "left",
}


def decode(*sources: bytes) -> list[str]:
    return [source.decode("utf-8-sig", "replace") for source in sources]


def respell(text: str, meta: str) -> dict[str, Any] | None:
    """{text, shifts} with `import.meta` as `meta` and a free `require` as its member.

    The result is empty if the text has neither, and None if tree-sitter cannot read the module.
    """
    if not any(pattern.search(text) for pattern in _MAY_NEED_META):
        return {}
    program, outline = _parse(text)
    mentions = _mentions(program, outline, _REQUIRE)
    if program.has_error or "let" in mentions:
        return None
    respelled, shifts = apply(
        text, [*_respellings(mentions, meta), *_meta_respellings(program, outline, meta)]
    )
    return {"text": respelled, "shifts": shifts}


def prepare(text: str, global_names: str, meta: str = "import.meta") -> dict[str, Any] | None:
    """{text, shifts, imports}, or None if tree-sitter cannot read the module.

    `global_names` are separated by spaces. Each import is [specifier, names or None for all, attributes].
    `import.meta` is respelled as `meta`.
    """
    program, outline = _parse(text)
    if program.has_error:
        return None
    mentions = _mentions(program, outline, _any_of(global_names))
    if "let" in mentions:  # it misreads a `let` that ends a line
        return None
    respelled, shifts = apply(
        text, [*_respellings(mentions, meta), *_meta_respellings(program, outline, meta)]
    )
    imports = list(_imports(program, text))
    return {"text": None if respelled == text else respelled, "shifts": shifts, "imports": imports}


def _parse(text: str) -> tuple[Node, bytes]:
    # One byte for each character, so that the tree's offsets are the text's.
    outline = re.sub(r"[^\x01-\x7f]", lambda each: " " if each[0].isspace() else "_", text).encode()
    outline = _RESERVED_LABEL.sub(lambda word: word[0].upper(), outline)
    return _PARSER.parse(outline).root_node, outline


def _imports(program: Node, text: str) -> Iterator[tuple[str, list[str] | None, str]]:
    def spelling(node: Node) -> str:
        written = text[node.start_byte : node.end_byte]
        return written[1:-1] if node.type == "string" else written

    for statement in program.named_children:
        source = statement.child_by_field_name("source")
        if source is None:
            continue
        names, everything, attributes = [], False, ""
        pending = list(statement.children)
        for node in pending:
            if node.type in ("import_specifier", "export_specifier"):
                names.append(spelling(node.children[0]))
            elif node.type == "import_attribute":
                attributes = re.sub(r"""[\s"'{},]""", "", spelling(node.children[-1]))
            else:
                everything = everything or node.type == "*"
                pending += node.children
        escaped = any("\\" in name for name in names)
        yield spelling(source), None if everything or escaped else names, attributes


@lru_cache(maxsize=4)
def _any_of(global_names: str) -> re.Pattern[bytes]:
    names = {name for name in global_names.split() if re.fullmatch(r"[\w$]+", name, re.ASCII)}
    names = (names - _NEVER_RESPELLED) | _PROBED | {"require", "globalThis", "let(?=[ \t]*[\r\n/])"}
    choices = "|".join(sorted(name.replace("$", r"\$") for name in names))
    return re.compile(rf"(?<![\w$])(?:{choices})(?![\w$])".encode())


def _mentions(program: Node, outline: bytes, names: re.Pattern[bytes]) -> dict[str, list[Node]]:
    mentions = defaultdict(list)
    for match in names.finditer(outline):
        node = program.descendant_for_byte_range(*match.span())
        if node is not None and node.type in _NAMES and node.byte_range == match.span():
            mentions[match[0].decode()].append(node)
    return mentions


def _meta_respellings(program: Node, outline: bytes, meta: str) -> Iterator[Edit]:
    if meta == "import.meta":
        return
    for match in re.finditer(rb"import(?=\s*[./])", outline):
        word = program.descendant_for_byte_range(*match.span())
        if word is not None and word.type == "import" and _parent(word).type == "meta_property":
            yield Edit(*_parent(word).byte_range, meta)


def _respellings(mentions: dict[str, list[Node]], meta: str) -> Iterator[Edit]:
    if any(_scope_declared(node) for node in mentions.pop("globalThis", ())):
        return
    for name, nodes in mentions.items():
        owner = f"{meta}." if name == "require" else "globalThis."
        for node in _free(nodes):
            if name not in _PROBED or _parent(node).children[0].type == "typeof":
                key = "" if node.type == "identifier" else f"{name}:"
                yield Edit(node.start_byte, node.start_byte, key + owner)


def _free(nodes: list[Node]) -> Iterator[Node]:
    """Those mentions of one name, in order, that are variables which the module does not declare."""
    scopes = sorted((scope.byte_range for scope in map(_scope_declared, nodes) if scope), reverse=True)
    bound_until = 0
    for node in nodes:
        while scopes and scopes[-1][0] <= node.start_byte:
            bound_until = max(bound_until, scopes.pop()[1])
        is_label = _parent(node).type in ("import_specifier", "export_specifier", "namespace_export")
        if node.start_byte >= bound_until and not is_label:
            yield node


def _scope_declared(node: Node) -> Node | None:
    """Where the name is in force, if this mention declares it."""
    parent = _parent(node)
    while parent.type in _PATTERNS:
        if (field := _PATTERNS[parent.type]) and parent.child_by_field_name(field) != node:
            return None
        node, parent = parent, _parent(parent)

    def is_its(field: str) -> bool:
        return parent.child_by_field_name(field) == node

    if parent.type in _IMPORTS:
        renamed = parent.child_by_field_name("alias") is not None and not is_its("alias")
        return None if renamed else _enclosing(parent, _VAR_SCOPES)
    if parent.type == "formal_parameters":
        return _parent(parent)
    if is_its("parameter") or (parent.type in _NAMED_EXPRESSIONS and is_its("name")):
        return parent
    if parent.type in _DECLARATIONS and is_its("name"):
        return _enclosing(parent, _BLOCK_SCOPES)
    if parent.type == "variable_declarator" and is_its("name"):
        hoisted = _parent(parent).type == "variable_declaration"
        return _enclosing(parent, _VAR_SCOPES if hoisted else _BLOCK_SCOPES)
    if parent.type == "for_in_statement" and is_its("left") and (kind := parent.child_by_field_name("kind")):
        return _enclosing(parent, _VAR_SCOPES) if kind.type == "var" else parent
    return None


def _enclosing(node: Node, types: frozenset[str]) -> Node:
    node = _parent(node)
    while node.type not in types:
        node = _parent(node)
    return node


def _parent(node: Node) -> Node:
    parent = node.parent
    assert parent is not None
    return parent
