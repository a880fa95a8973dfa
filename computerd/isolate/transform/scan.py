"""Finds the brackets, literals and comments of a cell, and blanks what its outline leaves out."""

import re
import string
from dataclasses import dataclass

from .strides import strides

_TOKEN = re.compile(rb"""[][(){}"'`/\\]|<!--|-->""")
_STRING = re.compile(rb""""(?>[^"\\]++|\\.)*+"|'(?>[^'\\]++|\\.)*+'""", re.DOTALL)
_TEMPLATE_PART = re.compile(rb"(?>[^`\\$]++|\\.|\$(?!\{))*+(`|\$\{)", re.DOTALL)
_REGEX = re.compile(rb"/(?>[^/\\[\r\n]++|\\.|\[(?>[^]\\\r\n]++|\\.)*+\])++/[\w$]*")
_LINE = re.compile(rb"[^\r\n]*")
_NAME_ESCAPE = re.compile(rb"\\(?:u\{\w*\})?")
_WORD_OR_PUNCTUATOR = re.compile(rb"(?:[\w$#]+|\.\.\.|\+\+|--|>=|.)", re.DOTALL)  # matched on reversed text
_QUOTED_KEY = re.compile(rb'\{\s*+"[^"\\]*+"\s*+:')
_MEMBER_DOT = re.compile(rb"\.(?!\.\.|\d++(?![\w$]))")  # matched on reversed text
_SEPARATOR = re.compile(rb"[,;]")
_SKIPPED_STATEMENTS = b"var _;"

_CLOSERS = {b"(": b")", b"[": b"]", b"{": b"}"}


def _tokens(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split())


_CONTROL_WORDS = _tokens("if while switch catch")
_BEFORE_AN_OBJECT = _tokens(
    "= , ? ( [ ... + - * / % < > >= & | ^ ! ~ await case default in new throw typeof void"
)
_BEFORE_A_REGEX = _BEFORE_AN_OBJECT | _tokens(
    "break continue debugger delete do else extends instanceof return yield"
)
_BEFORE_A_LAST_TOKEN = _tokens("break continue let var import from")
_ENDS_AN_OPERAND = (string.ascii_letters + string.digits + "_$.]`").encode()


@dataclass(slots=True)
class _Bracket:
    opener: bytes  # "`" for a template's substitution
    start: int
    opaque: bool  # no statement of the cell can be inside
    needed: bool = False  # to be left visible


