"""The work that goes on during the faults. Each kind keeps what it was told, and checks it at the end."""

import asyncio
import io
import itertools
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from computerd.errors import ComputerdError, Disconnected
from tests.cluster.soak.clients import PATIENCE_SECONDS, fate_of, settled
from tests.cluster.soak.order import NEVER, Event, check_order
from tests.production.promises import Account, assert_sound

CUT_SHORT = ("crashed", "interrupted")
APPEND = 'require("fs").appendFileSync("/workspace/trail", "ID\\n");'
FIRE = 'await (await import("ws:effects")).fire("ID", PAUSE);'
COUNT = '(globalThis.done ??= []).push("ID")'
STEPS = {"pure": COUNT, "writing": APPEND + COUNT, "calling": APPEND + FIRE + COUNT}
FILE_SIZES = {100: 10, 40_000: 4, 3_000_000: 1}  # and how often


def _event(version, reply, story, is_read=True):
    ended = reply.ended if reply.fate == "answered" else NEVER
    return Event(version, is_read, reply.began, ended, f"{story} through {reply.through}")


async def _read(workspace, path):
    try:
        return await workspace.fs.read_file(path)
    except ComputerdError as error:
        if error.code != "ENOENT":
            raise
        return b""


class Shared:
    """One session and its files, which clients of every daemon change and read at once."""

    def __init__(self, name, clients, chance):
        self.name, self._clients, self._chance = name, clients, chance
        self._serial = itertools.count()
        self.steps = {}  # by request id: its kind, its source and its reply
        self.trails = []  # replies to reads
        self.files = {}  # the size of each that was sent
        self._removable = []
        self.events = defaultdict(list)  # by thing
        self.changed_at = 0  # when a cell was last answered

    async def work(self, member, finished):
        acts = {self.step: 10, self.repeat: 1, self.read: 4, self.write_file: 2, self.remove_file: 1}
        while not finished.is_set():
            await self._chance.choices(list(acts), list(acts.values()))[0](member)
            await asyncio.sleep(self._chance.uniform(0, 0.06))

    async def _eval(self, member, request, source):
        async def evaluate(client):
            return settled(await client.workspace(self.name).repl().eval(source, request_id=request))

        return await self._clients.until_answered(member, evaluate)

    async def step(self, member):
        request, kind = f"r{next(self._serial)}", self._chance.choice(list(STEPS))
        source = STEPS[kind].replace("ID", request).replace("PAUSE", self._chance.choice(["0", "0", "30"]))
        reply = await self._eval(member, request, source)
        self.steps[request] = kind, source, reply
        if not reply.value.error:
            self.changed_at = max(self.changed_at, reply.ended)

    async def repeat(self, member):
        for request, (_, source, first) in self._chance.sample(list(self.steps.items()), bool(self.steps)):
            if not first.value.error:
                again = await self._eval(member, request, source)
                assert again.value == first.value, f"{self.name} {request}: {first} became {again}"

    async def read(self, member):
        paths = self._chance.sample(list(self.files)[-8:], bool(self.files))
        reads = [self._read_trail(member), self._read_log(member)]
        await asyncio.gather(*reads, *(self._read_file(member, path) for path in paths))

    async def _read_trail(self, member):
        reply = await self._clients.once(member, lambda client: _read(client.workspace(self.name), "trail"))
        if reply.fate == "answered":
            self.trails.append(reply)

    async def _read_log(self, member):
        reply = await self._clients.once(member, lambda client: client.workspace(self.name).sessions())
        if reply.fate == "answered":
            self.events["log"].append(_event(sum(each.cells for each in reply.value), reply, "sessions"))

    def _content(self, path):
        return random.Random(f"{self.name}/{path}").randbytes(self.files[path])

    async def write_file(self, member):
        """It has no request id, so it is sent once: if it was refused, nobody may ever see it."""
        path = f"file{next(self._serial)}"
        [self.files[path]] = self._chance.choices(list(FILE_SIZES), list(FILE_SIZES.values()))
        data = self._content(path)
        reply = await self._clients.once(member, lambda c: c.workspace(self.name).fs.write_file(path, data))
        if reply.fate != "refused":
            self.events[path].append(_event(1, reply, "write", is_read=False))
        if reply.fate == "answered":
            self._removable.append(path)

    async def remove_file(self, member):
        if self._removable:
            path = self._removable.pop(self._chance.randrange(len(self._removable)))
            reply = await self._clients.once(member, lambda c: c.workspace(self.name).fs.remove(path))
            if reply.fate != "refused":
                self.events[path].append(_event(2, reply, "remove", is_read=False))

    async def _read_file(self, member, path, ask=None):
        # A file that is not there has been removed if its write was answered, and else may be yet to come.
        was_written = any(each.version == 1 and each.ended < NEVER for each in self.events[path])
        reply = await (ask or self._clients.once)(member, lambda c: _read(c.workspace(self.name), path))
        if reply.fate == "answered":
            assert reply.value in (b"", self._content(path)), f"{self.name} {path} is damaged"
            if reply.value or was_written:
                self.events[path].append(_event(1 if reply.value else 2, reply, "read"))

    async def check(self, effects, tally):
        ask, member = self._clients.until_answered, self._clients.any_member()

        async def look(client):
            workspace = client.workspace(self.name)
            await workspace.export_to(copy := io.BytesIO())
            heap = settled(await workspace.repl().eval("throw (globalThis.done ?? []).join(' ')"))
            return copy.getvalue(), heap.error.message.split(), await workspace.verify()

        copy, heap, verdicts = (await ask(member, look)).value
        assert [(each.cells, each.error) for each in verdicts] == [(len(heap), None)], verdicts
        with tempfile.NamedTemporaryFile() as file:
            file.write(copy)
            file.flush()
            assert_sound(Path(file.name))
        self.trails.append(await ask(member, lambda client: _read(client.workspace(self.name), "trail")))
        for path in self.files:
            await self._read_file(member, path, ask)
        self.judge(heap, effects)
        tally.update(f"evals: {_outcome(reply.value)}" for *_, reply in self.steps.values())
        tally["reads"] += sum(each.is_read for events in self.events.values() for each in events)
        tally.update(f"files of {size:,} bytes" for size in self.files.values())

    def judge(self, heap, effects):
        """`heap` lists the cells that the session ended with, and the last of `trails` is the final one."""
        trail = self.trails[-1].value.decode().split()
        places = {request: place for place, request in enumerate(trail, 1)}
        assert len(places) == len(trail), f"{self.name}: a cell wrote twice: {Counter(trail).most_common(1)}"
        answered = []
        for request, (kind, _, reply) in self.steps.items():
            result, traces = reply.value, (int(request in places), effects[f"{self.name}/{request}"])
            whole = int(kind != "pure"), int(kind == "calling")
            story = f"{self.name} {request} ({kind}) was written and fired {traces} times: {reply}"
            if result.error:
                assert result.error.kind in CUT_SHORT and traces in [(0, 0), (whole[0], 0), whole], story
            else:
                assert traces == whole and result.value == result.execution_count, story
                answered.append((result.value, request))
                self.events["log"].append(_event(result.value, reply, request, is_read=False))
            if request in places:
                self.events["trail"].append(_event(places[request], reply, request, is_read=False))
        differences = sorted(set(answered) ^ set(enumerate(heap, 1)))
        assert not differences, f"{self.name}: the heap and the answers differ in {differences[:10]}"
        for reply in self.trails:
            assert self.trails[-1].value.startswith(reply.value), (
                f"{self.name}: what was read is lost: {reply}"
            )
            self.events["trail"].append(_event(reply.value.count(b"\n"), reply, "read"))
        for thing, events in self.events.items():
            check_order(f"{self.name} {thing}", events)


