"""A long list is read straight from the heap. It must give the very bytes that its items give one by one."""

import pytest

from computerd.protocol import values

LENGTH = 300
SETUP = """
class Point { x = 1; #hidden = 2; get y() { return 2 } }
class Dated { toJSON() { return 'converted' } }
const numbers = [0, -0, 1.5, -1e-9, 2 ** 31, -(2 ** 53), 2 ** 53 - 1, 1e300, 0 / 0, -(0 / 0), -Infinity];
const long = 'é'.repeat(3000);
const texts = ['', 'a\\0b', 'é', '€😀', '\\ud800', 'a\\udc00\\ud800'];
texts.push(long + long, long.slice(5), `€${long}`.slice(1));
const without = (object, key) => (delete object[key], object);
function resized(Type, size, ...range) {
  const view = new Type(new ArrayBuffer(8, { maxByteLength: 16 }), ...range).fill(7);
  if (size) view.buffer.resize(size); else view.buffer.transfer();
  return view;
}
const pick = (list, i) => list[i % list.length];
"""
# Item number `i` of each list.
READ = [
    "({ id: i, name: `row ${i}`, price: i / 4, ok: i % 3 === 0, none: i % 2 ? null : undefined })",
    "({ tags: Array.from({ length: i % 4 }, (_, n) => ({ n, deep: [[i]] })), empty: {} })",
    "pick(numbers, i)",
    "pick(texts, i)",
    "(-2n) ** BigInt(i) - BigInt(i % 3)",
    "pick([1, 'a', null, undefined, true, [i], { i }, { j: 0.5 }, -5n, 0n], i)",
    "({ b: 1, 2: 2, a: 3, 1: 4, 4294967294: 5, '-1': 6, '': 7, '€\\ud800': 8, ['__proto__']: 9, '\\0': 0 })",
    "without({ a: 1, b: 2, c: 3 }, pick('abc', i))",
    "Object.defineProperty({ a: i, [Symbol()]: 1 }, 'hidden', { get() { throw 1 } })",
    "pick([new Point, { __proto__: null, i }, { __proto__: { inherited: 1 }, i }, Object.freeze([i])], i)",
    "new Date(pick([i, -i * 1e9, NaN], i))",
    "((map) => (map.delete(-1), map))(new Map([[-1, 0], [i, new Set([i, 'a', new Date(i)])], [{}, 1]]))",
    "pick([Buffer.from('text'), new Uint8Array([1, 2, i]).subarray(1), new Uint8Array], i)",
    "new (pick([Int8Array, Uint8ClampedArray, Uint32Array, Float32Array, Float64Array], i))(numbers)",
    "resized(pick([Uint8Array, Int16Array], i), pick([0, 4, 16], i), ...pick([[], [2], [0, 3], [], []], i))",
]
DECLINED = [
    "({ get a() { return i } })",
    "new Dated",
    "new Proxy({ i }, { get: () => 'trapped' })",
    "[1, , i]",
    "Object.assign([i], { length: 3 })",
    "({ [`key ${i}`]: i })",
    "new ArrayBuffer(2)",
    "Array.from({ length: 40 }).reduce((inner) => [inner], i)",
    "Object.setPrototypeOf(Object.assign(new Date(i), { i }), Object.prototype)",
]


@pytest.fixture
async def packed(repl):
    async def of(code):
        result = await repl.eval(code)
        assert result.error is None, code
        return result.packed

    await of(SETUP)
    return of


async def test_a_long_list_is_packed_like_short_ones(packed):
    for item in READ + DECLINED:
        whole = await packed(f"var list = Array.from({{ length: {LENGTH} }}, (_, i) => {item}); list")
        in_tens = await packed(
            f"Array.from({{ length: {LENGTH // 10} }}, (_, n) => list.slice(10 * n, 10 * n + 10))"
        )
        assert whole == values.pack([each for ten in values.unpack(in_tens) for each in ten]), item


async def test_long_collections_and_typed_arrays(js):
    await js("const list = Array.from({ length: 5000 }, (_, i) => i / 2)")
    halves = [i / 2 for i in range(5000)]
    code = """({ set: new Set(list), map: new Map(list.map((n) => [`${n}`, n])),
        floats: new Float32Array(list),
        keyed: Object.fromEntries(list.map((n) => [`k${n}`, { n }])) })"""
    value = await js(code)
    assert [*value.pop("keyed").items()] == [(f"k{n:g}", {"n": n}) for n in halves]
    assert value == {"set": set(halves), "map": {f"{n:g}": n for n in halves}, "floats": halves}


async def test_bytes_have_the_length_that_their_buffer_has_now(packed, js):
    assert await js("resized(Uint8Array, 2)") == b"\7\7"
    await js("require('fs').writeFileSync('grown', resized(Uint8Array, 10, 6))")
    assert await js("require('fs').readFileSync('grown')") == b"\7\7\0\0"


async def test_a_getter_runs_once_and_sees_its_turn(js):
    code = """let reads = 0; const list = Array.from({ length: 200 }, (_, i) => i);
        ({ before: list, get change() { list[0] = ++reads }, after: list })"""
    value = await js(code)
    assert (value["before"][:2], value["after"][:2], await js("reads")) == ([0, 1], [1, 1], 1)


@pytest.mark.parametrize(
    "item",
    ["list", "() => 1", "Symbol()", "new Error", "new Array(2 ** 31)", "'x'.repeat(2e5)", "new WeakMap"],
)
async def test_a_list_that_cannot_be_cloned_is_rendered(repl, item):
    result = await repl.eval(
        f"const list = []; const item = {item}; list.push(...Array(200).fill(item)); list"
    )
    assert (result.error, result.value) == (None, None)
    assert "[" in result.results[0].text
