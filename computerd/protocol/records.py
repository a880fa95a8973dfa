"""The records that the daemon and an isolate exchange. Effects are also what the log stores.

Decoding checks every type, so the daemon can read them from an isolate that it does not trust.
Fields named `packed`, `args` or `value` hold a value in the form of `values.py`.
"""

from typing import Annotated, Literal

import msgspec
import xxhash

from computerd.protocol.control import LEVELS

Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]
ErrorKind = Literal[
    "syntax", "exception", "timeout", "limit", "stalled",
    "cancelled", "diverged", "interrupted", "crashed", "busy", "waiting",
]  # fmt: skip
DIGEST_BYTES = 16
SEED_BYTES = 16
MAX_HEADER_BYTES = 5  # what packing adds to a string or to bytes
MAX_INLINE_BYTES = 256
MAX_LISTED_ACTIONS = 1000  # with an outcome
MAX_NAMED_TIMERS = 100
CANCEL = "cancel"  # the target of a Call that aborts the call with its `seq`, and has no reply
HEAP_IS_UNTOUCHED = "The session's variables are as they were before this cell."
FETCH = "fetch.request"
_FILE_READS = (
    "readFile", "stat", "exists", "access", "realpath", "readlink", "readdir", "glob",
    "open", "read", "fstat",
)  # fmt: skip
_READS = frozenset(
    [*(f"fs.{name}" for name in _FILE_READS), "import.resolve", "import.load", "import.changed"]
)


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
    after_timer: bool = False  # an older timer has fired in this execution: the control socket names it


class Piece(Record):
    """A small write that the guest has gathered. It will be part of the call `first_seq + index`."""

    first_seq: Count
    index: Count
    data: bytes
    destination: bytes  # with a call's first piece: its path, start and file, packed


class Reply(Record, tag="reply"):
    """The answer to call `seq`. As an effect, it marks when the guest was given it.

    The log keeps an answer longer than MAX_INLINE_BYTES beside the effects, where it can be shared.
    From the bridge, one with neither a value nor an error says that the call waits.
    """

    seq: int
    packed: bytes = b""
    error: CallError | None = None


class Called(Record, tag="call"):
    """The guest asked for a call.

    If the arguments are long or hold a credential, replay knows them by `digest`, and `args` is only shown.
    """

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
    """A timer that was due was cancelled instead of fired."""

    timer: int


class Leftover(Record, tag="leftover"):
    """A timer fired between two cells."""

    timer: int


class Stepped(Record, tag="step"):
    """The wall clock has been set, so the timers that follow may not be in the order of their due times."""


class Cancelled(Record, tag="cancel"):
    """These timers fired in work that was then undone, and must not fire again. Only the daemon writes it."""

    timers: list[int]
    set_by: int  # a position: a timer that was set later is another, even if its number is the same


Effect = (
    Called
    | Reply
    | Clock
    | Performance
    | Random
    | RandomBytes
    | Fired
    | Dropped
    | Leftover
    | Stepped
    | Cancelled
)


class Action(Record):
    """The daemon's own record of a call that changed a file or left the workspace. It holds no credential."""

    seq: int
    target: str
    args: bytes
    whole: bool  # else `args` is shortened
    answer: bytes = b""  # shortened; empty if it failed, or none came
    error: str | None = None


class Settings(Record):
    """The limits that guest code can notice, so replay needs them as they were."""

    max_payload_bytes: int
    max_log_bytes: int


class Runtime(Record):
    """What a cell runs under."""

    version: int  # a session keeps the one that it began with
    fingerprint: str  # words of the form name=value, for the release and the host
    compiler: str  # bytecode is good wherever this is the same
    math: str  # names the host's library for Math. Empty if that is unknown
    settings: Settings


class Resumed(Record):
    """How far a waiting cell had got."""

    runtime: Runtime  # that it began under
    effects: bytes
    answered: int  # the call with whose answer it goes on


class Job(Record):
    source: str
    position: int  # 0 for a script
    input: bytes = b""
    kind: Literal["code", "fire timers", "drop timers"] = "code"
    timers_before: int | None = None  # only timers set before this count, from `Report.timers_due`, are due
    used_log_bytes: int = 0  # by the timers that ran for the same eval, and before it waited
    resumed: Resumed | None = None
    max_heap_bytes: int = 0  # the workspace's. Replay has `Boot`'s, which is never less


