"""Imported files may make functions from text. Cells and scripts may not."""

import pytest

MAKERS = """
    const kinds = [function () {}, function* () {}, async () => {}, async function* () {}];
    exports.make = (...parts) => new Function(...parts);
    exports.later = async (text) => (await 0, Function.apply(null, [text])());
    exports.kinds = () => kinds.map((each) => Object.prototype.toString.call(each.constructor("")));
    exports.Callable = class extends Function { constructor() { super("return 7") } };
    exports.run = (callback) => callback();
"""


@pytest.fixture(autouse=True)
async def makers(write, js):
    await write({"lib/make.cjs": MAKERS, "lib/near.mjs": "export default 'near'"})
    await js("import { make, later, kinds, Callable, run } from './lib/make.cjs'")


async def test_a_file_makes_functions_whenever_it_is_called(js):
    assert await js("make('a, b', 'c = 4', 'return a + b + c')(1, 2)") == 7
    assert await js("await later('return this') === globalThis") is True
    assert await js("String(make('a', 'b', 'return 1'))") == "function anonymous(a,b\n) {\nreturn 1\n}"
    assert await js("[new Callable()(), new Callable() instanceof Callable]") == [7, True]
    names = "Function", "GeneratorFunction", "AsyncFunction", "AsyncGeneratorFunction"
    assert await js("kinds()") == [f"[object {name}]" for name in names]


async def test_made_code_is_like_its_makers(js):
    await js("const Map = 1, secret = 2")
    assert await js("make('return [typeof Map, typeof secret]')()") == ["function", "undefined"]
    assert await js("""make('return Function("return 5")')()()""") == 5
    assert await js("(await make('s', 'return import(s)')('./near.mjs')).default") == "near"


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("run(() => Function('1'))", "EvalError"),
        ("make('').constructor('1')", "EvalError"),
        ("await Promise.resolve('1').then(Function)", "EvalError"),
        ("Array.prototype.find = () => '<anonymous>?x'; Function('1')", "EvalError"),
        ("make('eval(1)')()", "EvalError"),
        ("make('return (')", "SyntaxError"),
        ("make('}), (function () {')", "SyntaxError"),
    ],
)
async def test_what_is_refused(code, name, repl):
    assert (await repl.eval(code)).error.name == name


async def test_any_thrown_value_has_the_frames_of_its_file(repl):
    code = "require('fs').writeFileSync('t.cjs', 'exports.f = () => { throw 7 }'); require('./t.cjs').f()"
    assert "/workspace/t.cjs:1" in (await repl.eval(code)).error.stack


async def test_a_script_may_not_but_what_it_imports_may(ws):
    assert (await ws.exec("export default Function('return 1')")).error.name == "EvalError"
    assert (
        await ws.exec("import { make } from './lib/make.cjs'; export default make('return 1')")
    ).value == 1
