"""Garbage from a client or an isolate harms only that peer."""

import asyncio
import contextlib
import fcntl
import random
import socket
import struct
import termios
import tracemalloc
from pathlib import Path

import psutil

from computerd import rpc
from computerd.client import Client
from computerd.client.link import Link
from computerd.errors import ComputerdError
from computerd.protocol import node_table, nodes, values
from computerd.protocol.values import ExtType
from computerd.rpc.wire import SocketWire
from tests.production.promises import assert_no_fault, assert_no_leak, eventually

HOSTILE = {"PYTHONPATH": str(Path(__file__).with_name("hostile"))}
SAMPLE = {
    "list": [1, -2.5, None, True, "é\ud800", b"\0\1"],
    "undefined": ExtType(values.UNDEFINED, b""),
    "date": ExtType(values.DATE, values.pack(1e12)),
    "bigint": values.bigint(-(10**30)),
    "map": ExtType(values.MAP, values.pack(["a", ExtType(values.SET, values.pack([1, [2]]))])),
}


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = chance.randrange(len(data))
        data[at] = chance.choice([0, 0xFF, chance.randrange(256), data[at] ^ 1 << chance.randrange(8)])
    return bytes(data[: chance.choice([None, None, None, at])])


def nested(depth, inner):
    packed = values.pack(inner)
    for _ in range(depth):
        packed = values.pack(ExtType(values.SET, b"\x91" + packed))
    return packed


def test_the_daemons_decoder_gives_a_value_or_refuses():
    chance, decoded = random.Random(1), 0
    odd = [
        b"\xdd\xff\xff\xff\xff",
        b"\x91" * 5000 + b"\1",
        b"\x81\x90\1",
        b"\xd6\xff\0\0\0\0",
        nested(3000, 1),
    ]
    for packed in odd + [mutated(values.pack(SAMPLE), chance) for _ in range(5000)]:
        try:
            segments = node_table.segments(packed)
        except ValueError:
            continue
        decoded += 1
        with contextlib.suppress(ValueError):
            nodes.from_field(rpc.schema("computer").Value.from_segments(segments).to_dict())
    assert 100 < decoded < 4900


def test_nested_sets_cannot_multiply_the_decoders_memory():
    packed = nested(150, bytes(1 << 20))
    tracemalloc.start()
    try:
        assert node_table.segments(packed) is None
        assert tracemalloc.get_traced_memory()[1] < 3 * node_table.MAX_NODE_BYTES
    finally:
        tracemalloc.stop()


async def test_malformed_input_values_are_refused(start_daemon):
    daemon, chance = start_daemon(), random.Random(2)
    inputs = [{"packed": mutated(values.pack(SAMPLE), chance)} for _ in range(200)]
    inputs += [{"packed": packed} for packed in (b"\x91" * 900 + b"\1", nested(3000, 1), b"\x81\xc4\0\1")]
    inputs += [
        {"nodes": table}
        for table in (
            [{"array": 0xFFFFFFFF}],
            [{"array": 1}] * 5000,
            [{"null": None}] * 2,
            [{"object": 1}, {"number": 1}, {"null": None}],
            [{"bigint": "zz"}],
            [{"utf16": b"x"}],
        )
    ]
    async with daemon.connect() as client:
        workspace, refused = client.workspace(), 0
        for each in inputs:
            try:
                await workspace._link.call(
                    workspace._route, "exec", source="export default () => 1", input=each
                )
            except ComputerdError as error:
                assert error.code == "invalid", each
                refused += 1
        assert refused > 150
    assert_no_fault(daemon)


async def conversation(*requests):
    """The bytes with which a client makes `requests`, each a function of the workspace `garbage`."""
    ours, theirs = socket.socketpair()
    with theirs:
        async with rpc.running():
            link = Link(SocketWire(ours))
            calls = [asyncio.create_task(each(Client(link).workspace("garbage"))) for each in requests]
            calls.append(asyncio.create_task(Client(link).workspace("the last").sessions()))
            theirs.setblocking(False)
            said = b""
            while b"the last" not in said:
                said += await asyncio.get_running_loop().sock_recv(theirs, 1 << 24)
            await link.close()
            await asyncio.gather(*calls, return_exceptions=True)
    return said


def connect(daemon):
    sock = socket.socket(socket.AF_UNIX)
    sock.connect(daemon.socket)
    return sock


async def taken(sock):
    """Returns once the other end has read all that was sent, or has hung up."""
    await eventually(lambda: not any(fcntl.ioctl(sock, termios.TIOCOUTQ, bytes(4))))


async def test_garbage_on_the_socket(start_daemon):
    daemon, chance = start_daemon(), random.Random(3)
    said = await conversation(
        lambda workspace: workspace.repl().eval("1", request_id="a", on_log=print),
        lambda workspace: workspace.provide("ws:x", {"f": len}),
        lambda workspace: workspace.fs.write_file("/f", b"x"),
        lambda workspace: workspace.repl().history(),
    )
    garbage = [b"GET / HTTP/1.1\r\n\r\n", b"\xff" * 64, bytes(4096), struct.pack("<II", 0, 1 << 30)]
    garbage += [chance.randbytes(200) for _ in range(20)] + [mutated(said, chance) for _ in range(600)]
    async with daemon.connect() as client:
        bystander = client.workspace("bystander").repl()
        await bystander.eval("let n = 0")
        for round_number, start in enumerate(range(0, len(garbage), 25), 1):
            with contextlib.ExitStack() as stack:
                senders = [
                    (stack.enter_context(connect(daemon)), each) for each in garbage[start : start + 25]
                ]
                for sock, each in senders:
                    sock.sendall(each)
                assert (await bystander.eval("++n")).value == round_number
                for sock, _ in senders:
                    await taken(sock)
    await assert_no_leak(daemon)
    assert_no_fault(daemon)
    assert all(line.startswith("{") for line in daemon.log.splitlines())


