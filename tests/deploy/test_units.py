"""The units and the example configuration, as far as they can be checked without systemd as PID 1."""

import re

import msgspec

from computerd import config
from computerd.isolate.sandbox import kernel
from tests.daemons import ROOT
from tests.deploy.units import SERVICE, analyze, permitted_calls

EXAMPLE = ROOT / "deploy" / "config.toml"


def test_the_service_has_an_exposure_of_at_most_two():
    report = analyze("security", "--offline=true", "--threshold=20", SERVICE)
    assert report.returncode == 0, report.stdout + report.stderr
    assert float(re.search(r"exposure level for computerd.service: ([\d.]+)", report.stdout)[1]) <= 2.0


def test_the_service_permits_every_call_of_the_sandbox():
    permitted = permitted_calls()
    assert set(kernel.NUMBERS) - permitted == set()
    assert not {"ptrace", "mount", "setuid"} & permitted


def test_the_example_configuration_states_the_true_defaults(tmp_path):
    uncommented = tmp_path / "config.toml"
    uncommented.write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", EXAMPLE.read_text()))
    assert uncommented.read_text() != EXAMPLE.read_text()
    expected = msgspec.structs.replace(config.Config(), access=config.Access(groups=("computerd",)))
    assert config.load(EXAMPLE) == config.load(uncommented) == expected


def test_the_examples_in_the_configuration_load(tmp_path):
    examples = tmp_path / "config.toml"
    examples.write_text(re.sub(r"(?m)^##   ", "", EXAMPLE.read_text()))
    loaded = config.load(examples)
    assert loaded.telemetry.metrics_listen and loaded.workspaces and loaded.modules
