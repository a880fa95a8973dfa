"""Describing a value takes little memory beyond the value. Each of these fills most of a small heap."""

import json

import pytest

from tests.daemons import Daemon

LIMITS = "[limits]\nmax_heap_bytes = 25_000_000\nmax_payload_bytes = 2_000_000\n"
TEXT = "const text = 'x'.repeat(19e6);"
SUM = "let sum = 'x'.repeat(1e5); for (let i = 0; i < 12; i++) sum += sum;"  # 400 MB, were it joined

# The code that makes `v`, and a part of its description.
VALUES = {
    "indices": ("const v = {}; for (let i = 0; i < 45e4; i++) v[i] = i", "more keys"),
    "sparse": ("const v = []; for (let i = 0; i < 45e4; i++) v[i * 100] = i", "<99 empty items>"),
    "extra keys": ("const v = [1]; for (let i = 0; i < 45e4; i++) v[i * 2 + 2] = i", "<1 empty item>"),
    "holes": ("const v = new Array(11e5)", "<1100000 empty items>"),
    "buffer": ("const v = Buffer.alloc(19e6, 65)", "18999950 more bytes"),
    "string": (f"{TEXT} const v = text", "18990000 more characters"),
    "sum": (f"{SUM} const v = sum", "409590000 more characters"),
    "box": (f"{TEXT} const v = new String(text)", "18990000 more characters"),
    "error": (f"{TEXT} const v = new Error(text)", "more characters"),
    "cause": (f"{SUM} const v = new Error('a', {{ cause: sum }})", "409590000 more characters"),
}
SHOWN = """
    const { inspect, format } = require('util');
    display(v); console.table(v); console.log('%s %o', v, v); console.log(v, v);
    try { require('assert').strictEqual(v, 0) } catch (error) { error.stack }
    inspect({ nested: [v] }).length < 2e6"""


@pytest.fixture(scope="module")
def daemon():
    small = Daemon(LIMITS).start()
    yield small
    small.remove()


@pytest.mark.parametrize("kind", VALUES)
async def test_a_large_value_is_described(kind, ws, repl, js):
    making, part = VALUES[kind]
    await js(f"{making}; 0")
    for code in ("v", "({ nested: v })"):
        result = await repl.eval(code)
        assert (result.error, result.value) == (None, None)
        assert len(result.results[0].text) < 260_000  # an eighth of max_payload_bytes
    assert await js(f"require('util').inspect(v).includes({part!r})")
    assert await js(SHOWN)
    assert "v" in [variable.name for variable in await repl.variables()]
    assert await repl.complete("v.hasOwn") == ["hasOwnProperty"]
    assert (await repl.eval("throw v")).error.kind == "exception"
    assert [verdict.error for verdict in await ws.verify()] == [None]


async def test_a_large_map_is_described(start_daemon):
    config = "[limits]\nmax_heap_bytes = 90_000_000\n[isolates]\nidle_seconds = 0\n"
    async with start_daemon(config).connect() as client:
        repl = client.workspace("w").repl("main")
        code = (
            "const m = new Map, row = { a: 'x'.repeat(50) }; for (let i = 0; i < 6e5; i++) m.set(i, row); m"
        )
        text = (await repl.eval(code)).results[0].text
        assert text.startswith("Map(600000) {\n  0 => { a: 'x")
        assert "... 599900 more items\n}\n[This is too large to show whole." in text


async def test_a_large_buffer_is_not_listed_for_json(js):
    assert await js("require('util').format('%j', [Buffer.alloc(19e6)])") == "[Too large for JSON]"


async def test_a_value_within_the_limit_is_returned_whole(js):
    await js("const kept = new Uint8Array(23e6); 0")
    assert await js("Array(240_000).fill({})") == [{}] * 240_000


async def test_a_value_of_many_batches_keeps_its_form(js):
    code = """const list = Array.from({ length: 20_000 }, (_, i) => i), text = 'é"'.repeat(50_000);
        ({ a: 1, list, b: [[list], 2, text], keyed: { ...list }, '': [{ '\\0': list, c: 3 }, { '\\0': 4 }],
           map: new Map([[1, list], [2, new Uint8Array([5])]]), set: new Set(list), z: null })"""
    numbers = list(range(20_000))
    value = await js(code)
    assert list(value) == ["a", "list", "b", "keyed", "", "map", "set", "z"]
    assert (value["list"], value["b"]) == (numbers, [[numbers], 2, 'é"' * 50_000])
    assert value["keyed"] == {str(n): n for n in numbers}
    assert value[""] == [{"\0": numbers, "c": 3}, {"\0": 4}]
    assert (dict(value["map"]), sorted(value["set"])) == ({1: numbers, 2: b"\5"}, numbers)


async def test_the_keys_that_are_left_out_are_counted(js):
    text = await js("const v = { a: 1 }; for (let i = 3e5; i--; ) v[i] = 0; require('util').inspect(v)")
    *shown, rest, _ = text.splitlines()[1:]
    assert shown == [f"  '{i}': 0," for i in range(len(shown))]
    assert rest == f"  ... {300_001 - len(shown)} more keys"


async def test_a_huge_bigint_has_nodes_digits(js, node):
    shown = "[7n ** 30000n, -(10n ** 20000n)].map((n) => require('util').format('%s %O', n, n))"
    assert await js(shown) == node(f"console.log(JSON.stringify({shown}))")


@pytest.mark.parametrize("template", ["%%s %s%", "%s%s%s%%", "%x%%%d %", "%c%s"])
async def test_a_template_is_filled_as_in_node(template, js, node):
    shown = f"require('util').format({json.dumps(template)}, '%s', 2)"
    assert await js(shown) == node(f"console.log(JSON.stringify({shown}))")
