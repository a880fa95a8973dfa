"""Cells whose every trace can be counted, and the checks that must hold whatever was killed."""

import asyncio
import contextlib
import functools
import json
import sqlite3
import time
from collections import Counter

import psutil

import computerd
from computerd.config import Isolates
from tests.daemons import Daemon

SPARES = Isolates().spares
# `trail` is appended to before and after the host call. The busy loop makes a checkpoint worthwhile,
# and with the ballast an image takes long enough to be caught half written.
NOTE = 'globalThis.done ??= []; done.push("ID");'
APPEND = 'require("fs").appendFileSync("/workspace/trail", "ID.STAGE\\n");'
SEND = 'await (await import("ws:outbox")).send("ID");'
CALLING = NOTE + APPEND.replace("STAGE", "before") + SEND + APPEND.replace("STAGE", "after")
ASK = """const { guarded, later } = await import("ws:outbox");
if ((await Promise.all([guarded("ID"), later("ID")]))[1] !== "ID") throw new Error("another answer");"""
CELLS = {
    "pure": NOTE,
    "costly": NOTE
    + "for (let i = 0; i < 1_000_000; i++); globalThis.ballast ??= new Uint8Array(9e6).fill(1);",
    "writing": NOTE + APPEND.replace("STAGE", "before"),
    "calling": CALLING,
    "waiting": CALLING + "await new Promise((resolve) => setTimeout(resolve, 60));",
    "throwing": CALLING + 'throw new Error("ID");',
    "parking": CALLING.replace(SEND, ASK),
}
WEIGHTS = [8, 1, 4, 8, 0.3, 2, 3]
# The value depends on the whole history, recorded randomness included.
VALUE = "globalThis.sum = (globalThis.sum ?? 0) + Math.random(); [done.length, sum]"


