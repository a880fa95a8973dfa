"""Before Python 3.11.5, as in Debian 12, `(?:…)*+` keeps what its last, failed round consumed.

`(?>…)*+` means the same, and is right in every version.
"""

import ast
import re

from tests.daemons import ROOT

TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\(\?>|\(|\)(?:[*+?]|\{[\d,]+\})\+|\)", re.DOTALL)


def has_unsafe_repeat(pattern):
    opened = []
    for token in TOKEN.findall(pattern):
        if token.startswith("("):
            opened.append(token)
        elif token.startswith(")"):
            opener = opened.pop() if opened else None
            if token != ")" and opener != "(?>":
                return True
    return False


def texts_in(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value for part in node.values if isinstance(part, ast.Constant))
    elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        yield node.value if isinstance(node.value, str) else node.value.decode("latin-1")
    else:
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


def test_the_check_tells_the_two_forms_apart():
    assert all(map(has_unsafe_repeat, [r"(?:ab?c)*+", r"(?>a(b)++)", r"(?:[(]\(){2,}+", r"(?:(?>a)b)?+"]))
    assert not any(map(has_unsafe_repeat, [r"(?>a(b)c)*+", r"[)]*+\)++", r"(a*+)+"]))


def test_only_atomic_groups_are_repeated_possessively():
    unsafe = [
        (file.name, text)
        for file in (ROOT / "computerd").rglob("*.py")
        for text in texts_in(ast.parse(file.read_bytes()))
        if has_unsafe_repeat(text)
    ]
    assert unsafe == []
