"""Where the standard leaves an answer open, the guest gives Node's: dates, time zones, sorting and roots."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.guest.node_agreement import assert_agrees, lines

GENERATED = Path(__file__).with_name("generated_answers.js").read_text().rstrip().removesuffix(";")
LOCAL = "[new Date(0).getHours(), +new Date(1970, 0), new Date(0).toLocaleTimeString('en-GB')]"
IN_UTC, IN_TOKYO, IN_LIMA = [0, 0, "00:00:00"], [9, -32_400_000, "09:00:00"], [19, 18_000_000, "19:00:00"]


@pytest.mark.parametrize("kind", ["dates", "sorts", "zones", "roots"])
async def test_generated_cases(js, node, kind):
    program = f"JSON.stringify(\n{GENERATED}.{kind}())"
    rows = zip(json.loads(await js(program)), node(f"console.log({program})"), strict=True)
    assert [(mine, theirs) for mine, theirs in rows if mine != theirs][:5] == []


async def test_odd_arguments(js, node):
    sources = lines("""
        Object.entries([3, , undefined, 1].sort((a, b) => a - b))
        Object.entries([3, , undefined, 1].toSorted((a, b) => a - b))
        Array.prototype.sort.call({ 0: 2, 2: 1, length: 3 }, (a, b) => a - b)
        Buffer.from([3, 1, 2]).sort((a, b) => b - a)
        [...new BigInt64Array([1n, 3n, 2n]).toSorted((a, b) => (a < b ? 1 : -1))]
        ((list) => { try { list.sort((a) => a.b.c) } catch { return list } })([2, 1])
        Object.freeze([2, 1]).sort((a, b) => a - b)
        ((date) => [date.setDate(NaN), +date, date.setDate.name, date.setUTCHours.length])(new Date(0))
        [2, 1].sort(null)
        [2n, 1n].sort((a, b) => a - b)
        [[].sort, [].toSorted, Math.cbrt, Math.hypot].map((each) => [each.name, each.length])
    """)
    await assert_agrees(js, node, sources)


async def test_an_unknown_or_deleted_zone_is_utc(repl, js):
    assert await js(f"Object.assign(process.env, {{ TZ: 'Asia/Tokyo' }}); {LOCAL}") == IN_TOKYO
    assert (
        await js("new Date(8.64e15).toString()")
        == "Sat Sep 13 275760 09:00:00 GMT+0900 (Japan Standard Time)"
    )
    result = await repl.eval(f"process.env.TZ = '../Tokyo'; {LOCAL}")
    assert result.value == IN_UTC
    assert "'../Tokyo' is no time zone" in result.logs.entries[0].text
    assert await js(f"process.env.TZ = 'America/Lima'; {LOCAL}") == IN_LIMA
    assert await js("Intl.DateTimeFormat().resolvedOptions().timeZone") == "America/Lima"
    assert await js(f"delete process.env.TZ; {LOCAL}") == IN_UTC
    assert await js("process.env.PORT = 80; process.env") == {"PORT": "80"}


async def test_the_zone_is_part_of_the_session(start_daemon):
    daemon = start_daemon(env={"TZ": "Europe/Oslo"})
    async with daemon.connect() as client:
        repl = client.workspace("w").repl("main")
        assert (await repl.eval("process.env.TZ = 'America/Lima'; throw 1")).error
        assert (await repl.eval(LOCAL)).value == IN_UTC
        await repl.eval(f"process.env.TZ = 'Asia/Tokyo'; const kept = {LOCAL}")
        assert (await repl.eval(f"process.env.TZ = 'America/Lima'; throw {LOCAL}")).error
        await repl.eval("let drawn; new (class { toJSON() { return (drawn = Math.random()) } })()")
        drawn = (await repl.eval("drawn")).value
        fork = await repl.fork("other")
        assert (await fork.eval(LOCAL)).value == IN_TOKYO
        assert (await fork.eval(f"process.env.TZ = 'America/Lima'; {LOCAL}")).value == IN_LIMA
    for end in (daemon.kill, daemon.stop):
        end()
        daemon.start()
        async with daemon.connect() as client:
            ws = client.workspace("w")
            result = await ws.repl("main").eval(f"[kept, {LOCAL}, drawn + 0]")
            assert result.value == [IN_TOKYO, IN_TOKYO, drawn]
            assert (await ws.repl("other").eval(LOCAL)).value == IN_LIMA


async def test_a_returned_instance_is_what_its_to_json_gives(js):
    await js("""
        class Money { #cents = 150; toJSON() { return { amount: this.#cents / 100, at: new Date(0) } } }
        class Itself { a = 1; toJSON() { return this } }
        class Table extends Map { toJSON() { return "no" } }
    """)
    epoch = datetime.fromtimestamp(0, UTC)
    assert await js("({ prices: [new Money()] })") == {"prices": [{"amount": 1.5, "at": epoch}]}
    assert await js("[new Itself(), new URL('http://a.test'), Buffer.from('a')]") == [
        {"a": 1},
        "http://a.test/",
        b"a",
    ]
    assert await js("new Table([[1, 2]])") == await js("new Map([[1, 2]])")


async def test_promise_any_says_that_all_were_rejected(js):
    code = "await Promise.any([Promise.reject(1)]).catch((e) => [e.message, e.errors, Object.keys(e)])"
    assert await js(code) == ["All promises were rejected", [1], []]
    assert await js("await Promise.any([Promise.reject(1), 2])") == 2
