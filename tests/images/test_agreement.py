"""An image, a replay and the warm heap hold the same, whatever is in it."""

import random

from tests.images.helpers import COSTLY, resumed

SETUP = """
import { createHash, createHmac } from "node:crypto";
import fs from "node:fs";
fs.writeFileSync("counter.mjs", "export let count = 0; export const bump = (by) => (count += by);");
fs.writeFileSync("store.cjs", "module.exports = { items: [], meta: __filename };");
const seen = [], things = [], notes = new WeakMap(), key = {}, hash = createHash("sha256");
const decoder = new TextDecoder(), pattern = /a+/g, wakers = [];
class Box { #v; constructor(v) { this.#v = v } get v() { return this.#v } }
const numbers = (function* () { for (let n = 0; ; ) n += (yield n) ?? 1 })();
const ticker = (async function* () { for (let n = 0; ; n++) yield await n })();
"""
STEPS = [
    "seen.push(numbers.next(K).value)",
    "seen.push((await ticker.next()).value)",
    "hash.update('K' + Math.random())",
    "things.push(((mac) => () => mac.update('x').digest('hex'))(createHmac('sha1', 'K').update('y')))",
    "seen.push((await import('./counter.mjs')).bump(K))",
    "require('./store.cjs').items.push(K)",
    "fs.appendFileSync('counter.mjs', '// K'); seen.push((await import('./counter.mjs')).count)",
    "{ const f = new Intl.NumberFormat('de', { minimumFractionDigits: K % 4 });"
    " things.push(() => f.format(K000.5)) }",
    "{ const f = new Intl.DateTimeFormat('ja', { timeZone: 'Asia/Tokyo' });"
    " things.push(() => f.format(Ke10)) }",
    "{ const parts = new Intl.Segmenter().segment('aK🚀')[Symbol.iterator](); parts.next();"
    " things.push(() => parts.next().value.segment) }",
    "seen.push(decoder.decode(new Uint8Array([0x82, 0xac, 0xe2]), { stream: true }))",
    "seen.push(pattern.exec('a aa aaa')?.[0])",
    "notes.set(key, new Box(BigInt(K) ** 40n))",
    "{ const t = setTimeout(() => seen.push('never'), 1e9 + K); things.push(() => +t) }",
    "await new Promise((r) => { setTimeout(() => seen.push('K'), 1); setTimeout(r, 2) })",
    "void new Promise((r) => wakers.push(r)).then((v) => seen.push(v + K))",
    "wakers.shift()?.(K)",
    "{ const e = new Error('K'); things.push(() => e.stack) }",
    "{ const s = 'K'.repeat(K * 900), m = new Map([[s, [s]]]); things.push(() => m.get(s)[0].length) }",
    "{ const a = Array.from({ length: K * 300 }, (_, i) => ({ i })); a[0].a = a; seen.push(a.length) }",
    "{ const at = performance.now(); things.push(() => performance.now() >= at) }",
    "seen.push(Date.now(), crypto.randomUUID())",
]
PROBE = """wakers.forEach((wake) => wake(0)); await null;
[seen, things.map((each) => each()), hash.copy().digest("hex"), numbers.next().value, `${notes.get(key)?.v}`,
 (await ticker.next()).value, require("./store.cjs"), pattern.lastIndex, decoder.decode(),
 +setTimeout(() => {}, 1e9)]"""


def cell(chance):
    return "; ".join(step.replace("K", str(chance.randint(1, 99))) for step in chance.choices(STEPS, k=4))


async def test_an_image_a_replay_and_the_warm_heap_agree(start_daemon):
    chance, daemon, names = random.Random(0), start_daemon(), [f"w{number}" for number in range(4)]
    for life in range(3):  # so that some images are of heaps that came from images
        async with daemon.connect() as client:
            warm = {}
            for name in names:
                repl = client.workspace(name).repl()
                assert (await resumed(repl, COSTLY if life else SETUP + COSTLY))[1] is None
                for _ in range(8):
                    if chance.random() < 0.2:
                        assert (await repl.eval(f"{cell(chance)}; throw 1")).error.message == "1"
                    await resumed(repl, cell(chance))
                warm[name] = (await resumed(await repl.fork(f"warm {life}"), PROBE))[0]
        daemon.stop()
        daemon.start()
    async with daemon.connect() as client:
        for name in names:
            assert await resumed(await client.workspace(name).repl().fork("image"), PROBE) == (
                warm[name],
                None,
            )
    daemon.kill()
    for image in daemon.images():
        image.unlink()
    async with daemon.start().connect() as client:
        for name in names:
            assert await resumed(client.workspace(name).repl(), PROBE) == (warm[name], 0)


async def test_timers_in_an_image_fire_when_they_are_due(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        code = """const fired = [], began = [performance.now(), Date.now()];
                  for (const delay of [1e9, 30, 20]) setTimeout(() => fired.push(delay), delay)"""
        await client.workspace("w").repl().eval(COSTLY + code)
    daemon.stop()
    async with daemon.start().connect() as client:
        code = "[fired, Math.abs(performance.now() - began[0] - (Date.now() - began[1])) < 50]"
        assert await resumed(client.workspace("w").repl(), code) == ([[20, 30], True], None)