def _outcome(result):
    return result.error.kind if result.error else "ok"


class Provider(Account):
    """The client of the soak on one machine: it provides a module, pipelines, and approves calls."""

    def __init__(self, name, clients, chance):
        super().__init__(name)
        self._clients, self._chance = clients, chance

    def excuses(self, error):
        """Here a cell can outlive its module's provider, or find that its token cannot be checked."""
        return error.kind in CUT_SHORT or "ws:outbox" in error.message or error.code == "busy"

    async def _to_its_end(self, request):
        return settled(await super()._to_its_end(request))

    async def _attached(self, job):
        async with asyncio.timeout(None) as patience:
            while True:
                try:
                    async with self._clients.connect(self._clients.any_member()) as client:
                        await self.attach(client)
                        return await job(patience)
                except (Disconnected, ComputerdError) as failure:
                    if not fate_of(failure):
                        raise
                    if patience.when() is None:
                        patience.reschedule(asyncio.get_running_loop().time() + PATIENCE_SECONDS)
                    await asyncio.sleep(0.05)

    async def work(self, finished):
        async def pipeline(patience):
            while self.unanswered or not finished.is_set():
                patience.reschedule(asyncio.get_running_loop().time() + PATIENCE_SECONDS)
                if not self.unanswered:
                    await asyncio.sleep(0.05)
                    self.new_requests(self._chance)
                await self.ask_unanswered()

        await self._attached(pipeline)

    async def check(self, effects, tally):
        await self._attached(lambda _: Account.check(self))
        tally.update(f"evals: {_outcome(each)}" for each in self.answers.values())
        tally["calls of a provided module"] += self.sent.total()
        tally["approvals"] += self.approvals.total()


