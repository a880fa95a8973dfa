"""What reaches a cell's log and results, and that no value makes that unbounded or runs its code."""

import json
import re

import pytest

PNG = b"\x89PNG\r\n\x1a\n" + b"rest"


async def logged(repl, code):
    result = await repl.eval(code)
    assert result.error is None, result.error
    return [(entry.level, entry.text) for entry in result.logs.entries]


async def displayed(repl, code):
    result = await repl.eval(code)
    assert result.error is None, result.error
    return result.results


async def test_groups_counters_and_assertions(repl):
    assert await logged(
        repl,
        """const { group, groupEnd, count } = console;
        group("g"); console.warn("a\\nb"); groupEnd(); groupEnd();
        count(); count("x"); console.countReset(); count(); count("x");
        console.assert(true, "no"); console.assert(false); console.assert(0, "%d left", 2)""",
    ) == [
        ("log", "g"),
        ("warn", "  a\n  b"),
        ("log", "default: 1"),
        ("log", "x: 1"),
        ("log", "default: 1"),
        ("log", "x: 2"),
        ("warn", "Assertion failed"),
        ("warn", "Assertion failed: 2 left"),
    ]


async def test_timers_span_cells(repl):
    await repl.eval("console.time('t')")
    first, second, third = await logged(
        repl, "console.timeLog('t', 5); console.timeEnd('t'); console.timeEnd('t')"
    )
    assert re.fullmatch(r"t: [\d.]+m?s 5", first[1])
    assert re.fullmatch(r"t: [\d.]+m?s", second[1])
    assert third == ("warn", "Warning: No such label 't' for console.timeEnd()")


async def test_trace_shows_only_the_users_frames(repl):
    [(level, text)] = await logged(repl, "function f() { console.trace('at %d', 1) }\nf()")
    assert level == "error"
    assert re.fullmatch(r"Trace: at 1\n    at f \(cell-1:1:\d+\)\n    at .*cell-1:2:\d+\)?", text)


async def test_an_error_shows_its_name_stack_properties_and_cause(repl):
    [(_, text)] = await logged(
        repl,
        """class Invalid extends Error { name = "Invalid"; field = "age" }
        console.log(new Invalid("too low", { cause: new RangeError("-1") }))""",
    )
    assert re.sub(r"(\n +at [^\n{]*cell-1:[\d:]+\)?)+", " @", text) == (
        "Invalid: too low @ {\n  field: 'age',\n  [cause]: RangeError: -1 @\n}"
    )


async def test_an_error_is_headed_by_its_current_name_and_message(repl):
    entries = await logged(
        repl,
        """const error = new Error("refused");
        error.message = `row 3: ${error.message}`;
        console.log(error);
        console.log(new (class extends Error { get name() { return "Computed" } })("m"))""",
    )
    assert [text.split("\n")[0] for _, text in entries] == ["Error: row 3: refused", "Computed: m"]


async def test_logging_runs_no_getter_and_no_trap(repl):
    result = await repl.eval(
        """const ran = [];
        const spy = (target) => new Proxy(target, new Proxy({}, { get: (_, trap) => void ran.push(trap) }));
        const trap = (object, ...keys) => {
          const getter = (key) => ({ get: () => ran.push(key), enumerable: true });
          for (const key of keys) Object.defineProperty(object, key, getter(key));
          return object;
        };
        const revoked = Proxy.revocable({}, {});
        revoked.revoke();
        const custom = Symbol.for("nodejs.util.inspect.custom");
        const values = [
          spy({ a: 1 }), spy(spy([1])), spy(class {}), spy(new Map([[1, 2]])),
          Object.create(spy({})), revoked.proxy,
          trap({}, "a", "constructor", "toString", Symbol.toStringTag, custom), trap([1], 0, Symbol.iterator),
          trap(new Error("e"), "name", "message", "stack", "cause"), trap(() => {}, "name"),
          trap(new Map([[1, 2]]), "size", "entries", Symbol.iterator), trap(/x/, "source", "flags", "global"),
          trap(new Date(0), "toISOString", "getTime"), trap(new Uint8Array(1), "length", "buffer"),
          trap(new Number(1), "valueOf"), Object.create(trap({}, "constructor")),
        ];
        for (const value of values) {
          console.log(value, [value]); console.log("%o", value); console.dir(value);
          console.table(value); console.table([value, { value }]);
        }
        ran.map(String)"""
    )
    assert (result.error, result.value) == (None, [])
    assert result.logs.entries[0].text == "{ a: 1 } [ { a: 1 } ]"


