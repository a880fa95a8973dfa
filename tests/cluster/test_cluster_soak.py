"""The soak in its short form, and histories that its checks must refuse."""

import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.cluster.servers import Missing, are_installed
from tests.cluster.soak.clients import Reply
from tests.cluster.soak.faults import WEIGHTS
from tests.cluster.soak.load import Shared
from tests.cluster.soak.network import unshare_command
from tests.cluster.soak.order import NEVER, Event, check_order
from tests.daemons import ROOT


def test_every_promise_holds_through_each_kind_of_fault():
    try:
        unshare_command()
    except Missing as missing:
        pytest.skip(str(missing))
    if not are_installed():
        pytest.skip("needs PostgreSQL and SeaweedFS")
    command = [sys.executable, "-m", "tests.soak", "--cluster", f"--faults={len(WEIGHTS)}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    counted = {
        what: int(count) for count, what in (line.split(None, 1) for line in done.stdout.splitlines()[2:])
    }
    assert sum(what.startswith("faults: ") for what in counted) == len(WEIGHTS)
    assert (
        counted["evals: ok"] > len(WEIGHTS) and counted["reads"] and counted["calls of a configured module"]
    )


def change(version, began, ended):
    return Event(version, False, began, ended)


def read(version, began, ended):
    return Event(version, True, began, ended)


def test_answers_that_overlap_may_come_in_any_order():
    check_order("it", [change(2, 0, 5), change(1, 1, 9), read(0, 2, 8), read(2, 3, 4), read(2, 10, 11)])
    check_order("it", [change(1, 0, NEVER), read(0, 5, 6), read(1, 7, 8)])


@pytest.mark.parametrize(
    "events",
    [
        pytest.param([change(1, 0, 1), change(2, 2, 3), read(1, 4, 5)], id="a deposed owner's read"),
        pytest.param([change(1, 0, NEVER), read(1, 1, 2), read(0, 3, 4)], id="seen, and then lost"),
        pytest.param([change(1, 0, 1), change(1, 2, 3)], id="two owners"),
        pytest.param([change(2, 0, 1), change(1, 2, 3)], id="changes out of order"),
        pytest.param([read(1, 0, 1), change(1, 2, 3)], id="seen before it was sent"),
        pytest.param([read(1, 0, 1)], id="refused, but done"),
    ],
)
def test_answers_that_fit_no_order_are_found(events):
    with pytest.raises(AssertionError):
        check_order("it", events)


def judge(heap=("a", "b"), fired=("w/a", "w/b"), trails=(b"a\n", b"a\nb\n")):
    shared = Shared("w", None, None)
    for count, request in enumerate("ab", 1):
        result = SimpleNamespace(value=count, execution_count=count, error=None)
        shared.steps[request] = "calling", "", Reply("answered", result, count, count + 0.1, "")
    shared.trails = [Reply("answered", each, at + 0.5, at + 0.6, "") for at, each in enumerate(trails, 1)]
    shared.judge(heap, Counter(fired))


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"heap": ["a"]}, "the heap and the answers differ"),
        ({"fired": ["w/a", "w/b", "w/b"]}, r"fired \(1, 2\) times"),
        ({"trails": [b"a\n", b"a\n"]}, r"fired \(0, 1\) times"),
        ({"trails": [b"a\n", b"a\nb\nb\n"]}, "wrote twice"),
        ({"trails": [b"c\n", b"a\nb\n"]}, "what was read is lost"),
        ({"trails": [b"a\n", b"a\n", b"a\nb\n"]}, "is older"),
    ],
)
def test_what_is_lost_or_done_twice_is_found(fault, complaint):
    judge()
    with pytest.raises(AssertionError, match=complaint):
        judge(**fault)