class Scan:
    """One pass over the brackets, quotes and slashes. Each step returns where to go on, or None if stuck."""

    def __init__(self, text: bytes, wanted: re.Pattern[bytes], *, trust_guesses: bool, hurry: bool) -> None:
        self.text = bytearray(text)
        self.wanted = wanted
        self.trust_guesses = trust_guesses
        self.hurry = hurry
        self.wanted_at = -1  # where `_next_wanted` last found it
        self.guessed = False
        self.open: list[_Bracket] = []
        self.last_opened = 0  # where the bracket that closed last began
        self.hidden: list[tuple[_Bracket, int]] = []  # the outermost brackets to blank, and their ends

    def run(self) -> bool:
        text, position = self.text, 0
        while token := _TOKEN.search(text, position):
            start = token.start()
            if self.open and not self.open[-1].opaque and self.wanted.search(text, position, start):
                self.open[-1].needed = True
            if self.hurry and (position := self._stride(position, start)) > start:
                continue
            after = self._step(bytes(token[0]), start)
            if after is None:
                text[start:] = b"@" * (len(text) - start)
                break
            position = after
        for bracket in self.open:
            if bracket.opaque:
                text[bracket.start :] = b"@" * (len(text) - bracket.start)
                self._forget_hidden_after(bracket.start)
                break
        return token is None and not self.open

    def blanked(self) -> bytes:
        for bracket, end in self.hidden:
            size = end - bracket.start - 1
            filler = b"" if bracket.opener in b"{`" else b"_"
            if bracket.opener == b"(" and self._follows_for(bracket.start):
                filler = b";;"
            self.text[bracket.start + 1 : end] = filler.ljust(size)[:size]
        return bytes(self.text).replace(b"\r", b"\n")

    def _stride(self, position: int, token: int) -> int:
        """Passes what one pattern can pass, and returns where to go on. `token` is the next token's start."""
        text, innermost = self.text, self.open[-1] if self.open else None
        if innermost and innermost.opaque:
            if position == innermost.start + 1:
                return _end_of(strides().items, text, position)
            separator = _SEPARATOR.search(text, position, token)
            return _end_of(strides().items, text, separator.end()) if separator else position
        boundary = strides().boundary.search(text, position, token + 1)
        if not boundary:
            return position
        start = boundary.end()
        run = strides().statements.match(text, start, self._next_wanted(start) if innermost else len(text))
        if not run or run.end() <= max(token, start + len(_SKIPPED_STATEMENTS)):
            return position
        text[start : run.end()] = _SKIPPED_STATEMENTS.ljust(run.end() - start)
        return run.end()

    def _next_wanted(self, position: int) -> int:
        if self.wanted_at < position:
            found = self.wanted.search(self.text, position)
            self.wanted_at = found.start() if found else len(self.text)
        return self.wanted_at

    def _step(self, token: bytes, start: int) -> int | None:
        if token in _CLOSERS:
            self._open(token, start)
            return start + 1
        if token in b")]}":
            return self._close(token, start)
        if token in b"\"'":
            return self._literal(_STRING.match(self.text, start))
        if token == b"`":
            return self._template(_Bracket(token, start, opaque=True), start + 1)
        if token == b"/":
            return self._slash(start)
        if token == b"\\":
            end = _end_of(_NAME_ESCAPE, self.text, start)
            self.text[start:end] = b"_" * (end - start)
            return end
        if (token == b"<!--" and self.text[start - 1 : start] != b"<") or self._starts_line(start):
            return self._comment(start, _end_of(_LINE, self.text, start))
        return start + 2

    def _open(self, opener: bytes, start: int) -> None:
        if opener != b"{" or (self.open and self.open[-1].opaque):
            self.open.append(_Bracket(opener, start, opaque=True))
        elif not self.open and self._opens_import_clause(start):
            self.open.append(_Bracket(opener, start, opaque=False, needed=True))
        else:
            is_json = self.hurry and _QUOTED_KEY.match(self.text, start) is not None
            opaque = is_json or self._opens_object(start) or self._opens_body(start)
            self.open.append(_Bracket(opener, start, opaque))

    def _opens_import_clause(self, brace: int) -> bool:
        before, at = self._token_before(brace)
        if before == b",":
            return self._token_before(self._token_before(at)[1])[0] == b"import"
        return before in (b"import", b"with", b"assert")

    def _opens_object(self, brace: int) -> bool:
        before, at = self._token_before(brace)
        return before in _BEFORE_AN_OBJECT or (before == b"return" and not self._breaks_line(at, brace))

    def _opens_body(self, brace: int) -> bool:
        """Whether it surely belongs to a function or a class."""
        before, at = self._token_before(brace)
        if before == b")":
            return not self._is_control(self.last_opened) and not self._breaks_line(at, brace)
        return before in (b"=>", b"class") or (
            before[-1:] in _ENDS_AN_OPERAND and self._token_before(at)[0] in (b"class", b"extends")
        )

    def _close(self, closer: bytes, end: int) -> int | None:
        if not self.open:
            return None
        if closer == b"}" and self.open[-1].opener == b"`":
            return self._template(self.open.pop(), end + 1)
        if closer != _CLOSERS.get(self.open[-1].opener):
            return None
        bracket = self.open.pop()
        self.last_opened = bracket.start
        if not bracket.needed:
            self._hide(bracket, end)
        elif self.open:
            self.open[-1].needed = True
        return end + 1

    def _hide(self, bracket: _Bracket, end: int) -> None:
        if not (self.open and self.open[-1].opaque):
            self._forget_hidden_after(bracket.start)
            self.hidden.append((bracket, end))

    def _forget_hidden_after(self, start: int) -> None:
        while self.hidden and self.hidden[-1][0].start > start:
            self.hidden.pop()

    def _template(self, template: _Bracket, position: int) -> int | None:
        part = _TEMPLATE_PART.match(self.text, position)
        if part and part[1] == b"`":
            self._hide(template, part.end() - 1)
        else:
            self.open.append(template)
        return part.end() if part else None

    def _literal(self, match: re.Match[bytes] | None) -> int | None:
        if not match:
            return None
        start, end = match.span()
        self.text[start:end] = b'"'.ljust(end - start - 1) + b'"'
        return end

    def _comment(self, start: int, end: int) -> int:
        self.text[start:end] = (b"\n" if self._breaks_line(start, end) else b"").ljust(end - start)
        return end

    def _slash(self, start: int) -> int | None:
        if self.text.startswith(b"//", start):
            return self._comment(start, _end_of(_LINE, self.text, start))
        if self.text.startswith(b"/*", start):
            end = self.text.find(b"*/", start + 2)
            return None if end < 0 else self._comment(start, end + 2)
        return self._literal(_REGEX.match(self.text, start)) if self._starts_regex(start) else start + 1

    def _starts_regex(self, slash: int) -> bool:
        before, at = self._token_before(slash)
        if before == b")":
            return self._is_control(self.last_opened)
        if before == b"}":
            return not self._opens_object(self.last_opened) and self._guess(True)
        if before in (b"++", b"--", b"of"):
            return self._guess(False)
        if before in _BEFORE_A_REGEX:
            return True
        if before == b'"':
            at = self.text.rfind(b'"', 0, at)
        elif before[-1:] not in _ENDS_AN_OPERAND or not before:
            return True
        if not self._breaks_line(at, slash):
            return False
        # A label, a declared name or a module's specifier ends its statement at the end of its line.
        earlier = self._token_before(at)[0]
        return earlier in _BEFORE_A_LAST_TOKEN or (earlier == b"," and self._guess(False))

    def _guess(self, is_likely_regex: bool) -> bool:
        self.guessed = True
        return is_likely_regex == self.trust_guesses

    def _is_control(self, parenthesis: int) -> bool:
        return self._token_before(parenthesis)[0] in _CONTROL_WORDS or self._follows_for(parenthesis)

    def _follows_for(self, parenthesis: int) -> bool:
        word, at = self._token_before(parenthesis)
        return (self._token_before(at)[0] if word == b"await" else word) == b"for"

    def _token_before(self, position: int) -> tuple[bytes, int]:
        """The token that precedes `position` and its start. A keyword that names a property comes as `_`."""
        end = self._skip_space_before(position)
        match = _WORD_OR_PUNCTUATOR.match(self._backwards_from(end))
        token = bytes(match[0][::-1]) if match else b""
        start = end - len(token)
        is_property = token.isalpha() and _MEMBER_DOT.match(
            self._backwards_from(self._skip_space_before(start))
        )
        return b"_" if is_property else token, start

    def _backwards_from(self, end: int) -> bytearray:
        return self.text[max(0, end - 64) : end][::-1]

    def _skip_space_before(self, end: int) -> int:
        while end:
            start = max(0, end - 64)
            if kept := len(self.text[start:end].rstrip()):
                return start + kept
            end = start
        return 0

    def _starts_line(self, position: int) -> bool:
        previous = self._skip_space_before(position)
        return previous == 0 or self._breaks_line(previous, position)

    def _breaks_line(self, start: int, end: int) -> bool:
        return self.text.find(b"\n", start, end) >= 0 or self.text.find(b"\r", start, end) >= 0


def _end_of(pattern: re.Pattern[bytes], text: bytearray, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