class Report(Record):
    error: CellError | None = None  # if its kind is "waiting", `effects` are those so far
    untouched: bool = False  # it failed before any code ran
    value: bytes = b""
    effects: bytes = b""
    compiled: bytes = b""
    replay_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 0.0  # not spent waiting or compiling
    said: bool = False  # there is output on the control socket
    timers_due: Annotated[int, msgspec.Meta(ge=0)] = 0  # unless 0, the cell has to wait for timers
    undone: bool = False  # it failed, and the isolate has put its heap back by itself
    heap_bytes: Annotated[int, msgspec.Meta(ge=0, lt=1 << 48)] = 0


class RecordedCell(Record):
    """Or a tick, which is only effects."""

    source: str  # empty if `compiled` is given
    compiled: bytes
    effects: bytes
    digest: bytes
    payloads: dict[int, bytes] | None = None  # the long answers, by call
    is_tick: bool = False


class Page(Record):
    after: int  # the cells that come before it
    runtime: Runtime  # that they ran under
    cells: list[RecordedCell]


class Outcome(Record):
    """What an eval answers, and the log keeps for a repeated request."""

    value: bytes = b""
    error: CellError | None = None
    logs: list[tuple[int, str]] = []
    dropped: int = 0
    results: list[Display] = []
    execution_count: int = 0


class EvalAnswer(Record):
    """An outcome, and the first of the actions that went with it."""

    outcome: Outcome
    actions: list[Action] = []
    dropped_actions: int = 0


class Boot(Record):
    """What the zygote is told."""

    settings: Settings
    max_heap_bytes: int
    max_concurrent_calls: int
    max_effect_bytes: int
    state_dir: str
    address_seed: bytes


class Ready(Record):
    """What the zygote answers."""

    runtimes: list[Runtime]  # oldest first
    image_keys: list[bytes]  # by runtime. An image is good wherever its key is the same
    layers: dict[str, bool]
    problems: dict[str, str]
    builtin_modules: list[str]


encode = msgspec.msgpack.Encoder().encode
decode_effects = msgspec.msgpack.Decoder(list[Effect]).decode
decode_actions = msgspec.msgpack.Decoder(list[Action]).decode
decode_calls = msgspec.msgpack.Decoder(list[Call]).decode
decode_replies = msgspec.msgpack.Decoder(list[Reply]).decode
decode_piece = msgspec.msgpack.Decoder(Piece).decode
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
    return Called(target, args[:MAX_INLINE_BYTES], xxhash.xxh3_128_digest(args))


def answer(outcome: Outcome, actions: list[Action]) -> EvalAnswer:
    return EvalAnswer(outcome, actions[:MAX_LISTED_ACTIONS], max(len(actions) - MAX_LISTED_ACTIONS, 0))


def concealed(call: Called, shown: bytes) -> Called:
    """The same call for replay, with `shown` in place of its arguments."""
    return Called(call.target, shown[:MAX_INLINE_BYTES], call.digest or xxhash.xxh3_128_digest(call.args))


def acts(target: str) -> bool:
    """Whether the call changes a file or leaves the workspace, and so must never be repeated."""
    return target not in _READS


def well_formed(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, which no record or Text field can carry."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def most_packed_bytes(limit: int) -> int:
    """No value that measures `limit` packs larger: at worst a byte of text takes a byte of header."""
    return 2 * limit + 16


def payload_too_large(target: str, what: str, limit: int) -> CallError:
    message = f"{target}: the {what} is larger than max_payload_bytes ({limit})"
    return CallError(message, code="ERR_MAX_PAYLOAD_BYTES")


def timer_cancelled(timer: int) -> str:
    why = "it had fired in work that failed or was left behind, and could repeat a call or a write"
    return f"Timer #{timer} was cancelled: {why}. Set it again if you still need it."


def cancellation_logs(timers: list[int]) -> list[tuple[int, str]]:
    return [(LEVELS.index("error"), timer_cancelled(timer)) for timer in timers[:MAX_NAMED_TIMERS]]


def too_many_effects(limit: int) -> CellError:
    message = f"The cell's recorded clock reads, random bytes and calls exceed {limit} bytes."
    return CellError("limit", message, code="max_effect_bytes")
