import json
import subprocess
import sys

import pytest

from tests.embedding import raw_client


@pytest.fixture(scope="module")
def verdicts(daemon):
    return json.loads(subprocess.check_output([sys.executable, raw_client.__file__, daemon.socket]))


@pytest.mark.parametrize("check", [check.__name__ for check in raw_client.CHECKS])
def test_a_client_made_from_the_schema(verdicts, check):
    if verdicts[check] != "ok":
        pytest.fail(verdicts[check], pytrace=False)
