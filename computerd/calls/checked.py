"""Checks and measures a call's arguments and its answer. It does no I/O, so it may run on any thread."""

from dataclasses import dataclass
from typing import Any, TypeGuard

from computerd.errors import GuestError
from computerd.protocol import credentials, describe, plain, records, values
from computerd.store import chunks, payloads

MAX_WHOLE_BYTES = 2048  # of arguments that are kept in their action. Longer ones are kept as chunks
# These two use a descriptor. Memory does not keep their content, so it counts against no budget.
READ, WRITE = "fs.read", "fs.write"
_REMOVALS = frozenset({"fs.unlink", "fs.rm", "fs.rmdir", "fs.rename"})


@dataclass(slots=True)
class CheckedCall:
    args: list[Any]
    size: int
    reported: records.Called  # what the isolate must say that it asked
    logged: records.Called  # the same, without credentials
    action: records.Action | None = None  # unless it only reads
    long_arguments: payloads.Parts | None = None


@dataclass(slots=True)
class CheckedAnswer:
    packed: bytes
    size: int
    parts: payloads.Parts | None  # for the log, if it is long
    short: bytes  # for its action


Checked = CheckedCall | Exception | None  # None for a cancellation


def check_calls(batch: list[records.Call], limit: int) -> list[Checked]:
    results: list[Checked] = []
    for call in batch:
        try:
            results.append(None if call.target == records.CANCEL else _check_call(call, limit))
        except Exception as error:  # a refusal or a fault, which is that call's alone
            results.append(error)
    return results


def _check_call(call: records.Call, limit: int) -> CheckedCall:
    target = call.target
    if len(call.args) > records.most_packed_bytes(limit):
        raise unfit(target, "request", plain.TooLarge(), limit)
    try:
        unpacked = values.unpack(call.args)
    except ValueError:
        unpacked = None
    if type(unpacked) is not list:
        raise GuestError(f"{target}: the arguments are malformed", name="TypeError")
    walk = plain.Walk(limit)
    try:
        args = walk.normalize(unpacked)
    except (plain.TooLarge, plain.NotPlain) as error:
        raise unfit(target, "request", error, limit) from None
    reported = records.called(target, call.args)
    checked = CheckedCall(args, walk.size, reported, reported)
    if target == WRITE:
        checked.size -= sum(map(len, walk.blobs))
    if records.acts(target):
        _add_action(checked, call, walk.blobs)
    return checked


def _add_action(checked: CheckedCall, call: records.Call, blobs: list[bytes]) -> None:
    shown, packed = checked.args, call.args
    # A long write is stored unaltered, to share its file's chunks. History hides credentials as it is read.
    is_long_write = call.target.startswith("fs.") and len(packed) > MAX_WHOLE_BYTES
    if not is_long_write and credentials.may_be_in(packed):
        hidden = credentials.hide(shown)
        if hidden != shown:
            shown, packed = hidden, values.pack(hidden)
            checked.logged = records.concealed(checked.reported, packed)
    whole = len(packed) <= MAX_WHOLE_BYTES
    if not whole:
        if call.target != WRITE:  # pieces share no chunks with their file, which would be stored twice
            checked.long_arguments = payloads.split(packed, blobs)
        packed = values.pack(describe.shortened(shown))
    checked.action = records.Action(call.seq, call.target, packed, whole)


def may_make_orphans(call: CheckedCall) -> bool:
    """Whether it may remove a file that is open. The last argument of such a call lists the open files."""
    return call.reported.target in _REMOVALS and any(isinstance(last, list) for last in call.args[-1:])


def is_kept_by_reference(answer: object) -> TypeGuard[chunks.Content]:
    """For the answer to a READ."""
    return isinstance(answer, chunks.Content) and len(answer) >= payloads.MIN_CHUNKED_BYTES


def check_answer(target: str, value: Any, limit: int) -> CheckedAnswer:
    """Raises NotPlain and TooLarge, and whatever a host function's value raises as it is read."""
    walk = plain.Walk(limit)
    value = walk.normalize(value)
    short = packed = values.pack(value)
    if target == READ and is_kept_by_reference(value):
        return CheckedAnswer(packed, len(value.ref), payloads.by_reference(packed, value), b"")
    is_long = len(packed) > records.MAX_INLINE_BYTES
    if target == records.FETCH:
        short = values.pack({"status": value["status"]})
    elif records.acts(target) and (is_long or credentials.may_be_in(packed)):
        short = values.pack(describe.shortened(value))
    return CheckedAnswer(packed, walk.size, payloads.split(packed, walk.blobs) if is_long else None, short)


def unfit(target: str, what: str, error: Exception, limit: int) -> GuestError:
    if isinstance(error, plain.TooLarge):
        too_large = records.payload_too_large(target, what, limit)
        return GuestError(too_large.message, code=too_large.code)
    return GuestError(f"{target}: in the {what}, {error}", name="TypeError", code="ERR_NOT_PLAIN_DATA")
