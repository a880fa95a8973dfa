"""What the daemon answers, as plain Python objects. `schemas/computer.capnp` explains each field."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from computerd.protocol import describe, records, values

Fields = dict[str, Any]


@dataclass(frozen=True, slots=True)
class CellError:
    kind: str
    message: str = ""
    name: str = ""
    stack: str = ""
    line: int | None = None
    column: int | None = None
    code: str | None = None

    @classmethod
    def read(cls, fields: Fields | None) -> "CellError | None":
        return cls(**{name: value for name, value in fields.items() if value}) if fields else None


@dataclass(frozen=True, slots=True)
class LogEntry:
    level: str
    text: str = ""


@dataclass(frozen=True, slots=True)
class Logs:
    entries: list[LogEntry] = field(default_factory=list)
    dropped: int = 0


@dataclass(frozen=True, slots=True)
class Display:
    text: str
    data: dict[str, str | bytes]  # by MIME type


class CallInfo(records.Action):
    """A file change, host call or fetch. Most are never read, so each is put in words only on demand."""

    @property
    def preview(self) -> str:
        """One short line: the call, and how it ended."""
        return describe.action(self)

    @property
    def arguments(self) -> list[Any]:
        """Shortened, unless `whole`."""
        return list(values.to_python(self.args))

    def __repr__(self) -> str:
        return f"CallInfo({self.preview!r})"


read_calls = msgspec.msgpack.Decoder(list[CallInfo]).decode


@dataclass(slots=True)
class Result:
    value: Any
    error: CellError | None
    logs: Logs
    results: list[Display]
    execution_count: int
    # The value with nothing lost, such as undefined against null. Empty if there is none.
    packed: bytes = field(default=b"", repr=False, compare=False)
    calls: list[CallInfo] = field(default_factory=list)  # they stay done, even if the cell failed
    calls_dropped: int = 0  # those after the first 1,000

    @property
    def is_waiting(self) -> bool:
        """The cell has neither failed nor finished: it waits for an approval or an answer."""
        return self.error is not None and self.error.kind == "waiting"

    @classmethod
    def read(cls, outcome: Fields) -> "Result":
        packed = outcome["value"]["packed"] if "value" in outcome else b""
        logs, calls = outcome.get("logs"), outcome.get("calls")
        return cls(
            values.to_python(packed) if packed else None,
            CellError.read(outcome.get("error")),
            Logs([LogEntry(**entry) for entry in logs["entries"]], logs["dropped"]) if logs else Logs(),
            [
                Display(
                    each["text"],
                    {item["mimeType"]: item.get("text", item.get("bytes")) for item in each["data"]},
                )
                for each in outcome.get("results", ())
            ],
            outcome["executionCount"],
            packed,
            read_calls(calls["packed"]) if calls else [],
            calls["dropped"] if calls else 0,
        )


@dataclass(frozen=True, slots=True)
class Effect:
    kind: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class HistoryEntry:
    """Something that ran. If its result has an error, it is a failed attempt and no part of a session."""

    position: int
    source: str
    result: Result
    effects: list[Effect]
    started_at: float
    duration_ms: float
    kind: str = "cell"  # or "timers", "script" or "command"
    session: str = ""
    attempt: str = ""  # for `Workspace.calls`

    @classmethod
    def read(cls, entry: Fields) -> "HistoryEntry":
        effects = [Effect(**effect) for effect in entry["effects"]]
        result = Result.read(entry["outcome"])
        rest = (entry[name] for name in ("startedAt", "durationMs", "kind", "session", "attempt"))
        return cls(entry["position"], entry["source"], result, effects, *rest)


@dataclass(frozen=True, slots=True)
class HistoryPage:
    entries: list[HistoryEntry]
    next: int | None  # the next page's start


@dataclass(frozen=True, slots=True)
class WorkspaceHistoryPage:
    entries: list[HistoryEntry]
    next: float | None  # the next page's `since`


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    type: str
    preview: str


@dataclass(frozen=True, slots=True)
class SessionInfo:
    name: str
    cells: int
    backup_of: str | None
    runtime: int = 0


@dataclass(frozen=True, slots=True)
class WorkspaceInfo:
    name: str
    bytes: int


@dataclass(frozen=True, slots=True)
class Verdict:
    session: str
    cells: int
    error: CellError | None


@dataclass(frozen=True, slots=True)
class FunctionInfo:
    name: str
    signature: str
    doc: str
    yields: bool
    approve: bool = False


@dataclass(frozen=True, slots=True)
class Offer:
    host_modules: dict[str, list[FunctionInfo]]
    source_modules: list[str]
    builtin_modules: list[str]
    egress: list[str]
    timeout_ms: int
    max_timeout_ms: int
    runtime: int = 0
    container: bool = False
    mounts: list[str] = field(default_factory=list)
    may_approve: bool = False
    read_only: bool = False

    @classmethod
    def read(cls, offer: Fields) -> "Offer":
        modules = {
            each["name"]: [FunctionInfo(**info) for info in each["functions"]]
            for each in offer["hostModules"]
        }
        names = "sourceModules", "builtinModules", "egress", "timeoutMs", "maxTimeoutMs", "runtime"
        return cls(
            modules, *(offer[name] for name in (*names, "container", "mounts", "mayApprove", "readOnly"))
        )


@dataclass(frozen=True, slots=True)
class DaemonInfo:
    id: str
    advertise: str
    workspaces: int  # that it owns
    stopping: bool
    is_this: bool


@dataclass(frozen=True, slots=True)
class Status:
    version: str
    pid: int
    state_dir: str
    runtime: str
    sandbox: dict[str, bool]
    sandbox_problems: dict[str, str]
    connections: int
    open_workspaces: int
    isolates: int
    daemons: list[DaemonInfo]  # the whole cluster's, and none on one machine

    @classmethod
    def read(cls, status: Fields) -> "Status":
        layers = status["sandbox"]
        return cls(
            status["version"],
            status["pid"],
            status["stateDir"],
            status["runtime"],
            {layer["name"]: layer["on"] for layer in layers},
            {layer["name"]: layer["problem"] for layer in layers if not layer["on"]},
            status["connections"],
            status["openWorkspaces"],
            status["isolates"],
            [
                DaemonInfo(
                    each["id"], each["advertise"], each["workspaces"], each["stopping"], each["isThis"]
                )
                for each in status.get("daemons", ())
            ],
        )
