"""Connections to PostgreSQL, and the settings and state folders that a cluster refuses."""

import asyncio
import contextlib
import os
import signal

import pytest

from computerd import config
from computerd.cluster.postgres import Away, InDoubt, Postgres
from computerd.config import Cluster, ConfigError
from computerd.errors import ComputerdError
from computerd.store.folder import StateFolder

GOOD = {"database": "postgresql://u:hunter2@db/x", "storage": "s3://b/p", "advertise": "http://10.0.0.1:8750"}


def connected(url):
    return contextlib.closing(Postgres(Cluster(**GOOD | {"database": url})))


def test_commits_are_synchronous_and_a_read_only_server_is_refused(postgres):
    name = postgres.new_database()
    for default, ours in ("off", "on"), ("local", "on"), ("remote_apply", "remote_apply"):
        postgres.sql(f"ALTER DATABASE {name} SET synchronous_commit = {default}")
        with connected(postgres.url(name)) as pool:
            assert pool.fetch_blocking("SHOW synchronous_commit") == [(ours,)]
    postgres.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    for options in "", "?target_session_attrs=any":
        with connected(postgres.url(name) + options) as pool, pytest.raises(Away, match="primary"):
            pool.fetch_blocking("SELECT 1")


@pytest.mark.parametrize(("writes", "failure"), [(False, Away), (True, InDoubt)])
async def test_a_silent_server_meets_the_deadline_and_the_pool_recovers(postgres, writes, failure):
    with connected(postgres.url("postgres")) as pool:
        [(backend,)] = await pool.fetch("SELECT pg_backend_pid()")
        os.kill(backend, signal.SIGSTOP)
        try:
            with pytest.raises(failure, match="does not answer in time"):
                await pool.fetch("SELECT 1", writes=writes, seconds=0.1)
        finally:
            os.kill(backend, signal.SIGCONT)
        [(backend,)] = await pool.fetch("SELECT pg_backend_pid()")
        postgres.sql("SELECT pg_terminate_backend(%s, 5000)", [backend])
        assert await pool.fetch("SELECT 7", writes=writes) == [(7,)]


async def test_a_write_that_queued_for_most_of_its_time_is_not_cut_short(postgres):
    settings = Cluster(**GOOD | {"database": postgres.url("postgres")})
    with contextlib.closing(Postgres(settings, connections=1)) as pool:
        await pool.fetch("SELECT 1")
        ahead = asyncio.ensure_future(pool.fetch("SELECT pg_sleep(1.5)"))
        await asyncio.sleep(0)
        assert await pool.fetch("SELECT 7 FROM pg_sleep(0.75)", writes=True, seconds=2) == [(7,)]
        await ahead


@pytest.mark.parametrize(
    "password", ["hunter2", "hun@hunter2", "hunter2/x", "hunter2%zz", "hunter2?a=b", "a:hunter2"]
)
def test_no_error_shows_the_password(postgres, password):
    url = postgres.url("missing").rpartition("@")[2].removeprefix("postgresql://")
    with pytest.raises((ConfigError, Away)) as raised, connected(f"postgresql://u:{password}@{url}") as pool:
        pool.fetch_blocking("SELECT 1")
    assert not any(secret in str(raised.value) for secret in ("hunter2", postgres.host, '"u"'))


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        ({}, r"needs \[http\]"),
        ({"database": "mysql://u:hunter2@db/x"}, "`database`"),
        ({"storage": "s3://key:hunter2@bucket"}, "`storage`"),
        ({"storage": "file://relative"}, "`storage`"),
        ({"advertise": "http://0.0.0.0:8750"}, "`advertise`"),
        ({"advertise": "10.0.0.1:8750"}, "`advertise`"),
        ({"storage_secret_key": "hunter2"}, "storage_access_key"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, changed, named):
    file = tmp_path / "config.toml"
    file.write_text(
        "[cluster]\n" + "".join(f'{key} = "{value}"\n' for key, value in (GOOD | changed).items())
    )
    with pytest.raises(ConfigError, match=named) as raised:
        config.load(file)
    assert "hunter2" not in str(raised.value)


def test_a_state_folder_keeps_its_role(tmp_path):
    own = tmp_path / "own/workspaces/w.db"
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    with pytest.raises(ComputerdError, match="would hide"):
        StateFolder(tmp_path / "own", as_cache=True)
    assert StateFolder(tmp_path / "own").sizes() == {"w": 4}

    cache = StateFolder(tmp_path / "cache", as_cache=True)
    assert cache.mark_as_cache("one") == cache.mark_as_cache("one") != cache.mark_as_cache("another")
    cache.path.joinpath("lock").unlink()
    with pytest.raises(ComputerdError, match="only a cache"):
        StateFolder(cache.path)
