import contextlib

import pytest

from tests.cluster.members import Cluster
from tests.cluster.servers import Missing, Postgres, Seaweed, running


def _serve(kind):
    try:
        with running(kind) as [server]:
            yield server
    except Missing as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="session")
def postgres():
    """Shared. A test that takes it away does so with `postgres.away()`, which brings it back."""
    yield from _serve(Postgres)


@pytest.fixture(scope="session")
def s3():
    yield from _serve(Seaweed)


@pytest.fixture
def database_url(postgres):
    """Of an empty database."""
    return postgres.url(postgres.new_database())


@contextlib.contextmanager
def _starter(postgres):
    with contextlib.ExitStack() as started:

        def start(size=3, **options):
            return started.enter_context(Cluster(postgres, size, **options)).start()

        yield start


@pytest.fixture
def start_cluster(postgres):
    """Takes the arguments of `Cluster`."""
    with _starter(postgres) as start:
        yield start


@pytest.fixture(scope="module")
def start_module_cluster(postgres):
    with _starter(postgres) as start:
        yield start


@pytest.fixture(scope="module")
def _module_cluster(start_module_cluster):
    return start_module_cluster()


@pytest.fixture
def cluster(_module_cluster):
    """Three daemons that a module's tests share. Those that an earlier test ended or froze run again."""
    for each in _module_cluster:
        if each.alive:
            each.wake()
    return _module_cluster.start()