DAG = "let v = [1]; for (let i = 0; i < 80; i++) v = { a: v, b: v };"
WIDE = "const v = {}; for (let i = 0; i < 1e5; i++) v['key' + i] = i;"


@pytest.mark.parametrize(
    ("code", "sign"),
    [
        ("console.log(new Array(1e6).fill(1))", "... 999900 more items"),
        ("console.log(new Uint8Array(5e7))", "... 49999900 more items"),
        ("console.log(['x'.repeat(1e7)])", "... 9990000 more characters"),
        ("console.log({ ['k'.repeat(1e7)]: 1 })", "more characters"),
        ("console.log([[new Error('\\n'.repeat(1e7))]])", "more characters"),
        (f"{WIDE} console.log(v)", "more keys"),
        (f"{WIDE} console.log([new Array(100).fill(new Array(100).fill(v))])", "[Object]"),
        (f"{WIDE} console.table([v])", "more columns"),
        (f"{WIDE} console.table(new Array(5000).fill({{ v }}))", "│ 4999    │ [Object] │"),
        ("console.log(new Array(100).fill(2n ** 200_000n))", "99 more items"),
        ("console.log({ [Symbol.for('nodejs.util.inspect.custom')]() { return { ...this } } })", "[Object]"),
        (f"{DAG} console.dir(v, {{ depth: null }})", "more key"),
        ("console.log('%j', new Array(2 ** 32 - 1))", "[Too large for JSON]"),
        ("let v = []; for (let i = 0; i < 1e4; i++) v = [v]; console.dir(v, { depth: null })", "[Array]"),
        ("console.table(new Array(1e6).fill({ a: 'x'.repeat(90) }))", "more rows"),
        ("console.table(Object.assign(new Array(2 ** 32 - 1), { 7: 1 }))", "│ 7       │ 1      │"),
        (
            "const v = { [Symbol.for('nodejs.util.inspect.custom')]: () => v.w }; v.w = [v]; console.log(v)",
            "Circular",
        ),
    ],
)
async def test_any_value_fits_in_one_entry(repl, code, sign):
    [(_, text)] = await logged(repl, code)
    assert sign in text
    assert len(text.encode()) < 2**20


async def test_deep_and_shared_values_compare_and_clone(js):
    assert await js(
        f"""const {{ isDeepStrictEqual }} = require("util");
        {DAG} for (let i = 0; i < 1e4; i++) v = [v];
        const rows = Array.from({{ length: 3000 }}, (_, id) => ({{ id }}));
        [isDeepStrictEqual(v, structuredClone(v)),
         isDeepStrictEqual(new Set(rows), new Set(structuredClone(rows).reverse()))]"""
    ) == [True, True]


async def test_a_failed_comparison_points_at_the_difference(repl):
    result = await repl.eval(
        """const rows = Array.from({ length: 2000 }, (_, id) => ({ id }));
        require("assert").deepStrictEqual(rows, rows.with(1500, { id: -1 }))"""
    )
    assert (result.error.name, result.error.code) == ("AssertionError", "ERR_ASSERTION")
    assert "\n+     id: 1500\n-     id: -1\n" in result.error.message
    assert len(result.error.message) < 300


async def test_a_throw_in_a_listener_or_tick_is_logged(repl):
    entries = await logged(
        repl,
        """const target = new EventTarget();
        target.addEventListener("a", () => { throw new Error("first") });
        target.addEventListener("a", () => console.log("second"));
        target.dispatchEvent(new Event("a"));
        process.nextTick((message) => { throw new Error(message) }, "third");
        await null""",
    )
    assert [(level, text.split("\n")[0]) for level, text in entries] == [
        ("error", "Uncaught Error: first"),
        ("log", "second"),
        ("error", "Uncaught Error: third"),
    ]


