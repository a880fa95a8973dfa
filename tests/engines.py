"""An engine in the test's own process, with no daemon around it."""

import itertools

import pytest

from computerd.isolate.engine import Engine
from computerd.isolate.region import Region

_free_addresses = itertools.count(1 << 35, 1 << 32)


def new_region():
    return Region(next(_free_addresses))


def new_engine():
    engine = Engine(new_region(), on_fault=lambda error: pytest.fail(repr(error)))
    engine.start()
    return engine
