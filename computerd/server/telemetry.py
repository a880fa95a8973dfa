"""The daemon's log and metrics. Below the level `debug`, neither holds source, values or error messages."""

import contextlib
import logging
import os
import re
import traceback
from collections.abc import Callable, MutableMapping
from typing import TYPE_CHECKING, Any

import structlog

from computerd.config import ConfigError, Telemetry
from computerd.protocol.records import Outcome

if TYPE_CHECKING:
    from prometheus_client import Histogram

log: Any = structlog.get_logger()
SECONDS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120
_evals: "Histogram | None" = None
_debug = False
_WORDS = re.compile(r"[A-Za-z _.]*")
_STORAGE_CODES = "full", "storage", "unknown"


class _Stderr:
    """A log that cannot be written, as on a full disk, must not stop the daemon."""

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            os.write(2, text.encode())

    def flush(self) -> None:
        pass


def _without_arguments(
    _logger: object, _level: str, event: MutableMapping[str, Any]
) -> MutableMapping[str, Any]:
    """A library's message may quote a user's data, as asyncio's do. Its opening words cannot."""
    record = event["_record"]
    event["logger"] = record.name
    if not _debug and (words := _WORDS.match(str(record.msg))):
        event["event"] = words[0].strip()
    return event


def _describe_fault(
    _logger: object, _level: str, event: MutableMapping[str, Any]
) -> MutableMapping[str, Any]:
    """An exception's text may quote a user's data. Its type and place cannot."""
    if (raised := event.pop("exc_info", None)) and (
        error := raised[1] if isinstance(raised, tuple) else raised
    ):
        frames = traceback.extract_tb(error.__traceback__)
        event["fault"] = repr(error) if _debug else type(error).__name__
        event["at"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
    return event


def start(settings: Telemetry, gauges: dict[str, tuple[str, Callable[[], float]]]) -> None:
    global _evals, _debug
    _debug = settings.log_level == "debug"
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    steps: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        _describe_fault,
    ]
    render = structlog.processors.JSONRenderer()
    stderr: Any = _Stderr()
    structlog.configure(
        processors=[*steps, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(stderr),
    )
    handler = logging.StreamHandler(stderr)
    only_ours = structlog.stdlib.ProcessorFormatter.remove_processors_meta
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[_without_arguments, *steps], processors=[only_ours, render]
        )
    )
    # Libraries stay above DEBUG, where aiosqlite prints bound values.
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)

    if settings.metrics_listen:
        import prometheus_client

        _evals = prometheus_client.Histogram(
            "computerd_eval_seconds", "From an eval's arrival to its answer", ["outcome"], buckets=SECONDS
        )
        for name, (meaning, read) in gauges.items():
            prometheus_client.Gauge(f"computerd_{name}", meaning).set_function(read)
        host, _, port = settings.metrics_listen.rpartition(":")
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
    worrying = cause or kind in ("crashed", "diverged", "interrupted")
    if _debug or worrying:
        write = log.warning if worrying else log.debug
        write(
            "eval", workspace=workspace, session=session, outcome=kind, **cause, ms=round(seconds * 1000, 2)
        )
