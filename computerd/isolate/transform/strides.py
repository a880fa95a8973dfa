"""Patterns that pass over much of a long cell in one match, where outline.py would step from token to token.

They stop at whatever needs its context to be read, such as a slash that may start a regular expression.
"""

import functools
import re
from typing import NamedTuple

LONG_CHARACTERS = 16 << 10  # a shorter cell is read sooner than these patterns are compiled
_DEPTH = 6  # of the brackets that one match can enter
_SPECIAL = r"""\]\[(){}"'`/\\<\-"""
_LITERAL_OR_COMMENT = r"""
    "[^"\\]*+(?>\\.[^"\\]*+)*+" | '[^'\\]*+(?>\\.[^'\\]*+)*+'
  | `[^`\\$]*+(?> (?: \\. | \$(?!\{) | \$\{[^{}"'`/<\-]*+\} ) [^`\\$]*+ )*+`
  | //[^\r\n]*+[\r\n] | /\*[^*]*+\*++(?>[^/][^*]*+\*++)*+/
  | -(?!->) | <(?!!--)
"""
# Among statements, one statement surely ends here, and another one follows.
_BOUNDARY = r"""(?:
    ; (?= \s*+ (?!else|while) [\w$] )
  | [\r\n] (?<=[\w$)\]}"'`].) (?<!export.) \s*+ (?= (?:const|let)\s )
  | [\r\n] (?<=\}.) \s*+ (?= (?:function|class)\s )
)"""
# These two letters are in `return`, `using`, `import` and `export`, which the transform has to see.
_HARMLESS_LETTER = r"u(?!sing\b|(?<=retu)rn\b) | p(?!(?<=imp|exp)ort\b)"


class Strides(NamedTuple):
    items: re.Pattern[bytes]  # within brackets: up to a comma, a semicolon or the closing bracket
    boundary: re.Pattern[bytes]
    statements: re.Pattern[bytes]  # from boundary to boundary, with none of those words outside brackets


@functools.cache
def strides() -> Strides:
    token = _LITERAL_OR_COMMENT
    for _ in range(_DEPTH):
        token = rf"[(\[{{] {_run_of(token)} [)\]}}] | {_LITERAL_OR_COMMENT}"
    items = rf"(?> {_run_of(token, ',;')} (?: [,;] | (?=[)\]}}]) ) )*+"
    in_a_statement = rf"{token} | {_HARMLESS_LETTER} | (?!{_BOUNDARY})[;\r\n]"
    statement = _run_of(in_a_statement, r"up;\r\n") + _BOUNDARY
    patterns = items, _BOUNDARY, f"(?>{statement})*+"
    return Strides(*(re.compile(pattern.encode(), re.VERBOSE | re.DOTALL) for pattern in patterns))


def _run_of(token: str, stop_at: str = "") -> str:
    """Such tokens, and the ordinary characters around them."""
    ordinary = f"[^{_SPECIAL}{stop_at}]*+"
    return f"{ordinary} (?> (?:{token}) {ordinary} )*+"