class Deleter:
    """Fills a workspace, deletes it and uses its name again, each step through any daemon."""

    def __init__(self, name, clients, chance):
        self.name, self._clients, self._chance = name, clients, chance
        self.cells = {}  # by workspace: how many it must have
        self.deletions = 0

    def _ask(self, request):
        return self._clients.until_answered(self._clients.any_member(), request)

    async def work(self, finished):
        for number in itertools.count():
            while await self._one_life(f"{self.name}-{number}"):
                if finished.is_set():
                    return
            if finished.is_set():
                return

    async def _one_life(self, name):
        """Whether the name is safe to use again: a request of unknown fate might still arrive."""

        async def step(client):
            cell = f"({self.deletions}, globalThis.n = (globalThis.n ?? 0) + 1)"
            return settled(await client.workspace(name).repl().eval(cell, request_id=f"r{count}"))

        for count in range(1, self._chance.randint(2, 5)):
            await asyncio.sleep(0.05)
            reply = await self._ask(step)
            if reply.value.error and reply.value.error.kind in CUT_SHORT:
                return False
            assert (reply.value.value, reply.value.error) == (count, None), f"{name}: cell {count}: {reply}"
            self.cells[name] = count
            if reply.doubts:
                return False

        async def delete(client):
            try:
                await client.workspace(name).delete()
            except ComputerdError as error:
                if error.code != "notFound":
                    raise

        reply = await self._ask(delete)
        self.cells[name] = 0
        self.deletions += 1
        await self._check(name)
        return not reply.doubts

    async def _check(self, name):
        listed = [each.name for each in (await self._ask(lambda client: client.workspaces())).value]
        assert (name in listed) == bool(self.cells[name]), f"{name} has {self.cells[name]} cells: {listed}"
        if name in listed:  # asking would create it
            [session] = (await self._ask(lambda client: client.workspace(name).sessions())).value
            assert session.cells == self.cells[name], (
                f"{name} should have {self.cells[name]} cells: {session}"
            )

    async def check(self, effects, tally):
        for name in self.cells:
            await self._check(name)
        tally["deletions"] += self.deletions
