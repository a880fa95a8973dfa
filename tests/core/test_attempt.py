"""An attempt's decisions, on a clock that moves only when it is told to."""

from computerd.calls.grants import Grants
from computerd.protocol.records import CellError, Report
from computerd.session.attempt import CANCELLED, MAX_DEAD_ISOLATES, Attempt, Next, RunRequest, State

TIMED_OUT, CRASHED = Report(CellError("timeout", "")), Report(CellError("crashed", ""))
DUE = Report(timers_due=7)


class StoppedClock:
    now = 0.0

    def steady(self):
        return self.now


def waiting_attempt(timeout_ms=5000):
    clock, answers = StoppedClock(), []
    attempt = Attempt(
        RunRequest("main", "code", timeout_ms, Grants("w", False, {}, {}, containers=None)),
        clock,
        answers.append,
    )
    assert attempt.state is State.QUEUED
    attempt.wait(3)
    return attempt, clock, answers


def run(attempt, report, began=True):
    job, _ = attempt.begin()
    assert attempt.state is State.RUNNING
    return job.kind, job.timers_before, attempt.after(report, began=began)


def test_due_timers_run_first_and_only_those():
    attempt, _, _ = waiting_attempt()
    assert [run(attempt, report) for report in (DUE, DUE, Report(), Report())] == [
        ("code", None, Next.RUN_AGAIN),
        ("fire timers", 7, Next.COMMIT_TICK),
        ("fire timers", 7, Next.COMMIT_TICK),
        ("code", 7, Next.COMMIT),
    ]
    assert attempt.state is State.COMMITTING


def test_timers_that_take_a_whole_timeout_make_way_for_the_cell():
    attempt, clock, _ = waiting_attempt()
    run(attempt, DUE)
    clock.now = 4.9
    run(attempt, DUE)
    clock.now = 5.1
    assert run(attempt, DUE)[0] == "fire timers"
    assert run(attempt, Report()) == ("code", 0, Next.COMMIT)


def test_a_short_timeout_is_the_cells_alone():
    attempt, _, _ = waiting_attempt(timeout_ms=10)
    assert attempt.begin()[1] == 0.01
    attempt.after(DUE, began=True)
    assert attempt.begin()[1] == 1


def test_after_three_failed_ticks_the_rest_are_dropped():
    attempt, _, _ = waiting_attempt()
    for _ in range(3):
        run(attempt, DUE)
        assert run(attempt, TIMED_OUT) == ("fire timers", 7, Next.CANCEL_TIMER)
    run(attempt, DUE)
    assert run(attempt, Report())[0] == "drop timers"


def test_a_timer_is_blamed_for_a_crash_only_the_second_time():
    attempt, _, _ = waiting_attempt()
    blamed = []
    for _ in range(2):
        run(attempt, DUE), run(attempt, CRASHED)
        blamed.append(attempt.blames_timer(CRASHED.error))
    assert blamed == [False, True]


def test_code_runs_again_only_if_it_never_began():
    attempt, _, _ = waiting_attempt()
    steps = [run(attempt, CRASHED, began=False)[2] for _ in range(MAX_DEAD_ISOLATES + 1)]
    assert steps == [Next.RUN_AGAIN] * MAX_DEAD_ISOLATES + [Next.RECORD_FAILURE]
    assert run(waiting_attempt()[0], CRASHED)[2] is Next.RECORD_FAILURE


def test_it_is_answered_once_and_cannot_be_stopped_while_it_commits():
    attempt, _, answers = waiting_attempt()
    run(attempt, Report())
    attempt.stop(CANCELLED)
    assert attempt.stopped is None
    attempt.refuse(CRASHED.error), attempt.refuse(CANCELLED)
    assert [(each.outcome.error.kind, each.outcome.execution_count) for each in answers] == [("crashed", 3)]