class Account:
    """One session, and all that its client has been told."""

    def __init__(self, name):
        self.name = name
        self.kinds = {}  # by request id, in the order sent
        self.answers = {}
        self.sent = Counter()
        self.put_off = Counter()
        self.approvals = Counter()
        self._failures = []  # of the requests that are being asked together

    async def attach(self, client):
        self.workspace = client.workspace(self.name)
        self.repl = self.workspace.repl("main")

        async def send(request):
            self.sent[request] += 1

        async def guarded(request):
            assert self.approvals[request], f"{self.name} {request} was not approved"
            await send(request)

        async def later(request):
            self.put_off[request] += 1
            raise computerd.Wait

        functions = {"send": send, "guarded": guarded, "later": later}
        await self.workspace.provide("ws:outbox", functions, approve=["guarded"])

    def new_request(self, kind):
        request = f"r{len(self.kinds)}"
        self.kinds[request] = kind
        return request

    def new_requests(self, chance):
        for kind in chance.choices(list(CELLS), WEIGHTS, k=chance.choice([1, 1, 4])):
            self.new_request(kind)

    @property
    def unanswered(self):
        return [request for request in self.kinds if request not in self.answers]

    def source(self, request):
        return CELLS[self.kinds[request]].replace("ID", request) + VALUE

    async def ask(self, request):
        result = await self._to_its_end(request)
        earlier = self.answers.get(request)
        if earlier and not earlier.error:
            assert result == earlier, f"{self.name} {request}: the answer changed to {result}"
        self.answers[request] = result
        return result

    async def ask_unanswered(self):
        async def ask(request):
            try:
                await self.ask(request)
            except Exception as failure:
                self._failures.append(failure)

        await asyncio.gather(*map(ask, self.unanswered))
        failures, self._failures = self._failures, []
        if failures:
            raise next((each for each in failures if isinstance(each, AssertionError)), failures[0])

    async def _to_its_end(self, request):
        while True:
            result = await self.repl.eval(self.source(request), request_id=request)
            if result.error and result.error.code == "waiting":  # for an earlier request's answer
                if self._failures:  # perhaps that request's, and then nobody answers its calls
                    raise self._failures[0]
                await asyncio.sleep(0.005)
            elif result.error and result.error.kind == "waiting":
                await self._answer_one(request)
            else:
                return result

    async def _answer_one(self, request):
        """After a disconnect an answer may still be under way, and then the call has gone."""
        calls = [each for each in await self.workspace.pending() if each.args == [request]]
        for call in calls[-(int(request[1:]) % 2) :][:1]:  # the first or the last
            try:
                if call.needs_approval:
                    self.approvals[request] += 1
                    await self.workspace.approve(call.id)
                else:
                    await self.workspace.respond(call.id, request)
            except computerd.ComputerdError as error:
                if error.code != "notFound" and "was not used" not in error.message:
                    raise

    async def run(self, kind):
        return await self.ask(self.new_request(kind))

    def excuses(self, error):
        return error.kind in ("crashed", "interrupted", "limit")

    async def check(self):
        cells = sorted(
            (result.execution_count, request) for request, result in self.answers.items() if not result.error
        )
        done = [request for _, request in cells]
        assert [position for position, _ in cells] == list(range(1, len(cells) + 1))
        assert [self.answers[request].value[0] for request in done] == list(range(1, len(cells) + 1))

        look = await self.repl.eval("throw JSON.stringify([globalThis.done ?? [], globalThis.sum ?? 0])")
        heap_done, heap_sum = json.loads(look.error.message)
        assert heap_done == done
        assert heap_sum == (self.answers[done[-1]].value[1] if done else 0)
        verdicts = [(each.cells, each.error) for each in await self.workspace.verify()]
        assert verdicts == ([(len(done), None)] if done else [])

        assert await self.workspace.pending() == [] and set(self.put_off.values()) <= {1}

        trail = Counter()
        with contextlib.suppress(FileNotFoundError):
            trail.update((await self.workspace.fs.read_file("/workspace/trail")).decode().split())
        for request, kind in self.kinds.items():
            error = self.answers[request].error
            traces = trail[f"{request}.before"], self.sent[request], trail[f"{request}.after"]
            whole = {"pure": (0, 0, 0), "costly": (0, 0, 0), "writing": (1, 0, 0)}.get(kind, (1, 1, 1))
            story = f"{self.name} {request} ({kind}): {traces}, {error}"
            if error is None or (kind == "throwing" and error.message == request):
                assert traces == whole, story
            else:
                assert self.excuses(error), story
                assert traces in [whole[:count] + (0,) * (3 - count) for count in range(4)], story


def assert_sound(file):
    with contextlib.closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def assert_no_fault(daemon):
    assert '"level": "error"' not in daemon.log and "Traceback" not in daemon.log, daemon.log[-3000:]


async def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.01)


async def heard(client):
    """Returns once the daemon has the requests of the tasks that were just created."""
    await asyncio.sleep(0)  # each sends in its first step
    await client.status()


def until_due(milliseconds):
    """Ends a cell whose timers must be due for the next. It never waits, so none fires in it."""
    return f"for (const end = Date.now() + {milliseconds + 1}; Date.now() < end; ) for (let i = 1e3; i--; );"


def running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def assert_no_leak(daemon):
    """With every workspace deleted, only the zygote and its spares are left, and their descriptors."""
    async with daemon.connect() as client:
        for _ in range(SPARES + 1):  # dead spares are replaced as they are taken
            assert (await client.workspace("leak").exec("export default () => 1")).value == 1
        for each in await client.workspaces():
            await client.workspace(each.name).delete()
    process = psutil.Process(daemon.pid)
    await eventually(lambda: [running(each) for each in process.children()] == [True] * (1 + SPARES))
    await eventually(lambda: process.num_fds() <= descriptors_at_rest())
    assert [each.name for each in daemon.state_dir.glob("images/*")] == ["addresses"]


@functools.cache
def descriptors_at_rest():
    daemon = Daemon().start()
    try:
        process, counts = psutil.Process(daemon.pid), [None]
        while len(process.children()) <= SPARES or counts[-3:] != [process.num_fds()] * 3:
            counts.append(process.num_fds())
            time.sleep(0.02)
        return counts[-1]
    finally:
        daemon.remove()
