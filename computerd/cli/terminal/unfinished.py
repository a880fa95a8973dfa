"""Whether Enter should run the text or continue it. It is a guess: only the engine judges syntax."""

import re

_TOKEN = re.compile(
    r"""(?P<skipped> \s+ | //[^\n]* | /\*.*?\*/ )
      | (?P<open> /\* | "(?>[^"\\\n]|\\.)*+\\\Z | '(?>[^'\\\n]|\\.)*+\\\Z )
      | "(?>[^"\\\n]|\\.)*+"? | '(?>[^'\\\n]|\\.)*+'?
      | \d[\w.]* | [\w$#]+ | \+\+ | -- | \.\.\. | .""",
    re.VERBOSE | re.DOTALL,
)
_REGEX = re.compile(r"/(?>[^/\\\[\n]|\\.|\[(?>[^\]\\\n]|\\.)*+\])++/\w*")
_TEMPLATE_TEXT = re.compile(r"(?>[^`\\$]|\\.|\$(?!\{))*+(`|\$\{)", re.DOTALL)
_CLOSING = {"(": ")", "[": "]", "{": "}", "${": "}"}
_HEADED = {"if", "for", "while", "catch", "switch", "function"}  # their parenthesis is followed by a body
_WANTING_MORE = re.compile(
    r"[-=+*/%&|^<>!~?:,.]|\.\.\.|await|case|catch|class|const|delete|do|else|extends|finally|function|import"
    r"|in|instanceof|let|new|try|typeof|var|void"
)
# As in `rows[0]!`, `Map<K, V>`, `as const` and `: void`.
_ENDS_TYPESCRIPT = re.compile(r"(?:[\w$)\]]!|[\w$]<.*[^\s=]>|\bas const|(?::|=>|\|) *void)\Z")


def open_levels(source: str) -> int | None:
    """How deep the next line is nested, or None if `source` is finished or beyond mending."""
    nesting: list[tuple[str, bool]] = []  # each open bracket, and whether a body must follow it
    at, previous, wants_more, headed, open_dos = 0, "", False, False, 0
    while found := _TOKEN.match(source, at):
        token, at = found[0], found.end()
        if found["skipped"]:
            continue
        if found["open"]:
            return 0
        keyword = "" if previous == "." else token  # `map.delete` is only a name
        operand_next = wants_more or previous in ("", ";", "return", "yield", "throw", "of", *_CLOSING)
        wants_more = bool(_WANTING_MORE.fullmatch(keyword))
        if wants_more and _ENDS_TYPESCRIPT.search(source, max(0, at - 80), at):
            wants_more = False
        if token == "/" and operand_next and (regex := _REGEX.match(source, found.start())):
            at, wants_more = regex.end(), False
        elif token == "`" or (token == "}" and nesting and nesting[-1][0] == "${"):
            if token == "}":
                nesting.pop()
            if not (text := _TEMPLATE_TEXT.match(source, at)):
                return 0
            token, at = text[1], text.end()
        elif token in _CLOSING.values():
            if not nesting or _CLOSING[nesting[-1][0]] != token:
                return None
            wants_more = nesting.pop()[1]
        if token in _CLOSING:
            nesting.append((token, (headed and token == "(") or (previous in ("try", "do") and token == "{")))
        if keyword == "while" and open_dos:
            open_dos, headed = open_dos - 1, False
        else:
            open_dos += keyword == "do"
            headed = keyword in _HEADED or (headed and previous in ("function", "*", "for") and token != "(")
        previous = token
    return len(nesting) if nesting or wants_more else None
