"""The daemon's Prometheus metrics, and the log's line for an eval."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from computerd.config import ConfigError
from computerd.logs import log
from computerd.protocol.records import Outcome

if TYPE_CHECKING:
    from prometheus_client import Histogram

Gauges = dict[str, tuple[str, Callable[[], float]]]  # by name: its meaning, and how to read it
SECONDS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120
_STORAGE_CODES = "full", "storage", "unknown"
_evals: "Histogram | None" = None


def serve_metrics(address: str, gauges: Gauges) -> None:
    import prometheus_client  # slow to load

    global _evals
    _evals = prometheus_client.Histogram(
        "computerd_eval_seconds", "From an eval's arrival to its answer", ["outcome"], buckets=SECONDS
    )
    for name, (meaning, read) in gauges.items():
        prometheus_client.Gauge(f"computerd_{name}", meaning).set_function(read)
    host, _, port = address.rpartition(":")
    try:
        if not host or not 0 < int(port) < 1 << 16:
            raise ValueError('expected "HOST:PORT"')
        prometheus_client.start_http_server(int(port), host.strip("[]"))
    except (ValueError, OSError) as error:
        raise ConfigError(f"telemetry.metrics_listen: {error}") from None


def evaluated(workspace: str, session: str, outcome: Outcome, seconds: float) -> None:
    kind = outcome.error.kind if outcome.error else "ok"
    if _evals:
        _evals.labels(kind).observe(seconds)
    code = outcome.error.code if outcome.error and kind in ("crashed", "limit") else ""
    cause = {"cause": code} if code in _STORAGE_CODES else {}
    level = logging.WARNING if cause or kind in ("crashed", "diverged", "interrupted") else logging.DEBUG
    if log.isEnabledFor(level):
        ms = round(seconds * 1000, 2)
        log.log(level, "eval", workspace=workspace, session=session, outcome=kind, **cause, ms=ms)
