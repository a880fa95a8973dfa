"""What the daemon can ask of an isolate: run, replay, look, and take up another heap."""

import time
from pathlib import Path
from typing import NoReturn

import msgspec

from computerd.isolate import failures, fingerprint, image, libm, runtimes, typescript
from computerd.isolate.compiler import compile_cell, file_name, is_typed_by_a_call, script_error
from computerd.isolate.conversion import Thrown, undefined
from computerd.isolate.diagnose import upgrades
from computerd.isolate.driver import Driver, Stalled
from computerd.isolate.engine import collect_python_garbage
from computerd.isolate.guest import Guest
from computerd.isolate.late_answers import LateAnswers
from computerd.isolate.loop import PumpedLoop
from computerd.isolate.output import Output
from computerd.isolate.recorder import Parked, Recorder
from computerd.isolate.region import Region
from computerd.isolate.replayer import Replayer
from computerd.isolate.resumer import Resumer
from computerd.isolate.tape import Player
from computerd.isolate.transform import CellSyntaxError
from computerd.protocol import records, values
from computerd.rpc import Capability, Fields

MAX_UNDONE_BYTES = 4 << 20  # a heap up to this size is copied while the daemon commits
MAX_UNUSED_BYTES = 48 << 20
PREPARING_SECONDS = 0.004
OFFERS = (Path(__file__).parent / "diagnose" / "offers.js").read_text()
_decode_page = msgspec.msgpack.Decoder(records.Page).decode


