"""Random mixes of cells, timers, waits, retries, copies and kills, on a real daemon, checked against a model.

For a longer run, set MODEL_SEEDS to a wider range, such as 0-100. Each seed takes about twenty seconds.
Setting it also shrinks a failure, which takes up to five minutes.
"""

import contextlib
import os
import sys
import time
import uuid
from collections import defaultdict
from dataclasses import replace

import psutil
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import computerd
from tests.model.cells import PRELUDE_NAMES, TIMERS, Cell
from tests.model.model import Request, Session, timer_of
from tests.production.promises import assert_no_fault, running

FIRST_SEED, LAST_SEED = map(int, os.environ.get("MODEL_SEEDS", "0-0").split("-"))
MAX_ATTEMPTS = 2
NAMES = ["main", "second", "third"]
ERRORS = {None: None, "typo": "syntax", "throw": "exception", "loop": "timeout"}

flags = st.booleans()
timers = st.sampled_from(list(TIMERS))
cells = st.builds(Cell, st.none() | timers, flags, flags, flags, flags)
answers = st.sampled_from(["approve", "approve", "deny", "respond", "cancel"])
steps_back = st.integers(1, 4)
victims = st.sampled_from(["isolates", "isolates", "isolates", "daemon"])


def messages_in(calls):
    return [call.arguments[0] for call in calls if call.target.endswith("send")]


