"""The records that the daemon and an isolate exchange. Effects are also what the log stores.

Decoding checks every type, so the daemon can read them from an isolate that it does not trust.
Fields named `packed`, `args` or `value` hold a value in the form of `values.py`.
"""

from typing import Annotated, Literal

import msgspec
import xxhash

Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]
ErrorKind = Literal[
    "syntax", "exception", "timeout", "limit", "stalled",
    "cancelled", "diverged", "interrupted", "crashed", "busy",
]  # fmt: skip
DIGEST_BYTES = 16
SEED_BYTES = 16
MAX_HEADER_BYTES = 5  # what packing adds to a string or to bytes
MAX_INLINE_BYTES = 256
CANCEL = "cancel"  # the target of a Call that aborts the call with its `seq`, and has no reply


class Record(msgspec.Struct, array_like=True, gc=False):
    pass


class CellError(Record):
    kind: ErrorKind
    message: str
    name: str = ""
    stack: str = ""
    line: Count = 0
    column: Count = 0
    code: str = ""


class Display(Record):
    text: str
    texts: dict[str, str]
    binaries: dict[str, bytes]


class CallError(Record):
    message: str
    name: str = "Error"
    code: str | None = None
    path: str | None = None


class Call(Record):
    seq: int
    target: str
    args: bytes
    timer: int = 0  # the earlier cell's one-shot timer that led to it, if one did
    by_timer: bool = False  # it is surely that timer's work, and not that of a cell which the timer woke


class Reply(Record, tag="reply"):
    """The answer to call `seq`. As an effect, it marks when the guest was given it.

    The log keeps an answer longer than MAX_INLINE_BYTES beside the effects, where it can be shared.
    """

    seq: int
    packed: bytes = b""
    error: CallError | None = None


class Called(Record, tag="call"):
    """The guest asked for a call. Arguments too long to keep are known by their digest."""

    target: str
    args: bytes
    digest: bytes = b""


class Clock(Record, tag="clock"):
    """`count` reads of the wall clock in a row gave `value`."""

    value: int | float
    count: int


class Performance(Clock, tag="performance"):
    pass


class Random(Record, tag="random"):
    value: bytes  # the seed
    count: int


class RandomBytes(Record, tag="bytes"):
    value: bytes


class Fired(Record, tag="timer"):
    timer: int


class Dropped(Record, tag="drop"):
    """A leftover timer was cancelled, because it had stopped an earlier attempt or acted in one."""

    timer: int


class Leftover(Record, tag="leftover"):
    """A timer of an earlier cell fired before this cell's own code began."""

    timer: int


Effect = Called | Reply | Clock | Performance | Random | RandomBytes | Fired | Dropped | Leftover


class Settings(Record):
    """The limits that guest code can notice, so replay needs them as they were."""

    max_payload_bytes: int
    max_log_bytes: int


class Job(Record):
    source: str
    position: int  # 0 for a script
    input: bytes = b""
    drop_timers: list[int] | Literal["all"] = []
    suspect_timers: list[int] = []  # they may have acted in a failed attempt


class Report(Record):
    error: CellError | None = None
    untouched: bool = False  # it failed before any code ran
    value: bytes = b""
    effects: bytes = b""
    compiled: bytes = b""
    replay_seconds: float = 0.0  # an estimate: the time not spent waiting or compiling
    said: bool = False  # there is output on the control socket


class RecordedCell(Record):
    source: str  # empty if `compiled` is given
    compiled: bytes
    effects: bytes
    digest: bytes
    payloads: dict[int, bytes] | None = None  # the long answers, by call


class Page(Record):
    first: int
    settings: Settings
    cells: list[RecordedCell]


class Outcome(Record):
    """What an eval answers, and the log keeps for a repeated request."""

    value: bytes = b""
    error: CellError | None = None
    logs: list[tuple[int, str]] = []
    dropped: int = 0
    results: list[Display] = []
    execution_count: int = 0


class Boot(Record):
    """What the zygote is told."""

    settings: Settings
    max_heap_bytes: int
    max_concurrent_calls: int
    max_effect_bytes: int
    state_dir: str


class Ready(Record):
    """What the zygote answers."""

    fingerprint: str
    layers: dict[str, bool]
    problems: dict[str, str]
    builtin_modules: list[str]


encode = msgspec.msgpack.Encoder().encode
decode_effects = msgspec.msgpack.Decoder(list[Effect]).decode
decode_calls = msgspec.msgpack.Decoder(list[Call]).decode
decode_replies = msgspec.msgpack.Decoder(list[Reply]).decode
decode_job = msgspec.msgpack.Decoder(Job).decode
decode_report = msgspec.msgpack.Decoder(Report).decode
decode = msgspec.msgpack.decode
Malformed = msgspec.DecodeError


def digest(packed: bytes) -> bytes:
    """What replay compares. A short value stands for itself."""
    return packed if len(packed) < DIGEST_BYTES else xxhash.xxh3_128_digest(packed)


def called(target: str, args: bytes) -> Called:
    if len(args) <= MAX_INLINE_BYTES:
        return Called(target, args)
    return Called(target, args[:MAX_INLINE_BYTES], digest(args))


def well_formed(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, which no record or Text field can carry."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def most_packed_bytes(limit: int) -> int:
    """No value that measures `limit` packs larger: at worst a byte of text takes a byte of header."""
    return 2 * limit + 16


def payload_too_large(target: str, what: str, limit: int) -> CallError:
    message = f"{target}: the {what} is larger than max_payload_bytes ({limit})"
    return CallError(message, code="ERR_MAX_PAYLOAD_BYTES")


def too_many_effects(limit: int) -> CellError:
    message = f"The cell's recorded clock reads, random bytes and calls exceed {limit} bytes."
    return CellError("limit", message, code="max_effect_bytes")
