"""Drives one cell from start to end. It is the same for a live run and a replay: only the tape differs."""

from typing import Any

from computerd.isolate import engine as quickjs
from computerd.isolate import runtimes, typescript
from computerd.isolate import values as prepared
from computerd.isolate.compiler import Compiled, CompiledImport, file_name, is_typed_by_a_call
from computerd.isolate.conversion import Handle, Thrown, undefined
from computerd.isolate.guest import Guest, answer
from computerd.isolate.recorder import refusal
from computerd.protocol import control, plain, records, values
from computerd.protocol.records import Cancelled, Dropped, Fired, Leftover, Reply

MAX_RENDERED_CHARACTERS = control.MAX_RENDERED_BYTES // 10  # sent twice, at up to 4 bytes a character
LARGE_HEAP_BYTES = 6 << 20  # a smaller heap cannot hold an object of HUGE_KEY_COUNT keys (js/core/values.js)


class Stalled(Exception):
    """The cell awaits what nothing can settle."""


class ImportFailed(Thrown):
    def __init__(self, value: Any, statement: CompiledImport) -> None:
        self.value = value
        self.statement = statement


class Driver:
    """Its methods raise Thrown or Stalled for a cell that fails, and Parked for one that must wait."""

    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self._engine = guest.engine

    def run_cell(self, cell: Compiled, position: int) -> bytes:
        """Returns the packed value, which is empty if there is none to give."""
        guest, engine = self._guest, self._engine
        engine.measure_stack_from_here()
        guest.display_bytes = 0
        self._tell_of_cancelled_timers()
        guest.timers.position = position
        if guest.timers.pending:
            self._fire_leftovers()
        if cell.shifts:
            engine.call(self._guest.js.setShifts, file_name(position), cell.shifts)
        for statement in cell.imports:
            try:
                arguments = statement.specifier, statement.bindings, statement.maybe_types
                self._await(engine.call(self._guest.js.importInto, *arguments))
            except Thrown as error:
                raise ImportFailed(error.value, statement) from None
        if cell.declares:
            guest.divert_scopes()
            try:
                promise = engine.run(cell.bytecode)
            finally:
                guest.restore_scopes()
        else:
            promise = engine.run(cell.bytecode)
        try:
            value = self._value_of(promise)
            if type(value) is Handle:
                value = self._value_of(engine.call(self._guest.js.awaitValue, value))
        except Thrown as error:
            value = self._value_of(engine.call(self._guest.js.recover, error.value))
        self._finish_work()
        if cell.declares and not runtimes.differences(guest.version).keeps_replaced:
            engine.call(guest.js.forgetReplaced)
        return self._finish(value)

    def run_script(self, source: str, argument: Any) -> bytes:
        self._engine.measure_stack_from_here()
        if is_typed_by_a_call(self._guest, source):  # the loader would take it for JavaScript
            source = typescript.blanked(source)
        value = self._value_of(self._engine.call(self._guest.js.runScript, source, argument))
        self._finish_work()
        return self._finish(value)

    def run_tick(self) -> bytes:
        """Fire or cancel timers between two cells."""
        self._engine.measure_stack_from_here()
        self._guest.display_bytes = 0
        self._fire_leftovers()
        return self._finish(undefined, is_tick=True)

    def _finish_work(self) -> None:
        """Tests that nobody awaits still run to their end, and report. Runtime 1 has none."""
        finish = getattr(self._guest.js, "finishWork", None)
        if finish and (work := self._engine.call(finish)):
            self._await(work)

    def _tell_of_cancelled_timers(self) -> None:
        guest = self._guest
        for timer in guest.cancelled_timers:
            guest.output.log("error", records.timer_cancelled(timer))
        guest.cancelled_timers.clear()

    def _fire_leftovers(self) -> None:
        guest = self._guest
        while event := guest.tape.next_leftover(guest.timers):
            if isinstance(event, Cancelled):
                for timer in guest.timers.among(event.timers, event.set_by):
                    self._engine.call(self._guest.js.dropTimer, timer)
                    guest.cancelled_timers.append(timer)
            elif isinstance(event, Dropped):
                self._engine.call(self._guest.js.dropTimer, event.timer)
                guest.output.log("error", f"Timer #{event.timer} was cancelled: too many others had failed.")
            else:
                self._handle(event)
                self._settle_calls()
                if not guest.replaying:
                    guest.memory.after_cell()  # so that this timer is blamed, and not the next cell

    def _max_value_bytes(self) -> int:
        return min(self._guest.settings.max_payload_bytes, control.MAX_VALUE_BYTES)

    def _value_of(self, promise: Handle) -> Any:
        return self._engine.get(self._await(promise), b"value", self._max_value_bytes())

    def _await(self, promise: Handle) -> Handle:
        guest, engine = self._guest, self._engine
        engine.run_jobs(self._report)
        while (state := engine.promise_state(promise)) == quickjs.PENDING:
            event = guest.tape.next_event(guest.timers)
            if event is None:
                raise Stalled
            self._handle(event)
        result = engine.promise_result(promise)
        if state == quickjs.REJECTED:
            guest.rejections.pop(promise.identity, None)
            raise Thrown(result)
        return result

    def _handle(self, event: Reply | Fired | Leftover) -> None:
        engine = self._engine
        if not isinstance(event, Reply):
            self._guest.timers.clear(event.timer)
            try:
                engine.call(self._guest.js.fire, event.timer)
            except Thrown as error:
                self._report(error.value)
        elif event.error:
            engine.call(self._guest.js.rejectCall, event.seq, self._guest.make_error(refusal(event.error)))
        else:
            engine.call(self._guest.js.resolveCall, event.seq, answer(event))
        engine.run_jobs(self._report)

    def _report(self, error: Any) -> None:
        self._engine.call(self._guest.js.reportUncaught, error)

    def _settle_calls(self) -> None:
        guest = self._guest  # its tape changes where a continued cell goes live
        while guest.tape.unanswered and (event := guest.tape.next_event(None)):
            self._handle(event)

    def report_rejections(self) -> None:
        rejections = self._guest.rejections
        unhandled = list(rejections.values())
        rejections.clear()
        for promise in unhandled:
            reason = self._engine.promise_result(promise)
            self._engine.call(self._guest.js.reportUncaught, reason, "Unhandled rejection:")

    def _finish(self, value: Any, *, is_tick: bool = False) -> bytes:
        guest = self._guest
        if guest.tape.unanswered:
            self._settle_calls()
        packed = b"" if value is undefined else self._pack(value)
        # Reading the value and showing a rejection can run the user's code, which may do anything.
        more = type(value) is Handle
        while more or guest.rejections:
            more = False
            self.report_rejections()
            self._engine.run_jobs(self._report)
            self._settle_calls()
        if end_work := getattr(guest.js, "endWork", None):  # from runtime 4 on, a failed test fails its cell
            self._engine.call(end_work, is_tick)
        self.close_runs()
        return packed

    def close_runs(self) -> None:
        tape = self._guest.tape
        if tape.runs:
            for kind, reads in enumerate(self._engine.call(self._guest.js.finishRuns)):
                if reads:
                    tape.close_run(kind, reads)

    def _pack(self, value: Any) -> bytes:
        limit = self._max_value_bytes()
        encoded, lists = [value], self._guest.columns.lists
        if type(value) is Handle:
            is_large = self._engine.used_bytes() > LARGE_HEAP_BYTES
            encoded = self._engine.call(self._guest.js.encodeResult, value, limit, is_large)
        has_value = encoded and not (type(encoded[0]) is str and plain.text_bytes(encoded[0]) > limit)
        packed = values.pack(prepared.read(encoded[0], lists)) if has_value else b""
        lists.clear()
        if packed and len(packed) <= limit + records.MAX_HEADER_BYTES:
            return packed
        most = runtimes.differences(self._guest.version).rendered_characters or MAX_RENDERED_CHARACTERS
        text = records.well_formed(self._engine.call(self._guest.js.render, value)[:most])
        self._guest.output.display(records.encode(records.Display(text, {"text/plain": text}, {})))
        return b""
