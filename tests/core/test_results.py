"""What an eval answers: values, logs and rendered results."""

import asyncio
import datetime
import math

import pytest

from computerd.protocol import values


@pytest.mark.parametrize(
    ("code", "wanted"),
    [
        ("undefined", None),
        ("null", None),
        ("-(2 ** 31)", -(2**31)),
        ("2 ** 53 - 1", 2**53 - 1),
        ("[2 ** 60, 1e300, -1.5]", [float(2**60), 1e300, -1.5]),
        ("6 / 2", 3),
        ("-(10n ** 30n)", -(10**30)),
        ("'\\udc00 \\0 😀'", "\udc00 \0 😀"),
        ("({'\\ud800': ['\\udfff']})", {"\ud800": ["\udfff"]}),
        ("new Uint8Array([1, 2, 3]).subarray(1)", b"\2\3"),
        ("[new ArrayBuffer(2), Buffer.from('hi'), new Int16Array([-1, 2])]", [b"\0\0", b"hi", [-1, 2]]),
        ("new Date(86400001)", datetime.datetime(1970, 1, 2, 0, 0, 0, 1000, datetime.UTC)),
        ("new Map([['a', new Set([1, 'x'])], [2, undefined]])", {"a": {1, "x"}, 2: None}),
        ("new Map([[{}, 1], [true, 2], [1, 3]])", [({}, 1), (True, 2), (1, 3)]),
        ("new Set([1, true])", [1, True]),
        ("[1, , Infinity]", [1, None, math.inf]),
        ('JSON.parse(\'{"__proto__": 1, "\\\\u0000": ["date", 5]}\')', {"__proto__": 1, "\0": ["date", 5]}),
        ("new (class Point { x = 1; #y = 2 })", {"x": 1}),
        ("{ const shared = [1]; return [shared, shared] }", [[1], [1]]),
    ],
)
async def test_values_survive(js, code, wanted):
    value = await js(code)
    assert value == wanted
    assert isinstance(value, type(wanted))


async def test_numbers_that_json_would_lose(js):
    nan, zero, invalid = await js("[NaN, -0, new Date(NaN)]")
    assert math.isnan(nan) and math.isnan(invalid)
    assert math.copysign(1, zero) == math.copysign(1, await js("-0")) == -1


async def test_undefined_and_null_stay_apart_in_the_packed_value(repl):
    packed = (await repl.eval("[undefined, null]")).packed
    assert values.unpack(packed) == [values.ExtType(values.UNDEFINED, b""), None]


async def test_a_patched_to_json_does_not_change_a_value(js):
    await js("Object.prototype.toJSON = Array.prototype.toJSON = () => 'patched'; 0")
    assert await js("({a: [1, {b: 2n}]})") == {"a": [1, {"b": 2}]}


async def test_deep_nesting(repl):
    nest = "(depth) => { let v = 1; while (depth--) v = [v]; return v }"
    value = (await repl.eval(f"({nest})(200)")).value
    for _ in range(200):
        [value] = value
    assert value == 1
    text = (await repl.eval(f"({nest})(201)")).results[0].text
    assert "".join(text.split()) == "[" * 201 + "1" + "]" * 201


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("(function named() {})", "[Function: named]"),
        ("({s: Symbol('x')})", "{ s: Symbol(x) }"),
        ("{ const o = {}; o.o = o; return o }", "<ref *1> { o: [Circular *1] }"),
        ("/a/g", "/a/g"),
        ("new Map([['a', 1]]).keys()", "[Map Iterator] { 'a' }"),
        ("new Map([['a', 1]]).entries()", "[Map Entries] { [ 'a', 1 ] }"),
        ("[new WeakMap]", "[ WeakMap { <items unknown> } ]"),
        (
            "new Array(2 ** 32 - 1)",
            "[ <4294967295 empty items> ]\n"
            "[This is too large to show whole. Keep it in a variable, and look at a part at a time.]",
        ),
    ],
)
async def test_what_cannot_be_cloned_is_rendered_and_commits(repl, code, text):
    result = await repl.eval(code)
    assert (result.error, result.value, result.execution_count) == (None, None, 1)
    assert [(each.text, each.data) for each in result.results] == [(text, {"text/plain": text})]


async def test_shared_parts_cannot_make_cloning_exponential(start_daemon):
    async with start_daemon("[limits]\nmax_payload_bytes = 1000").connect() as client:
        repl = client.workspace("w").repl()
        result = await repl.eval("let v = []; for (let i = 0; i < 90; i++) v = [v, v]; v")
        assert result.error is None and result.results
        assert (await repl.eval("'x'.repeat(1000)")).value == "x" * 1000
        too_large = await repl.eval("'x'.repeat(1010)")
        assert (too_large.value, too_large.execution_count) == (None, 3)
        assert too_large.results[0].text.startswith("'xxx")


async def test_the_log_budget(start_daemon):
    async with start_daemon("[limits]\nmax_log_bytes = 100").connect() as client:
        repl = client.workspace("w").repl()
        fits = (await repl.eval("console.log('é'.repeat(25)); console.warn('x'.repeat(50))")).logs
        assert ([each.level for each in fits.entries], fits.dropped) == (["log", "warn"], 0)
        over = (await repl.eval("for (const n of [50, 51, 1]) console.log('x'.repeat(n))")).logs
        assert ([each.text for each in over.entries], over.dropped) == (["x" * 50], 2)
        [cut] = (await repl.eval("console.log('y'.repeat(1e6))")).logs.entries
        assert cut.text.startswith("yyy") and "max_log_bytes" in cut.text
        flood = await repl.eval("for (;;) console.log()", timeout_ms=200)
        assert flood.error.kind == "timeout" and len(flood.logs.entries) == 6 and flood.logs.dropped > 100


async def test_logs_stream_while_the_cell_runs(ws, repl):
    seen, first = [], asyncio.Event()

    def on_log(entry):
        seen.append(entry.text)
        first.set()

    await ws.provide("ws:gate", {"wait": first.wait})
    code = "import {wait} from 'ws:gate'; console.log('early'); await wait(); console.log('late')"
    assert (await repl.eval(code, on_log=on_log)).error is None
    assert seen == ["early", "late"]


async def test_rejections_and_timer_errors_are_logged_and_do_not_fail_the_cell(repl):
    code = """Promise.reject(new Error('lost')); setTimeout(() => { throw new Error('tick') });
              queueMicrotask(() => { throw new Error('micro') });
              await new Promise(r => setTimeout(r, 5)); 1"""
    result = await repl.eval(code)
    assert result.value == 1
    assert [(each.level, each.text.splitlines()[0]) for each in result.logs.entries] == [
        ("error", "Uncaught Error: micro"),
        ("error", "Uncaught Error: tick"),
        ("error", "Unhandled rejection: Error: lost"),
    ]
