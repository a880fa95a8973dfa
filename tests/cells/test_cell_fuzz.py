"""No source makes the transform or the diagnosis raise, lose a line, or change what is valid."""

import random
import re

import pytest

from computerd.isolate.conversion import Thrown
from computerd.isolate.diagnose import Failure, explain
from computerd.isolate.diagnose.languages import in_edition
from computerd.isolate.engine import ASYNC, COMPILE_ONLY, STRICT
from computerd.isolate.transform import CellSyntaxError, transform
from computerd.isolate.transform.endings import expressions_and_branches
from tests.engines import new_engine

PIECES = [
    *"(){}[];;,.:?=*/+-<>`'\"\\#@\n\n\n\r\0\ud800\u2028\ufeffé📦",
    *re.split(
        " ", "a a b 1 1. => ++ ... ${ /* */ // #! <!-- --> \\u{61} () {} {} 'm' f(a) if(a) for(;;) a=1"
    ),
    *re.split(
        " ", "return return await let const var function class async else do while try finally using in"
    ),
]
MODULE_PIECES = ["import", "export", "default", "from", "as", "with", "import a from 'm'", "export default"]
STATEMENTS = [
    *["import a1 from 'm'", "export\nlet w = 2", "export default {a: 1}", "const z = [1]", "let y = f(2)"],
    *["f(1, 'a]', `x${y}`, /[/]/, {b: [2]})", "x = a / 2 / 3", "x = `a${`b${1}`}`", "a-->b", "é = 'ö?'"],
    *[
        "if (a) b; else c",
        "do a; while (0)",
        "if (a)",
        "else",
        "(a)",
        "[a]",
        "a.\nlet",
        "a.return",
        '{"a": 1}',
    ],
    *[
        "function g() { return 1 }",
        "class K { m() { return 1 }; x = 1 }",
        "await using u = 1",
        "/* ; */",
        "// ;x\n",
    ],
    *["return", "return {a: 1}", "if (a) { b; c(1); c(2); return 1; d(1); e }"],
    "switch (a) { case 1: b; c(1); case 2: d; e(1); return; f }",
]
ENDS = [";", ";\n", "\n", "\n", "\r\n", " ", ";" + " " * 80]


@pytest.fixture(scope="module")
def check():
    engine = new_engine()

    def compile_error(script):
        try:
            engine.evaluate(script, "cell", STRICT | ASYNC | COMPILE_ONLY, keep=True)
        except Thrown as thrown:
            return CellSyntaxError(engine.get(thrown.value, b"message"), 1, 1)
        return None

    return compile_error


def soups(pieces, count):
    rng = random.Random(11)
    for _ in range(count):
        yield rng.choice([" ", " ", ""]).join(rng.choices(pieces, k=rng.randint(1, 7)))


def script_of(source, check, hurry=False):
    try:
        return transform(source, check, expressions_and_branches, hurry=hurry).script
    except CellSyntaxError:
        return None


def test_any_text_gives_a_script_with_the_same_lines_or_a_syntax_error(check):
    scripts = 0
    for source in soups(PIECES + MODULE_PIECES * 3, 8000):
        if script := script_of(source, check):
            scripts += 1
            assert re.findall("[\r\n]", script.removesuffix("\n;void 0")) == re.findall("[\r\n]", source)
    assert scripts > 300


def test_a_cell_is_valid_just_if_it_is_a_script_a_function_body_or_an_object(check):
    for source in soups(PIECES, 10_000):
        script = script_of(source, check)
        body = re.sub("^\ufeff?#!", "//", source)
        readings = [body]
        if "return" in source:
            readings.append(f"async function f() {{\n{body}\n}}")
        if script and script != source and re.search(r"\(\{", script):
            readings.append(f"({source.replace(';', '')}\n)")
        is_valid = script is not None and check(script) is None
        assert is_valid == any(check(reading) is None for reading in readings), source


def test_a_hurried_script_that_compiles_is_the_careful_one(check):
    def valid_script(source, hurry):
        script = script_of(source, check, hurry)
        return script and not check(script) and re.sub(r"\$return[0-9a-f]+", "$return", script)

    rng, hurried = random.Random(13), 0
    for _ in range(1500):
        source = "".join(each + rng.choice(ENDS) for each in rng.choices(STATEMENTS, k=rng.randint(1, 7)))
        if script := valid_script(source, hurry=True):
            hurried += 1
            assert script == valid_script(source, hurry=False), source
    assert hurried > 400


def test_any_position_in_any_text_is_explained():
    rng = random.Random(5)
    messages = ["not a function", "value is not iterable", "cannot read property 'a' of null"]
    for source in soups(PIECES, 3000):
        kind, message = rng.choice(["syntax", "exception"]), rng.choice(messages)
        failure = Failure(kind, "TypeError", message, "", "cell-1", rng.randint(0, 3), rng.randint(0, 20))
        explained = explain(failure, {"cell-1": source}.get, in_edition(1))
        assert 1 <= explained.column <= len(re.split("\r\n|\r|\n", source)[explained.line - 1]) + 1


@pytest.mark.parametrize("unit", ["/* ", "{", "(", "`${", ";", "\n", "/[", "import ", "return;", ",a\n[1]"])
async def test_a_long_repetition_is_answered_within_the_timeout(repl, unit):
    result = await repl.eval("if (0) var a" + unit * (50_000 // len(unit)))
    assert result.error is None or result.error.kind in ("syntax", "exception")


async def test_a_cell_can_be_one_large_literal(js):
    assert await js(f"const big = [{'1,' * 500_000}]\nif (big) return big.length") == 500_000
