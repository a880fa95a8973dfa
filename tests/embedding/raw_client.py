"""A client made from the schema alone, with plain pycapnp and its default reader options.

`python raw_client.py SOCKET` prints, as JSON, "ok" or a traceback for each check.
"""

import asyncio
import json
import math
import socket
import sys
import traceback
import uuid
from pathlib import Path

import capnp

SCHEMA = capnp.SchemaParser().load(str(Path(__file__).parents[2] / "schemas/computer.capnp"))
CHECKS = []

PLAIN_SOURCE = (
    r"""({ a: [null, true, -1.5, "é\0😀", "x\ud800", new Uint8Array([0, 255])], "\udc00": {}, "": [] })"""
)
PLAIN = [
    ("object", 3),
    *[("text", "a"), ("array", 6), ("null", None), ("boolean", True), ("number", -1.5), ("text", "é\0😀")],
    *[("utf16", b"x\0\0\xd8"), ("bytes", b"\0\xff")],
    *[("utf16", b"\0\xdc"), ("object", 0), ("text", ""), ("array", 0)],
]
DEEP = [("array", 1)] * 100 + [("number", 7)]
MALFORMED = {
    "too few": [("array", 2), ("null", None)],
    "a count of billions": [("array", 2**32 - 1)],
    "half a pair": [("object", 1), ("text", "a")],
    "left over": [("null", None), ("null", None)],
    "a key that is no string": [("object", 1), ("number", 1), ("null", None)],
    "half a code unit": [("utf16", b"abc")],
    "not hexadecimal": [("bigint", "xyz")],
    "too deep": [("array", 1)] * 5000 + [("null", None)],
}
NOT_PLAIN = {"date": [("date", 0)], "bigint": [("bigint", "1")], "map": [("map", 0)], "set": [("set", 0)]}


def check(function):
    CHECKS.append(function)
    return function


def table(value):
    return [(str(node.which), getattr(node, str(node.which))) for node in value.nodes]


def nodes(pairs):
    return {"nodes": [{kind: content} for kind, content in pairs]}


async def succeeded(call):
    answer = await call
    assert not answer._has("failure"), answer.failure
    assert not answer.outcome._has("error"), answer.outcome.error
    return answer.outcome


async def evaluated(workspace, source):
    return table((await succeeded(workspace.repl("main").repl.eval(source))).value)


async def provide(workspace, reply):
    class Module(SCHEMA.HostModule.Server):
        async def call_context(self, context):
            context.results.from_dict(reply(context.params))

    assert not (await workspace.provide("ws:raw", [{"name": "f"}], Module()))._has("failure")
    await evaluated(workspace, 'import { f } from "ws:raw"')


@check
async def every_kind_of_value(workspace):
    assert await evaluated(workspace, PLAIN_SOURCE) == PLAIN
    source = "[undefined, -255n, 2n ** 64n, new Date(5), new Map([[{}, 1]]), new Set([''])]"
    assert await evaluated(workspace, source) == [
        *[("array", 6), ("undefined", None), ("bigint", "-ff"), ("bigint", "1" + "0" * 16), ("date", 5)],
        *[("map", 1), ("object", 0), ("number", 1), ("set", 1), ("text", "")],
    ]
    _, *numbers = await evaluated(workspace, "[NaN, new Date(NaN), -Infinity, -0, 2 ** 53 + 2]")
    assert [kind for kind, _ in numbers] == ["number", "date", "number", "number", "number"]
    assert str([number for _, number in numbers]) == str([math.nan, math.nan, -math.inf, -0.0, 2.0**53 + 2])
    assert not (await succeeded(workspace.repl("main").repl.eval("undefined")))._has("value")
    assert await evaluated(workspace, "null") == [("null", None)]


@check
async def deep_nesting(workspace):
    nest = "Array.from({ length: 100 }).reduce((inner) => WRAP, 7)".replace
    assert await evaluated(workspace, nest("WRAP", "[inner]")) == DEEP
    assert await evaluated(workspace, nest("WRAP", "new Set([inner])")) == [("set", 1)] * 100 + DEEP[-1:]
    objects = [("object", 1), ("text", "inner")] * 100 + DEEP[-1:]
    assert await evaluated(workspace, nest("WRAP", "({ inner })")) == objects


@check
async def large_values(workspace):
    assert await evaluated(workspace, "new Uint8Array(5e6).fill(1)") == [("bytes", b"\1" * 5_000_000)]
    many = await succeeded(workspace.repl("main").repl.eval("Array(500_000).fill(null)"))
    assert many.value.packed.endswith(b"\xc0" * 500_000)


@check
async def texts_of_every_length_repeat(workspace):
    code = "Array.from({ length: 3000 }, (_, i) => ({ a: 'x'.repeat(i % 20), b: new Uint8Array(i % 20) }))"
    expected = [("array", 3000)]
    for size in [*range(20)] * 150:
        expected += [
            ("object", 2),
            ("text", "a"),
            ("text", "x" * size),
            ("text", "b"),
            ("bytes", bytes(size)),
        ]
    assert await evaluated(workspace, code) == expected


