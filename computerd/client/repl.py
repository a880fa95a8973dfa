"""A session, as a client sees it."""

from collections.abc import AsyncIterator, Callable
from typing import Any

from computerd.client.callbacks import Watcher
from computerd.client.link import Link, Route, as_bytes, require_text
from computerd.client.results import CellError, HistoryEntry, HistoryPage, LogEntry, Logs, Result, Variable

MAX_SOURCE_CHARACTERS = 15 << 20  # even at four bytes each, they fit in a message
PAGE_CELLS = 1000
OnLog = Callable[[LogEntry], object] | None
OnReplay = Callable[[int, int], object] | None


async def evaluate(
    link: Link,
    route: Route,
    method: str,
    source: str,
    timeout_ms: int | None,
    request_id: str | bytes | None,
    on_log: OnLog,
    on_replay: OnReplay = None,
    **params: Any,
) -> Result:
    if len(require_text(source, "source")) > MAX_SOURCE_CHARACTERS:
        error = CellError(
            "limit", "The cell was not run: its source exceeds max_source_bytes.", code="max_source_bytes"
        )
        return Result(None, error, Logs(), [], 0)
    params |= running_params(timeout_ms, request_id)
    return await run(link, route, method, on_log, on_replay, source=source, **params)


def running_params(timeout_ms: int | None, request_id: str | bytes | None) -> dict[str, Any]:
    params: dict[str, Any] = {}
    if timeout_ms is not None:
        if timeout_ms <= 0:
            raise ValueError("timeout_ms must be positive, or None for the daemon's default")
        params["timeoutMs"] = min(max(int(timeout_ms), 1), 0xFFFFFFFF)
    if request_id is not None:
        params["requestId"] = as_bytes(request_id, "request id")
    return params


async def run(
    link: Link,
    route: Route,
    method: str,
    on_log: OnLog,
    on_replay: OnReplay,
    **params: Any,
) -> Result:
    """Call a method that takes a watcher and gives an outcome."""
    if on_log or on_replay:
        params["watcher"] = Watcher(on_log, on_replay)
    result = Result.read((await link.call(route, method, packed=True, **params))["outcome"])
    if "watcher" in params:
        params["watcher"].finish(result.logs.entries)
    return result


class Repl:
    def __init__(self, link: Link, workspace: Route, name: str) -> None:
        self.name = require_text(name, "session name")
        self._link = link
        self._workspace = workspace
        self._route: Route = (*workspace, ("repl", "repl", name))

    async def eval(
        self,
        code: str,
        timeout_ms: int | None = None,
        request_id: str | bytes | None = None,
        *,
        on_log: OnLog = None,
        on_replay: OnReplay = None,
    ) -> Result:
        """Run a cell. One that fails does not raise: see `Result.error`. Cancelling this cancels the cell.

        Repeating a `request_id` returns the stored result and runs nothing. `on_log` gets each log entry
        once, as it is written; `on_replay` gets the cells done and the total during a replay.
        """
        return await evaluate(
            self._link, self._route, "eval", code, timeout_ms, request_id, on_log, on_replay
        )

    async def cancel(self) -> None:
        """End this session's running and queued evals, and its waiting cell, with the error `cancelled`."""
        await self._link.call(self._route, "cancel")

    async def history(self) -> list[HistoryEntry]:
        """Every cell, and the failed attempts among them, oldest first."""
        return [entry async for page in history_pages(self) for entry in page.entries]

    async def history_page(self, start: int = 1, limit: int = 100) -> HistoryPage:
        """At most `limit` cells from position `start`, and the failed attempts among them."""
        params = {"start": _count(start, "start"), "limit": min(_count(limit, "limit"), 0xFFFFFFFF)}
        page = (await self._link.call(self._route, "history", packed=True, **params))["page"]
        return HistoryPage([HistoryEntry.read(entry) for entry in page["entries"]], page["next"] or None)

    async def fork(self, name: str, at: int | None = None) -> "Repl":
        """A new session with the first `at` cells, or all. Files are shared, not forked."""
        other = Repl(self._link, self._workspace, name)
        await self._link.call(self._route, "fork", name=name, at=-1 if at is None else _count(at, "at"))
        return other

    async def rewind(self, count: int) -> str | None:
        """Keep the first `count` cells, and return the backup that `restore` brings back. Files stay."""
        return await self._replace_log("rewind", count=_count(count, "count"))

    async def reset(self) -> str | None:
        """The same as `rewind(0)`."""
        return await self._replace_log("reset")

    async def restore(self, backup: str | None = None) -> str | None:
        """Undo a rewind or an upgrade, by default the last. Returns the replaced log's backup."""
        return await self._replace_log("restore", **{"from": backup or ""})

    async def upgrade(self, *, on_replay: OnReplay = None) -> str | None:
        """Move the session to the newest runtime, if it replays there without diverging.

        Returns the backup that `restore` brings back, or None if there was nothing to do.
        """
        return await self._replace_log("upgrade", **_watching(on_replay))

    async def _replace_log(self, method: str, **params: Any) -> str | None:
        return (await self._link.call(self._route, method, **params)).get("backup") or None

    async def delete(self) -> None:
        """Delete the session, its backups and its attempts for good."""
        await self._link.call(self._route, "delete")

    async def variables(self, *, on_replay: OnReplay = None) -> list[Variable]:
        """The top-level names. This leaves no trace in the log or the heap."""
        answer = await self._link.call(self._route, "variables", **_watching(on_replay))
        return [Variable(**each) for each in answer["variables"]]

    async def complete(self, expression: str) -> list[str]:
        """The names that could end a dotted path such as `rows.fil`. This leaves no trace."""
        return list((await self._link.call(self._route, "complete", expression=expression))["names"])


async def history_pages(repl: Repl, start: int = 1, limit: int | None = None) -> AsyncIterator[HistoryPage]:
    """`limit` cells from position `start`, or all of them, a page at a time."""
    end = start + (limit or 2**63)
    while start < end:
        yield (page := await repl.history_page(start, min(PAGE_CELLS, end - start)))
        start = page.next or end


def _watching(on_replay: OnReplay) -> dict[str, Any]:
    return {"watcher": Watcher(None, on_replay)} if on_replay else {}


def _count(number: int, what: str) -> int:
    if not isinstance(number, int) or not 0 <= number < 1 << 63:
        raise ValueError(f"{what} must be a count of cells, not {number!r}")
    return number
