"""Generated cells mean what Node makes of the same text as the body of a strict async function."""

import json
import random

import pytest

PRELUDE = (
    "let a = 1, in_b = [2], using = 3; const t = v => (trace.push(typeof v === 'object' ? 0 : `${v}`), t);"
)

# § ends a statement, ¶ may break a line, E is an expression, S a statement and N a fresh name.
EXPRESSIONS = [
    *["a", "in_b", "using", "1.", "'};'", "`${ { a }.a }'`", "/[/'{]/.source", "a++", "in_b.return"],
    *["t(E)", "t(E)", "(E)", "[E]", "await¶E", "E¶/ 2", "E¶+ E", "-a", "E ?¶E : E", "() => {}", "a =¶E"],
    "(function ()¶{ return E })()",
]
SIMPLE_STATEMENTS = ["E§", "t(E)§", "t(E)§", "var N§", "if (a > 2) return E§", "if (!a) return§"]
STATEMENTS = [
    *SIMPLE_STATEMENTS,
    *["return¶E§", "if (E)¶S", "if (E) S else¶S", "{ D S }", "for (const n of [1, 2])¶S", "do S while (0)§"],
    *["for await (const n of in_b) S", "try { S throw 1§ } catch { S }", "try { S }¶finally { S }"],
    *["switch (a) { case 1: S break§ default: S }", "N: { S }"],
]
DECLARATIONS = [
    "let¶N§",
    "let N = E,¶N§",
    "const [N] = [E]§",
    "function N()¶{ S }",
    "class N { f§ g() { S } }",
]
# The end of the cell, and of the function that must give the same value.
ENDINGS = [
    ("; [a]", "; return [a]"),
    ("if (a) a", "if (a) return a"),
    ("const z = 1\nin_b", "const z = 1\nreturn in_b"),
]

RUN_IN_NODE = """
const AsyncFunction = (async () => {}).constructor;
(async () => {
  const outcomes = [];
  for (const body of BODIES) {
    const trace = [];
    try {
      const value = await AsyncFunction("trace", '"use strict";' + body)(trace);
      outcomes.push({ value: JSON.parse(JSON.stringify([value]))[0], trace });
    } catch (error) {
      outcomes.push({ error: error.name });
    }
  }
  console.log(JSON.stringify(outcomes));
})();
"""


def generate(rng, terminators):
    names = iter(range(1000))

    def expand(template, depth):
        return "".join(expand_symbol(symbol, depth) for symbol in template)

    def expand_symbol(symbol, depth):
        choices = {
            "E": EXPRESSIONS if depth else EXPRESSIONS[:9],
            "S": STATEMENTS if depth else SIMPLE_STATEMENTS,
            "D": DECLARATIONS,
            "§": terminators,
            "¶": [" ", " ", "\n"],
        }
        if symbol == "N":
            return f"n{next(names)}"
        return expand(rng.choice(choices[symbol]), max(0, depth - 1)) if symbol in choices else symbol

    return PRELUDE + expand(" ".join(rng.choices("SSD", k=3)), 3)


@pytest.mark.parametrize(
    "terminators", [[";"], ["\n", "\r\n", " /*\n*/ ", " // ;\n"]], ids=["semicolons", "none"]
)
async def test_cells_agree_with_node(repl, js, node, terminators):
    rng = random.Random(7)
    programs = [(generate(rng, terminators), rng.choice(ENDINGS)) for _ in range(120)]
    outcomes = node(
        RUN_IN_NODE.replace("BODIES", json.dumps([body + ending[1] for body, ending in programs]))
    )
    assert sum("error" not in outcome for outcome in outcomes) > 50
    await js("const trace = []")
    for (body, ending), expected in zip(programs, outcomes, strict=True):
        cell = body + ending[0]
        result = await repl.eval(cell)
        assert (result.error and result.error.name) == expected.get("error"), cell
        if not result.error:
            assert await js("trace.splice(0)") == expected["trace"], cell
            assert as_json(result.value) == expected["value"] or result.results, cell


def as_json(value):
    return json.loads(json.dumps(value), parse_constant=lambda _: None)


BRANCHES = [
    *["if (E) S", "if (E) S else S", "{ S S }", "{ let N = 1; S }", "N: { S }", "try { S } finally { S }"],
    *["try { S throw 1; } catch { S }", "try { S } catch {}", "try { S throw 1; } catch {}"],
    *["switch (E) { case 1: S break; case 0: S default: S }", "switch (E) {}"],
]


async def test_the_value_of_a_branch_is_that_of_eval(js, node):
    rng, numbers = random.Random(3), iter(range(2, 1 << 20))

    def expand(template, depth):
        def part(symbol):
            if symbol == "S":
                leaves = [f"AWAIT {next(numbers)};"] * 3 + ["var v = 1;", ";"]
                return (
                    expand(rng.choice(BRANCHES), depth - 1)
                    if rng.random() < depth / 3
                    else rng.choice(leaves)
                )
            return {"E": rng.choice("01"), "N": f"n{next(numbers)}"}.get(symbol, symbol)

        return "".join(map(part, template))

    cells = [f"void 0; {expand(rng.choice(BRANCHES), 2)}" for _ in range(150)]
    plain = json.dumps([cell.replace("AWAIT", "") for cell in cells])
    expected = node(f"console.log(JSON.stringify({plain}.map((cell) => (0, eval)(cell))))")
    for cell, value in zip(cells, expected, strict=True):
        assert await js(cell.replace("AWAIT", rng.choice(["", "await"]))) == value, cell