@check
async def history_has_nodes(workspace):
    await evaluated(workspace, PLAIN_SOURCE)
    [entry] = (await workspace.repl("main").repl.history()).page.entries
    assert (entry.position, entry.source, table(entry.outcome.value)) == (1, PLAIN_SOURCE, PLAIN)


@check
async def input_as_nodes(workspace):
    for pairs in PLAIN, DEEP, [("boolean", False)], [("text", "")], [("bytes", b"")], [("null", None)]:
        outcome = await succeeded(workspace.exec("export default (input) => input", nodes(pairs)))
        assert table(outcome.value) == pairs
    kind = "export default (input) => typeof input"
    assert table((await succeeded(workspace.exec(kind))).value) == [("text", "undefined")]


@check
async def bad_input_is_invalid(workspace):
    bad = {name: nodes(pairs) for name, pairs in (MALFORMED | NOT_PLAIN).items()}
    for name, value in {**bad, "not MessagePack": {"packed": b"\xc1"}}.items():
        answer = await workspace.exec("export default () => 1", value)
        assert answer.failure.code == "invalid", (name, answer)


@check
async def host_calls_as_nodes(workspace):
    await provide(workspace, lambda params: {"value": nodes(table(params.args)[1:])})
    assert await evaluated(workspace, f"f({PLAIN_SOURCE})") == PLAIN
    assert await evaluated(workspace, f"f({'[' * 100}7{']' * 100})") == DEEP
    assert await evaluated(workspace, "(await f(new Uint8Array(1))) instanceof Uint8Array") == [
        ("boolean", True)
    ]


@check
async def bad_host_replies_throw_in_the_cell(workspace):
    replies = {name: {"value": nodes(pairs)} for name, pairs in (MALFORMED | NOT_PLAIN).items()}
    replies |= {"done": {"done": None}, "an error": {"error": {"message": "no"}}}
    await provide(workspace, lambda params: replies[params.args.nodes[1].text])
    for name in replies:
        [(_, said)] = await evaluated(
            workspace, f"f({name!r}).then(() => 'accepted', (error) => `${{error}}`)"
        )
        assert "Error: " in said, (name, said)
        assert "fault" not in said, (name, said)


@check
async def a_watcher_hears_a_running_cell(workspace):
    heard = asyncio.Queue()

    class Watcher(SCHEMA.Watcher.Server):
        async def logs(self, entries, **_):
            for entry in entries:
                heard.put_nowait((str(entry.level), entry.text))

    repl = workspace.repl("main").repl
    source = "console.warn('one', 1); await new Promise((resolve) => setTimeout(resolve, 1e6))"
    running = asyncio.ensure_future(repl.eval(source=source, watcher=Watcher()))
    assert await heard.get() == ("warn", "one 1")
    await repl.cancel()
    outcome = (await running).outcome
    assert (str(outcome.error.kind), outcome.logs.entries[0].text) == ("cancelled", "one 1")


@check
async def a_read_only_workspace_can_be_handed_on(workspace):
    await evaluated(workspace, 'const n = 1; require("fs").writeFileSync("note", "hello")')
    ours, theirs = [await capnp.AsyncIoStream.create_unix_connection(sock=end) for end in socket.socketpair()]

    class Door(SCHEMA.Computer.Server):
        async def workspace_context(self, context):
            context.results.workspace = workspace.readOnly().workspace

    server = capnp.TwoPartyServer(ours, bootstrap=Door())
    connection = capnp.TwoPartyClient(theirs)
    narrowed = connection.bootstrap().cast_as(SCHEMA.Computer).workspace().workspace

    assert list((await narrowed.files().files.read(["note"])).contents) == [b"hello"]
    assert [each.name for each in (await narrowed.repl("main").repl.variables()).variables] == ["n"]
    for call in narrowed.repl("main").repl.reset(), narrowed.files().files.remove("note"), narrowed.delete():
        assert (await call).failure.code == "readOnly"
    assert (await narrowed.repl("main").repl.eval("2")).failure.code == "readOnly"
    writer = 'import fs from "node:fs"; export default () => fs.writeFileSync("note", "")'
    assert (await narrowed.exec(writer)).outcome.error.code == "EROFS"
    assert list((await workspace.files().files.read(["note"])).contents) == [b"hello"]
    server.close()


async def main(path):
    connection = capnp.TwoPartyClient(await capnp.AsyncIoStream.create_unix_connection(path))
    computer = connection.bootstrap().cast_as(SCHEMA.Computer)
    verdicts = {}
    for function in CHECKS:
        try:
            async with asyncio.timeout(30):
                await function(computer.workspace(uuid.uuid4().hex).workspace)
            verdicts[function.__name__] = "ok"
        except Exception:
            verdicts[function.__name__] = traceback.format_exc()
    print(json.dumps(verdicts), flush=True)


if __name__ == "__main__":
    asyncio.run(capnp.run(main(sys.argv[1])))
