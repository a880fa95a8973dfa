"""What the daemon can ask of an isolate: run, replay and look."""

import time
from typing import NoReturn

import msgspec

from computerd.isolate import failures
from computerd.isolate.compiler import Compiled, compile_cell, file_name
from computerd.isolate.driver import Driver, Stalled
from computerd.isolate.engine import Thrown, undefined
from computerd.isolate.guest import Guest
from computerd.isolate.loop import PumpedLoop
from computerd.isolate.output import Output
from computerd.isolate.recorder import Recorder
from computerd.isolate.tape import Player
from computerd.isolate.transform import CellSyntaxError
from computerd.protocol import records, values
from computerd.rpc import Capability, Fields

_decode_compiled = msgspec.msgpack.Decoder(Compiled).decode
_decode_page = msgspec.msgpack.Decoder(records.Page).decode


class Runner:
    def __init__(self, loop: PumpedLoop, output: Output, boot: records.Boot) -> None:
        self._loop = loop
        self._output = output
        self._boot = boot
        self.guest = Guest(output, boot)
        self._driver = Driver(self.guest)

    def run(self, job: bytes, bridge: Capability = None) -> Fields:
        order = records.decode_job(job)
        timers = self.guest.timers
        if order.kind == "code" and timers.pending and timers.due(order.timers_before):
            return {"report": records.encode(records.Report(timers_due=order.timers_before or timers.count))}
        recorder = Recorder(self._loop, bridge, self._output, order, self._boot, timers)
        self.guest.prepare(recorder, self._boot.settings, replaying=False)
        self.guest.memory.before_cell()
        self._output.begin(order.used_log_bytes)
        report = self._run(order, recorder)
        report.said = self._output.end()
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
                compiled = compile_cell(self.guest, job.source, job.position)
                started = time.process_time()
                report.value = self._driver.run_cell(compiled, job.position)
                report.replay_seconds = time.process_time() - started
                report.compiled = records.encode(compiled)
            else:
                argument = values.unpack(job.input) if job.input else undefined
                report.value = self._driver.run_script(job.source, argument)
        except CellSyntaxError as error:
            return records.Report(failures.syntax_error(error, job.position, source_of), untouched=True)
        except (Thrown, Stalled) as error:
            self.guest.memory.check()
            if isinstance(error, Thrown):
                report.error = failures.thrown(self.guest, error, job.position, source_of)
            else:
                report.error = failures.STALLED
            self._driver.report_rejections()
            recorder.abandon()
            return report
        self.guest.memory.after_cell()
        if recorder.effects:
            report.effects = records.encode(recorder.effects)
            if len(report.effects) > self._boot.max_effect_bytes:
                return records.Report(records.too_many_effects(self._boot.max_effect_bytes))
        return report

    def replay(self, page: bytes) -> Fields:
        started = time.process_time()
        recorded = _decode_page(page)
        player = Player(self._diverge)
        self.guest.prepare(player, recorded.runtime.settings, replaying=True)
        position = recorded.after
        for cell in recorded.cells:
            position += not cell.is_tick
            player.load(position, cell)
            try:
                if cell.is_tick:
                    player.finish(self._driver.run_tick(), b"")
                    continue
                if cell.compiled:
                    compiled = _decode_compiled(cell.compiled)
                else:
                    compiled = compile_cell(self.guest, cell.source, position)
                player.finish(self._driver.run_cell(compiled, position), cell.digest)
            except CellSyntaxError as error:
                player.mismatch("its source", "a success", f"SyntaxError: {error.message}")
            except Thrown as error:
                failure = failures.thrown(self.guest, error, position, lambda _: None)
                player.mismatch("its result", "a success", f"{failure.name}: {failure.message[:500]}")
        return {"seconds": time.process_time() - started}

    def _diverge(self, message: str) -> NoReturn:
        self._output.abort(records.CellError("diverged", message))

    def look(self, variables: bool, expression: str = "") -> Fields:
        guest = self.guest
        guest.prepare(Player(self._diverge), self._boot.settings, replaying=False)
        guest.engine.measure_stack_from_here()
        found = guest.engine.call(guest.js.variables if variables else guest.js.complete, expression)
        rows = found if variables else [[name] for name in found]
        return {"answer": records.encode([[records.well_formed(text) for text in row] for row in rows])}