async def test_process_shows_nothing_of_the_host(js):
    assert await js(
        """[process.env, process.cwd(), process.argv, process.pid, process.platform, String(process),
        process.versions.node.split(".")[0], process === require("node:process"),
        typeof process.hrtime.bigint()]"""
    ) == [{}, "/workspace", ["computerd"], 1, "linux", "[object process]", "20", True, "bigint"]


async def test_streams_and_warnings_go_to_the_log(repl):
    assert await logged(
        repl,
        """process.stdout.write("a\\n"); process.stderr.write(new Uint8Array([0xc3]));
        process.stderr.write("a9", "hex");
        const old = require("util").deprecate(() => {}, "use new", "D1"); old(); old()""",
    ) == [("log", "a"), ("error", "é"), ("warn", "[D1] DeprecationWarning: use new")]


@pytest.mark.parametrize(
    "member",
    ["process.exit", "process.chdir", "util.MIMEType", "os.totalmem", "perf_hooks.createHistogram"],
)
async def test_what_is_missing_names_itself(repl, member):
    module, path = member.split(".", 1)
    error = (await repl.eval(f"require('{module}').{path}()")).error
    assert error.code == "ERR_NOT_SUPPORTED"
    assert member in error.message


@pytest.mark.parametrize(
    ("call", "text", "data"),
    [
        ("display('hi')", "hi", {}),
        ("display({ a: [1] })", "{ a: [ 1 ] }", {"application/json": '{"a":[1]}'}),
        ("display({ a: new Map() })", "{ a: Map(0) {} }", {}),
        ("display({ get a() { throw 1 } })", "{ a: [Getter] }", {}),
        ("display({ 'text/html': 12 })", "{ 'text/html': 12 }", {"application/json": '{"text/html":12}'}),
        ("display('# T', 'text/markdown')", "# T", {"text/markdown": "# T"}),
        ("display.html('<b>')", "<b>", {"text/html": "<b>"}),
        ("display('<svg/>', 'svg')", "[image/svg+xml, 6 characters]", {"image/svg+xml": "<svg/>"}),
        ("display.json([new Date(NaN)])", "[null]", {"application/json": "[null]"}),
        ("display({ 'text/html': '<i>', 'text/plain': 'i' })", "i", {"text/html": "<i>"}),
        (f"display(Buffer.from({list(PNG)}))", "[image/png, 12 bytes]", {"image/png": PNG}),
        (
            f"display.png(Buffer.from({list(PNG)}).toString('base64'))",
            "[image/png, 12 bytes]",
            {"image/png": PNG},
        ),
        ("['x'].forEach(display)", "x", {}),
    ],
)
async def test_display(repl, call, text, data):
    [result] = await displayed(repl, call)
    assert result.text == text
    assert dict(result.data) == {"text/plain": text, **data}


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        ("display()", '"value" argument must be specified'),
        ("display('a', 'b')", "must be a MIME type or one of text, markdown"),
        ("display.html({})", "must be of type string"),
        ("display.png(new Uint8Array(9))", "do not start as image/png"),
        ("display.png('chart.png')", "must be bytes or base64"),
        ("display.json(undefined)", "has no JSON form"),
    ],
)
async def test_display_refuses_wrong_input(repl, call, hint):
    result = await repl.eval(call)
    assert (result.error.name, list(result.results)) == ("TypeError", [])
    assert hint in result.error.message


async def test_display_adds_json_only_to_small_whole_data(repl):
    results = await displayed(
        repl, f"{DAG} const loop = {{}}; loop.loop = loop; [v, loop, [1, 2]].forEach(display)"
    )
    assert [json.loads(result.data.get("application/json", "null")) for result in results] == [
        None,
        None,
        [1, 2],
    ]