class Machine(RuleBasedStateMachine):
    def __init__(self, daemon):
        super().__init__()
        self.daemon = daemon
        self.workspace = uuid.uuid4().hex
        self.sessions = defaultdict(Session)
        self.name = NAMES[0]  # of the session that the rules work on
        self.cells = self.failures = 0
        self.trail = []
        self.outbox = []
        self.stragglers = set()  # calls that a timeout overtook, which may arrive late or never
        self.trap, self.victim, self.held = set(), None, None
        self.restarted = False
        self.connect()

    @property
    def session(self):
        return self.sessions[self.name]

    @property
    def repl(self):
        return self.ws.repl(self.name)

    def connect(self):
        async def send(message):
            self.outbox.append(message)
            if message in self.trap:
                self.trap, self.held = set(), message
                self.kill(self.victim)

        self.client = computerd.connect_blocking(self.daemon.socket)
        self.ws = self.client.workspace(self.workspace)
        self.ws.provide("ws:outbox", {"send": send})
        self.ws.provide("ws:guarded", {"send": send}, approve=["send"])

    def kill(self, victim):
        # A restart costs as much as a hundred other steps, so a mix has one at most.
        if victim == "daemon" and not self.restarted:
            self.daemon.kill()
            return
        isolates = self.daemon.isolates()[1:]
        for isolate in isolates:
            with contextlib.suppress(psutil.NoSuchProcess):
                isolate.kill()
        while any(map(running, isolates)):
            time.sleep(0.001)

    @property
    def daemon_is_dead(self):
        return self.daemon.process.returncode is not None

    def restart(self):
        self.client.close()
        self.daemon.start()
        self.restarted = True
        self.connect()

    def ask(self, source, request_id, **options):
        """The result, or None if the daemon was killed, and the messages that went out."""
        if self.session.log.timers:
            time.sleep(0.003)  # at least, so all of them are due
        try:
            result = self.repl.eval(source, request_id=request_id, **options)
        except computerd.Disconnected:
            assert self.daemon_is_dead, self.daemon.log
            result = None
            self.restart()
        return result, self.collect()

    def collect(self):
        """This check leans on no prediction: whatever else is right or wrong, nothing goes out twice."""
        arrived = [self.outbox.pop(0) for _ in range(len(self.outbox))]
        messages = [message for message in arrived if message not in self.stragglers]
        for message in messages:
            assert message not in self.session.gone_out, f"{message} went out twice"
            self.session.gone_out.add(message)
        return messages

    def prepare(self, cell):
        self.cells += 1
        name = f"c{self.cells}"
        # Each session counts its own ids, so a fork and a deleted session's heir use the same ones again.
        return name, cell.source(name, self.session.log), f"r{len(self.session.requests) + 1}"

    def settle_doubts(self):
        """Where the rules leave a choice, the next tick shows which was made."""
        in_doubt = {name for name, timer in self.session.log.timers.items() if timer.in_doubt}
        if in_doubt:
            name, source, request_id = self.prepare(Cell())
            result, messages = self.ask(source, request_id)
            silent = in_doubt - {entry.text for entry in result.logs.entries}
            self.session.log = self.session.log.cancel(silent, stands_in=True)
            self.account(Cell(), name, source, request_id, result, messages)

    def run(self, cell):
        self.settle_doubts()
        name, source, request_id = self.prepare(cell)
        self.account(cell, name, source, request_id, *self.ask(source, request_id))

    def account(self, cell, name, source, request_id, result, messages, *, killed=False):
        """Take the model through one eval, and compare."""
        session, tick = self.session, self.session.log.tick()
        log = session.log.plus(tick)
        entry, own = cell.run(name, log.timers)
        failed = killed or cell.ending is not None or cell.answer == "cancel"
        if not failed:
            log, session.listed = log.plus(entry), True
        elif entry.acted:
            log = log.cancel(entry.fired - {name})
        session.log = log
        self.failures += failed
        self.trail += [name] * (cell.writes and cell.ending != "typo")
        session.requests[request_id] = Request(source, result, None if failed else entry, self.failures)

        assert sorted(messages) == sorted(tick.sent + own)
        if result is None:  # only a cell's first call is sure to be on record by then
            session.on_record.update(tick.sent, [] if cell.writes else messages[len(tick.sent) :][:1])
            return
        session.on_record.update(messages)
        kind = "crashed" if killed else "cancelled" if cell.answer == "cancel" else ERRORS[cell.ending]
        assert (result.error and result.error.kind) == kind, result
        assert result.execution_count == len(log.cells)
        assert failed or result.value[:2] == [log.cells, log.sent]
        assert sorted(messages_in(result.calls)) == sorted(own)
        assert len(result.calls) == len(own) + (name in self.trail)
        assert all(call.preview for call in result.calls)

    @initialize(timer=st.none() | timers, sends=flags)
    def begin(self, timer, sends):
        self.run(Cell(timer, sends=sends))

    @rule(sends=flags)
    def run_a_plain_cell(self, sends):
        self.run(Cell(sends=sends))

    @rule(cell=cells)
    def run_a_cell(self, cell):
        self.run(cell)

    @rule(timer=timers)
    def set_a_timer(self, timer):
        self.run(Cell(timer))

    @rule(ending=st.sampled_from(["typo", "throw"]))
    def fail_at_once(self, ending):
        self.run(Cell(ending=ending))

    @rule(cell=cells)
    def throw(self, cell):
        # A call leaves only when the cell waits.
        self.run(replace(cell, waits=cell.waits or cell.sends, ending="throw"))

    # A short timeout would also bound the tick, which a busy machine could then overrun.
    @precondition(lambda self: not self.session.log.timers)
    @rule(writes=flags, sends=flags)
    def time_out(self, writes, sends):
        name, source, request_id = self.prepare(Cell(writes=writes, sends=sends, waits=sends, ending="loop"))
        self.stragglers.add(name)
        result, messages = self.ask(source, request_id, timeout_ms=40)
        # It may have got any part of the way. The file and the history must bear out what it reports.
        sent = messages_in(result.calls)
        wrote = len(result.calls) > len(sent)
        assert sent in ([], [name] * sends) and wrote <= writes
        reached = Cell(writes=wrote, sends=bool(sent), ending="loop")
        self.account(reached, name, source, request_id, result, messages + sent)

    @rule(cell=cells, victim=victims)
    def kill_in_a_cells_call(self, cell, victim):
        self.settle_doubts()
        self.kill_in_cell(replace(cell, waits=True, ending="last call"), victim)

    @precondition(lambda self: self.session.log.timers)
    @rule(victim=victims)
    def kill_in_a_timers_call(self, victim):
        self.settle_doubts()
        tick = self.session.log.tick()
        if tick.sent:
            self.kill_in_tick(tick, victim)
        elif len(tick.timers) == 1:  # of several, it would be a race which had fired by then
            self.kill_in_cell(Cell(feeds=True, waits=True), victim)

    def kill_in_cell(self, cell, victim):
        name, source, request_id = self.prepare(cell)
        _, own = cell.run(name, self.session.log.tick().timers)
        self.trap, self.victim, self.held = {own[-1]}, victim, None
        self.account(cell, name, source, request_id, *self.ask(source, request_id), killed=True)

    def kill_in_tick(self, tick, victim):
        name, source, request_id = self.prepare(Cell())
        self.trap, self.victim, self.held = set(tick.sent), victim, None
        result, messages = self.ask(source, request_id)
        assert messages[:1] == [self.held]
        self.session.log = self.session.log.cancel({timer_of(self.held)})
        self.session.on_record.add(messages.pop(0))
        self.failures += 1
        if result is None:  # the cell had not begun, so its id is still free
            assert not messages
            result, messages = self.ask(source, request_id)
        self.account(Cell(), name, source, request_id, result, messages)

    @rule(cell=cells, answer=answers, throws=flags, meanwhile=st.none() | victims)
    def park_and_answer(self, cell, answer, throws, meanwhile):
        self.park(replace(cell, waits=True, answer=answer, ending="throw" if throws else None), meanwhile)

    @rule(cell=cells, victim=victims)
    def kill_in_an_approved_call(self, cell, victim):
        self.park(replace(cell, waits=True, answer="approve"), None, victim)

    def park(self, cell, meanwhile, victim=None):
        self.settle_doubts()
        name, source, request_id = self.prepare(cell)
        waiting, messages = self.ask(source, request_id)
        assert waiting.error.kind == "waiting", waiting
        if meanwhile:
            self.kill_between_requests(meanwhile)
            self.prune()
        [call] = self.ws.pending()
        assert (call.session, call.args) == (self.name, [f"{name}?"])
        assert self.retry(source, request_id) == waiting
        assert self.repl.eval("1").error.code == "waiting"
        if victim:
            self.trap, self.victim = {f"{name}?"}, victim
        result = self.answer(cell.answer, call) or self.retry_after_answer(source, request_id)
        with pytest.raises(computerd.ComputerdError, match="no longer waits"):
            self.ws.approve(call.id)
        self.account(cell, name, source, request_id, result, messages + self.collect(), killed=bool(victim))

    def answer(self, answer, call):
        try:
            if answer == "cancel":
                return self.repl.cancel()
            return self.ws.respond(call.id, 1) if answer == "respond" else getattr(self.ws, answer)(call.id)
        except computerd.Disconnected:
            assert self.daemon_is_dead, self.daemon.log
            return self.restart()

    def retry_after_answer(self, source, request_id):
        result = self.repl.eval(source, request_id=request_id)
        return None if result.error.kind == "interrupted" else result

    @rule(victim=victims)
    def kill_between_requests(self, victim):
        self.kill(victim)
        if self.daemon_is_dead:
            self.restart()

    @rule()
    def prune(self):
        for _ in range(MAX_ATTEMPTS):
            assert self.ws.repl("typos").eval("(").error
            self.failures += 1

    @rule(back=st.just(0) | steps_back, follow=flags)
    def fork(self, back, follow):
        free = [name for name in NAMES if name != self.name and not self.sessions[name].listed]
        if free:
            count = max(len(self.session.log.cells) - back, 0)
            self.repl.fork(free[0], at=count if back else None)
            self.sessions[free[0]].fork_from(self.session, count)
            self.name = free[0] if follow else self.name

    @precondition(lambda self: sum(each.listed for each in self.sessions.values()) > 1)
    @rule(name=st.sampled_from(NAMES))
    def switch(self, name):
        self.name = name

    @precondition(lambda self: len(self.session.log.cells) > 1)
    @rule(back=steps_back)
    def rewind(self, back):
        count = max(len(self.session.log.cells) - back, 1)
        self.session.rewind(count, self.repl.rewind(count))

    @precondition(lambda self: self.session.log.cells)
    @rule()
    def reset(self):
        self.session.rewind(0, self.repl.reset())

    @precondition(lambda self: self.session.backups)
    @rule(age=st.integers(0, 2))
    def restore(self, age):
        wanted = self.backup(age)
        self.session.restore(wanted, self.repl.restore(wanted if age else None))

    @precondition(lambda self: self.session.backups)
    @rule(age=st.integers(0, 2))
    def delete_a_backup(self, age):
        backup = self.backup(age)
        self.ws.repl(backup).delete()
        del self.session.backups[backup]

    def backup(self, age):
        return list(self.session.backups)[-1 - age :][0]

    @precondition(lambda self: len(self.session.requests) > 3)
    @rule(name=st.sampled_from(NAMES))
    def delete_a_session(self, name):
        self.ws.repl(name).delete()
        self.sessions[name] = Session()

    @precondition(lambda self: self.session.requests)
    @rule()
    def retry_with_other_source(self):
        for request_id, request in self.session.requests.items():
            assert self.retry(request.source + ";", request_id) == "invalid"

    def retry(self, source, request_id):
        try:
            answer = self.repl.eval(source, request_id=request_id)
        except computerd.ComputerdError as error:
            answer = error.code
        assert not self.collect(), f"the retry of {request_id} called out"
        return answer

    @invariant()
    def check(self):
        """These leave no trace and wake no heap, so the next step still meets what the last one left."""
        self.check_retries()
        assert {each.name: (each.cells, each.backup_of) for each in self.ws.sessions()} == self.listing()

    def check_retries(self):
        for request_id, request in self.session.requests.items():
            answer = self.retry(request.source, request_id)
            if request.entry:
                assert answer == (request.result if request.entry in self.session.log.entries else "invalid")
            elif answer != request.result:
                may_be_lost = request.result is None or self.failures - request.failures >= MAX_ATTEMPTS
                assert may_be_lost and answer.error.kind == "interrupted", (request, answer)

    def listing(self):
        listing = {}
        for name, session in self.sessions.items():
            listing |= {name: (len(session.log.cells), None)} if session.listed else {}
            listing |= {backup: (len(log.cells), name) for backup, log in session.backups.items()}
        return listing

    def wind_up(self):
        """Every timer gets its chance to fire, and every log and request id its chance to repeat a call."""
        cells = self.session.log.cells
        names = {variable.name for variable in self.repl.variables()}
        assert names == ({*PRELUDE_NAMES, *cells} if cells else set())
        self.run(Cell(feeds=True, writes=True, waits=True))
        for _ in range(min(len(self.session.backups), 3)):
            self.restore(age=2)
            self.run(Cell(waits=True))
        if len(self.session.log.cells) > 1:
            self.rewind(back=1)
        while self.session.backups:
            self.delete_a_backup(age=0)
        self.check()

    def verify(self):
        verdicts = {each.session: (each.cells, each.error) for each in self.ws.verify()}
        assert verdicts == {name: (cells, None) for name, (cells, _) in self.listing().items()}

    def audit(self):
        """What is too slow for every step."""
        self.verify()
        for name in [name for name, session in self.sessions.items() if session.listed]:
            self.name = name
            self.wind_up()
        self.verify()
        assert not self.trail or self.ws.fs.read_file("/workspace/trail").decode().split() == self.trail
        history = self.ws.history()
        recorded = {(entry.session, each) for entry in history for each in messages_in(self.ws.calls(entry))}
        assert {(name, each) for name, it in self.sessions.items() for each in it.on_record} <= recorded
        assert_no_fault(self.daemon)

    def teardown(self):
        with self.client:
            if sys.exception() is None:  # else a step has failed, and the model is out of date
                self.audit()
            self.ws.sessions()  # creates it, if no step has
            self.ws.delete()


@pytest.mark.timeout(600)
@pytest.mark.parametrize("number", range(FIRST_SEED, LAST_SEED + 1))
def test_the_daemon_agrees_with_the_model(start_daemon, number):
    daemon = start_daemon(f"[limits]\nmax_attempts = {MAX_ATTEMPTS}")
    options = settings(
        max_examples=10,  # later ones would mostly be variations of these, so more seeds find more
        stateful_step_count=40,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink] if "MODEL_SEEDS" in os.environ else [Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(lambda: Machine(daemon)), settings=options)
