"""What a cell does to the runtime, or the runtime to a cell, is the same when the log is replayed."""

import pytest


@pytest.fixture
def replayed(repl):
    """The value of `code` in a fork, which has to replay the whole log."""

    async def value_of(code):
        copy = await repl.fork("copy")
        result = await copy.eval(code)
        assert result.error is None, result.error
        return result.value

    return value_of


@pytest.mark.parametrize(
    "effect",
    ["Date.now()", "performance.now()", "Math.random()", "setTimeout(() => {}, 9e6)", "crypto.randomUUID()"],
)
@pytest.mark.parametrize("body", ["n++; EFFECT; f()", "try { f() } catch { n++; EFFECT }"])
async def test_an_effect_at_the_end_of_the_stack(js, replayed, effect, body):
    calls = await js(
        f"let n = 0; function f() {{ {body.replace('EFFECT', effect)} }} try {{ f() }} catch {{}} n"
    )
    assert await replayed("n") == calls


@pytest.mark.parametrize(
    "spy",
    [
        "Object.defineProperty(SyntaxError.prototype, 'name', { get: spy })",
        "Object.defineProperty(Error.prototype, 'cause', { get: spy })",
        "Object.defineProperty(InternalError, Symbol.hasInstance, { value: spy })",
        "WeakMap.prototype.has = spy",
        "Error.stackTraceLimit = { valueOf: spy }",
        "Error.prepareStackTrace = spy",
    ],
)
async def test_a_syntax_error_runs_no_code_of_the_users(repl, js, spy):
    await js(f"let calls = 0; const spy = () => ++calls; {spy}; 0")
    error = (await repl.eval("1\n+ )")).error
    assert (error.kind, error.line) == ("syntax", 2)
    assert await js("calls") == 0


async def test_throwing_a_proxy_springs_no_trap(js, replayed):
    await js(
        "let traps = 0; const proxy = new Proxy({}, { getPrototypeOf: () => (traps++, null) }); new Error"
    )
    assert await js("try { throw proxy } catch {} traps") == 0
    assert await replayed("traps") == 0


@pytest.mark.parametrize(
    "patch",
    [
        "Array.prototype.push = () => { throw 1 }",
        "Object.prototype.get = function (key) { return this[key] }",
        "Object.prototype.toJSON = () => 'x'",
        "Promise.prototype.then = () => { throw 1 }",
        "Array.prototype[Symbol.iterator] = function* () {}",
    ],
)
async def test_declarations_and_results_outlast_a_patched_prototype(js, replayed, patch):
    await js(f"const a = 0; {patch}; 0")
    code = "const a = new Map().set('k', new Set().add(1)); await 0; ({ a })"
    assert await js(code) == await replayed("({ a })") == {"a": {"k": {1}}}


async def test_files_work_beside_an_enumerable_extension_of_every_object(js):
    await js("Object.prototype.extra = 1; const fs = require('fs'); fs.writeFileSync('a', '')")
    assert await js("fs.statSync('a', { bigint: true }).size") == 0
    assert "extra" not in await js("try { fs.readFileSync('b') } catch (e) { return Object.keys(e) }")
