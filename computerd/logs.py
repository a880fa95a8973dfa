"""The daemon's log: one JSON object a line, on standard error.

Below the level `debug` it holds no source, values or error messages, since those may be a user's data.
"""

import contextlib
import json
import logging
import os
import re
import traceback
from collections.abc import MutableMapping
from datetime import UTC, datetime
from typing import Any

_OPENING_WORDS = re.compile(r"[A-Za-z _.]*")


class _Events(logging.LoggerAdapter[logging.Logger]):
    """`log.warning("connection refused", uid=uid)`: a fixed text, and fields."""

    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[Any, MutableMapping[str, Any]]:
        return msg, {"extra": {"fields": kwargs}}


log: Any = _Events(logging.getLogger(__name__))


class _JsonLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        debugging = log.isEnabledFor(logging.DEBUG)
        if (fields := getattr(record, "fields", None)) is not None:
            line = {**fields, "event": record.msg}
        else:  # a library's message may quote a user's data, as asyncio's do, but not in its opening words
            opening = _OPENING_WORDS.findall(str(record.msg))[0].strip()
            line = {"event": record.getMessage() if debugging else opening, "logger": record.name}
        line["level"] = record.levelname.lower()
        line["timestamp"] = f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        if record.exc_info and (error := record.exc_info[1]):
            line["fault"] = repr(error) if debugging else type(error).__name__
            line["at"] = [f"{at.filename}:{at.lineno}" for at in traceback.extract_tb(error.__traceback__)]
        with contextlib.suppress(OSError):  # a full disk must not stop the daemon
            os.write(2, f"{json.dumps(line, default=repr)}\n".encode())


def start(level_name: str) -> None:
    """Call it again to change the level, or after loading a host module, which may configure `logging`."""
    level = logging.getLevelNamesMapping()[level_name.upper()]
    log.logger = logging.Logger(__name__, level)  # not from `getLogger`, so `dictConfig` cannot disable it
    log.logger.addHandler(_JsonLines())
    # Libraries stay above DEBUG, where aiosqlite prints bound values.
    logging.basicConfig(handlers=[_JsonLines()], level=max(level, logging.WARNING), force=True)