async def test_a_client_that_never_reads_takes_bounded_memory(start_daemon):
    daemon = start_daemon()
    async with daemon.connect() as client:
        await client.workspace("garbage").repl().eval("'x'.repeat(3e6)")
        process = psutil.Process(daemon.pid)
        said = await conversation(*[lambda workspace: workspace.repl().history()] * 500)
        before = most = process.memory_info().rss
        with connect(daemon) as deaf:
            deaf.setblocking(False)
            step = len(said) // 100
            for _ in range(100):
                with contextlib.suppress(BlockingIOError):  # the daemon has stopped reading
                    said = said[deaf.send(said[:step]) :]
                assert len(await client.workspace("garbage").sessions()) == 1
                most = max(most, process.memory_info().rss)
            deaf.settimeout(30)
            with deaf.makefile("rb") as answers:
                assert b"x" * 1000 in answers.read(1 << 20)
        assert most - before < 500e6  # it asked for 1.5 GB


ATTACKS = [
    "send(b'\\xff' * 100)",
    "send(control.frame(77))",
    "send(control.frame(0, b'\\xff'))",
    "send(control.frame(control.DISPLAY, b'\\x93\\xa1\\xff\\x80\\x80'))",
    "send(control.frame(control.ABORT, b'\\x91' * 100_000))",
    "send(control.frame(control.READY))",
    "while True: send(control.frame(0, b'x' * 1000))",
    "while True: send(control.frame(control.DROPPED) * 1000)",
    "while True: send(control.frame(control.TIMER, b'\\1') + control.frame(control.TIMER))",
    "sock.close(); exec('while True: pass')",
    "for fd in range(3, 30):\n  try: os.write(fd, b'\\1' * 64)\n  except OSError: pass",
    "report = b'\\xc1'",
    "report = b'\\x91\\x92\\xa7crashed\\xa1\\xff'",
    "report = b'\\x98\\xc0\\xc2\\xc4\\0\\xc4\\0\\xc4\\0\\0\\xc2' + b'\\x91' * 100_000",
    "exchange(b'junk')",
    "report = records.encode(records.Report(records.CellError('waiting', '')))",
    "exchange(records.encode([records.Call(seq, 'fs.stat', b'\\x90') for seq in range(10_000)]))",
    "report = records.encode(records.Report(timers_due=1))",
    "exchange(b'\\x91\\x93\\0\\xa1\\xff\\xc4\\0')",
    "exchange(records.encode([records.Call(1, 'fs.stat', b'\\x90')] * 2))",
    "exchange(records.encode([records.Call(0, 'fs.writeFile', b'\\xc1')])); os._exit(0)",
    # It answers, and then never stops writing.
    """report = records.encode(records.Report(records.CellError("exception", ""), said=True))
sock.setsockopt(1, 7, 1 << 24)
pump = isolate._loop.pump
def flood(_):
    for _ in range(3): pump(0)
    while True: send(control.frame(control.DROPPED) * 20_000)
send(control.frame(control.DROPPED) * 20_000)
isolate._loop.pump = flood""",
]


async def test_a_hostile_isolate_fails_only_its_own_cell(start_daemon):
    daemon = start_daemon(env=HOSTILE)
    async with daemon.connect() as client:
        victim, bystander = client.workspace("victim").repl(), client.workspace("bystander").repl()
        for repl in victim, bystander:
            await repl.eval("let n = 0")
        assert (
            await victim.eval("#python\nreport = records.encode(records.Report(value=b'\\7'))")
        ).value == 7
        await victim.rewind(1)
        for count, attack in enumerate(ATTACKS, 1):
            async with asyncio.timeout(30):
                result = await victim.eval(f"#python\n{attack}", timeout_ms=100)
            assert result.error and result.error.kind != "waiting", (attack, result.value)
            assert [(await repl.eval("++n")).value for repl in (victim, bystander)] == [count] * 2, attack
    await assert_no_leak(daemon)
    assert_no_fault(daemon)


async def test_a_long_answer_can_be_cancelled_while_it_is_put_together(start_daemon):
    daemon, cell = start_daemon(), "for (let i = 0; i < 20_000; i++) console.log(i)"
    async with daemon.connect() as client:
        await client.workspace().repl().eval(cell, request_id="long")
    for number in range(20):
        async with daemon.connect() as client:
            asking = asyncio.create_task(client.workspace().repl().eval(cell, request_id="long"))
            await asyncio.sleep(number / 1000)
            if number % 2:
                asking.cancel()
        await asyncio.gather(asking, return_exceptions=True)
    async with daemon.connect() as client:
        entries = (await client.workspace().repl().eval(cell, request_id="long")).logs.entries
    assert [each.text for each in entries] == [str(number) for number in range(20_000)]
    assert_no_fault(daemon)
