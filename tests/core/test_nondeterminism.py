"""Nothing that a cell can reach gives another answer in a replay."""

import contextlib
import sqlite3

LANGUAGE = """
    AggregateError Array ArrayBuffer AsyncDisposableStack BigInt BigInt64Array BigUint64Array Boolean DataView
    Date DisposableStack Error EvalError Float16Array Float32Array Float64Array Function Infinity Int16Array
    Int32Array Int8Array InternalError Iterator JSON Map Math NaN Number Object Promise Proxy RangeError
    ReferenceError Reflect RegExp Set String SuppressedError Symbol SyntaxError TypeError URIError Uint16Array
    Uint32Array Uint8Array Uint8ClampedArray WeakMap WeakSet decodeURI decodeURIComponent encodeURI
    encodeURIComponent escape eval globalThis isFinite isNaN parseFloat parseInt undefined unescape
"""
PLATFORM = """FormData CryptoKey MessageChannel MessagePort MessageEvent
    PerformanceEntry PerformanceMark PerformanceMeasure
    ReadableStream ReadableStreamDefaultReader ReadableStreamBYOBReader ReadableStreamBYOBRequest
    ReadableStreamDefaultController ReadableByteStreamController WritableStream WritableStreamDefaultWriter
    WritableStreamDefaultController TransformStream TransformStreamDefaultController ByteLengthQueuingStrategy
    CountQueuingStrategy TextEncoderStream TextDecoderStream CompressionStream DecompressionStream
    AbortController AbortSignal Blob Buffer CustomEvent DOMException Event EventTarget File Headers Intl
    Request Response TextDecoder TextEncoder URL URLSearchParams atob btoa clearImmediate clearInterval
    clearTimeout console crypto display fetch global performance process queueMicrotask require self
    setImmediate setInterval setTimeout structuredClone
"""
# Every function reachable from the global object, by the first path that leads to it.
WALK = """
const found = new Map([[globalThis, "globalThis"]]);
for (const example of [function* () {}, async () => {}, async function* () {}]) found.set(example, "example");
for (const [holder, path] of found) {
  const add = (value, name) => {
    if (Object(value) === value && !found.has(value)) found.set(value, `${path}.${String(name)}`);
  };
  add(Object.getPrototypeOf(holder), "__proto__");
  for (const name of Reflect.ownKeys(holder)) {
    const { value, get, set } = Object.getOwnPropertyDescriptor(holder, name);
    [value, get, set].forEach((each) => add(each, name));
    if (holder === globalThis) add(holder[name], name);
  }
}
const isNative = (f) => Function.prototype.toString.call(f).includes("[native code]");
const native = [...found].filter(([f]) => typeof f === "function" && isNative(f));
native.filter(([f]) => /^(now|random|eval|Date|deref|wait|.*Function)$/.test(f.name)).map(([, path]) => path)
"""


async def test_the_globals_are_exactly_the_allowed_ones(js):
    assert sorted(
        await js("Reflect.ownKeys(globalThis).filter(name => name !== Symbol.toStringTag)")
    ) == sorted((LANGUAGE + PLATFORM).split())


async def test_no_path_leads_to_the_engines_clock_randomness_or_compiler(js):
    assert await js(WALK) == []


async def test_everything_recorded_comes_back_after_a_kill_whatever_the_hosts_zone(start_daemon):
    daemon = start_daemon(env={"TZ": "Asia/Tokyo", "LC_ALL": "de_DE.UTF-8"})
    cell = """const order = [];
        await Promise.all([3, 0, 1, 0].map((ms, i) =>
          new Promise(r => setTimeout(() => r(order.push(i)), ms))));
        const seen = [Math.random(), Date.now(), +new Date, Date(), +Reflect.construct(Date, []),
          performance.now(), performance.timeOrigin,
          crypto.randomUUID(), crypto.getRandomValues(new Uint8Array(9)), order,
          new Date(0).getHours(), (function depth() { try { return depth() + 1 } catch { return 0 } })()];
        seen"""
    async with daemon.connect() as client:
        first = (await client.workspace("a").repl().eval(cell)).value
        other = (await client.workspace("b").repl().eval(cell)).value
    assert first[10] == 0 and first[11] > 5000
    assert all(first[at] != other[at] for at in (0, 7, 8))
    async with daemon.restart().connect() as client:
        assert (await client.workspace("a").repl().eval("seen")).value == first


async def test_hot_loops_keep_the_log_small(daemon, ws, js):
    mean = await js(
        "let sum = 0; for (let i = 0; i < 2e5; i++) sum += Math.random() + 0 * Date.now(); sum / 2e5"
    )
    assert 0.49 < mean < 0.51
    with contextlib.closing(sqlite3.connect(daemon.file_of(ws.name))) as db:
        [(size, milliseconds)] = db.execute("SELECT length(effects), duration_ms FROM cells")
    assert size < 100 + 25 * milliseconds
    assert [verdict.error for verdict in await ws.verify()] == [None]