class Runner:
    def __init__(self, loop: PumpedLoop, output: Output, boot: records.Boot, region: Region) -> None:
        self._loop = loop
        self._output = output
        self._boot = boot
        typescript.prepare(runtimes.bundles()[typescript.BUNDLE], region.base)
        self.guest = guest = Guest(output, boot, region)
        self._libraries = libraries = guest.libraries
        self._driver = Driver(guest)
        math = libm.fingerprint(guest.engine)
        self.runtimes = fingerprint.describe(libraries.digests, math, boot.settings)
        self.image_keys = image.keys(guest, libraries.digests.values(), math)
        guest.boot(libraries.newest)
        self._undo = image.Copy(guest)
        self._can_undo = self._must_undo = self._has_changed = False

    def rest(self) -> None:
        """Called once an answer has left, so that nobody waits for this."""
        region = self.guest.region
        if self._must_undo:
            self._undo.put_back()
        elif self._has_changed:
            if region.size > MAX_UNUSED_BYTES and region.waiting_bytes() > MAX_UNUSED_BYTES:
                region.tidy()
            self._can_undo = region.size <= MAX_UNDONE_BYTES
            if self._can_undo:
                self._undo.take()
        self._must_undo = self._has_changed = False
        self._libraries.rest()
        collect_python_garbage()

    def prepare(self, runtime: int) -> Fields:
        """Compile a few more of its libraries, and then leave the zygote free to fork."""
        deadline = time.monotonic() + PREPARING_SECONDS
        for name in self._libraries.uncompiled(runtime):
            if time.monotonic() > deadline:
                return {"done": False}
            self._libraries.bytecode(runtime, name)
        return {"done": True}

    def begin(self, runtime: int) -> Fields:
        self.guest.boot(runtime)
        self._can_undo = False
        return {"began": True}

    def load(self, seal: bytes, descriptor: int) -> Fields:
        self._can_undo = False
        return {"loaded": image.load(self.guest, seal, descriptor)}

    def run(self, job: bytes, bridge: Capability = None, answers: Capability = None) -> Fields:
        order = records.decode_job(job)
        timers = self.guest.timers
        if order.kind == "code" and timers.pending and not order.resumed and timers.due(order.timers_before):
            return {"report": records.encode(records.Report(timers_due=order.timers_before or timers.count))}
        recorder = Recorder(self._loop, bridge, self._output, order, self._boot, timers)
        if order.resumed:
            with LateAnswers(self._loop, answers) as fetch:
                resumer = Resumer(self.guest, order, recorder, fetch)
                resumer.begin(self.runtimes[self.guest.version - 1])
                report = self._run(order, recorder)
                resumer.require_live(report.error)
        else:
            self.guest.prepare(recorder, self._boot.settings, replaying=False)
            self.guest.begin(order)
            report = self._run(order, recorder)
        report.said = self._output.end()
        if not report.error:
            self._has_changed = order.position > 0
        else:
            self._advise_upgrade(report.error, may_use_heap=not report.untouched)
            report.undone = self._must_undo = self._can_undo and not report.untouched
        del self.guest.tape  # it holds the bridge
        return {"report": records.encode(report)}

    def _run(self, job: records.Job, recorder: Recorder) -> records.Report:
        def source_of(file: str) -> str | None:
            if file == file_name(job.position):
                return job.source
            if file.startswith("cell-") and file[5:].isdecimal() and len(file) < 20:
                return recorder.source_of(int(file[5:]))
            source: str | None = self.guest.engine.call(self.guest.js.sourceOf, file)
            return source

        report = records.Report()
        try:
            if job.kind != "code":
                started = time.process_time()
                self._driver.run_tick()
                report.replay_seconds = time.process_time() - started
                if self.guest.timers.due(job.timers_before):
                    report.timers_due = job.timers_before or 0
            elif job.position:
                edition = runtimes.differences(self.guest.version).transform
                compiled = compile_cell(self.guest, job.source, job.position, edition)
                self._warn_of_misreading(job)
                started = time.process_time()
                report.value = self._driver.run_cell(compiled, job.position)
                report.replay_seconds = time.process_time() - started
                report.compiled = records.encode(compiled)
            else:
                self._warn_of_misreading(job)
                argument = values.unpack(job.input) if job.input else undefined
                report.value = self._driver.run_script(job.source, argument)
        except CellSyntaxError as error:
            failure = failures.syntax_error(self.guest, error, job.position, source_of)
            return records.Report(failure, untouched=True)
        except Parked:
            self._driver.close_runs()
            report.error = records.CellError("waiting", "")
        except (Thrown, Stalled) as error:
            if isinstance(error, Thrown):
                report.error = failures.thrown(self.guest, error, job.position, source_of)
                if report.error.kind == "syntax" and (better := script_error(self.guest, job.source)):
                    report.error = failures.syntax_error(self.guest, better, job.position, source_of)
            else:
                report.error = failures.STALLED
            self._driver.report_rejections()
            recorder.abandon()
            return report
        if not report.error:
            self.guest.memory.after_cell()
        report.heap_bytes = self.guest.engine.used_bytes()
        if recorder.effects:
            report.effects = records.encode(recorder.effects)
            if len(report.effects) > self._boot.max_effect_bytes:
                return records.Report(records.too_many_effects(self._boot.max_effect_bytes))
        return report

    def _warn_of_misreading(self, job: records.Job) -> None:
        language = failures.language_of(self.guest)(file_name(job.position))
        advice = language.misread_call(job.source, "")
        if advice and not is_typed_by_a_call(self.guest, job.source):
            self._output.log("warn", advice)

    def _advise_upgrade(self, error: records.CellError, *, may_use_heap: bool) -> None:
        """It asks new heaps what they have. That of a failed cell is not used again."""
        version, newest = self.guest.version, self.runtimes[-1].version
        advice = upgrades.mended(f"{error.message}\n{error.stack}", version, newest)
        name = upgrades.wanted_name(error.message) if version < newest and may_use_heap else None
        if name and self._offers(newest, name) and not self._offers(version, name):
            advice = upgrades.offered(name, version, newest)
        if advice:
            advised = f"{error.message.removesuffix('.')}. {advice}"
            error.stack, error.message = error.stack.replace(error.message, advised, 1), advised

    def _offers(self, version: int, name: list[str]) -> bool:
        self.guest.boot(version)
        engine = self.guest.engine
        try:
            return bool(
                engine.call(engine.evaluate(OFFERS, ""), engine.call(self.guest.js.builtinModules), name)
            )
        except Thrown:
            return False

    def replay(self, page: bytes, upgrading: bool, answers: Capability = None) -> Fields:
        started = time.process_time()
        runtime = self.runtimes[self.guest.version - 1]
        with LateAnswers(self._loop, answers) as fetch:
            Replayer(self.guest, _decode_page(page), runtime, fetch, upgrading=upgrading).run()
        self._has_changed = True
        seconds, size = time.process_time() - started, self.guest.engine.used_bytes()
        return {"report": records.encode(records.Report(replay_seconds=seconds, heap_bytes=size))}

    def _diverge(self, message: str) -> NoReturn:
        self._output.abort(records.CellError("diverged", message))

    def look(self, variables: bool, expression: str = "") -> Fields:
        guest = self.guest
        guest.prepare(Player(self._diverge), self._boot.settings, replaying=False)
        guest.engine.measure_stack_from_here()
        found = guest.engine.call(guest.js.variables if variables else guest.js.complete, expression)
        rows = found if variables else [[name] for name in found]
        return {"answer": records.encode([[records.well_formed(text) for text in row] for row in rows])}
