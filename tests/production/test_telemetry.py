"""The daemon's log and metrics."""

import asyncio
import json
import logging
import socket
import urllib.request
from pathlib import Path

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.daemons import ROOT
from tests.production.promises import eventually

SECRET = "s3cr3t"


def careless(value):
    """A host function that leaves its argument where asyncio and logging will quote it."""

    async def fail():
        raise ValueError(value)

    asyncio.ensure_future(fail())  # noqa: RUF006
    asyncio.get_running_loop().call_soon(int, value)
    logging.getLogger("library").warning("cannot use %s", value)


async def leak(value):
    careless(value)
    raise KeyError(value)


FUNCTIONS = {"leak": leak}


def listening(daemon):
    return [each.laddr for each in psutil.Process(daemon.pid).net_connections("inet")]


async def test_the_log_is_json_and_holds_no_source_or_value(start_daemon):
    config = f'[modules]\n"ws:careless" = {{ python = "{__name__}:FUNCTIONS" }}'
    daemon = start_daemon(config, env={"PYTHONPATH": f"{ROOT}:{Path(__file__).parent}"})
    async with daemon.connect() as client:
        workspace = client.workspace("w")

        async def kill(_):
            for child in daemon.isolates():
                child.kill()

        await workspace.provide("ws:kill", {"kill": kill})
        for cell in (
            "console.log('S'); 'S'",
            "throw Object.assign(new Error('S'), { code: 'S' })",
            "S S",
            "require('fs').readFileSync('/S')",
            "await (await import('ws:careless')).leak('S')",
            "await (await import('ws:kill')).kill('S')",
        ):
            await workspace.repl().eval(
                cell.replace("S'", f"{SECRET}'").replace("S S", f"{SECRET} x"), request_id=cell + SECRET
            )
        await eventually(lambda: "never retrieved" in daemon.log)
    assert listening(daemon) == []
    events = [json.loads(line) for line in daemon.log.splitlines()]
    assert all({"event", "level", "timestamp"} <= each.keys() for each in events)
    assert [(each["workspace"], each["outcome"]) for each in events if each["event"] == "eval"] == [
        ("w", "crashed")
    ]
    assert {"serving", "cannot use"} <= {each["event"] for each in events}
    assert SECRET not in daemon.log


async def test_metrics_are_served_where_configured(start_daemon):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    daemon = start_daemon(f'[telemetry]\nmetrics_listen = "127.0.0.1:{port}"')
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    async with daemon.connect() as client:
        for cell in "1", "2", "throw 3":
            await client.workspace(SECRET).repl().eval(cell)
        assert listening(daemon) == [("127.0.0.1", port)]
        with direct.open(f"http://127.0.0.1:{port}/metrics") as response:
            text = response.read().decode()
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["computerd_eval_seconds_count", "ok"] == 2
    assert samples["computerd_eval_seconds_count", "exception"] == 1
    assert samples["computerd_connections",] == samples["computerd_open_workspaces",] == 1
    assert SECRET not in text


@pytest.mark.parametrize("address", ["9464", "127.0.0.1:port"])
def test_a_bad_metrics_address_names_its_key(start_daemon, address):
    with pytest.raises(RuntimeError, match=r"Error: telemetry\.metrics_listen"):
        start_daemon(f'[telemetry]\nmetrics_listen = "{address}"')
