import json
import subprocess
import sys

from tests.daemons import ROOT


def test_the_benchmark_measures_a_workload_beside_the_floor(tmp_path):
    command = [sys.executable, "-m", "bench", "eval", "--json", "--seconds=0", f"--cache={tmp_path}"]
    [workload] = json.loads(subprocess.check_output(command, cwd=ROOT))["workloads"]
    assert (workload["name"], workload["samples"]) == ("eval", 5)
    assert [rival["name"] for rival in workload["against"]] == [
        "two_trips_and_commit",
        "round_trip",
        "commit",
    ]
    assert list(tmp_path.iterdir()) == []
