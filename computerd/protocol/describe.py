"""Effects and actions in words, for history and for the report of a divergence. No credential is shown."""

import json
from typing import Any

import msgpack

from computerd.protocol import credentials, records, values

MAX_CHARACTERS = 300
MAX_ANSWER_CHARACTERS = 100
O_APPEND = 0o2000
# Their last argument may identify open files, which tells a reader nothing.
_ENDING_IN_FILES = frozenset(
    f"fs.{name}"
    for name in "read write fstat ftruncate fchmod futimes closeRemoved unlink rm rmdir rename".split()  # noqa: SIM905
)
SHORT_TEXT, SHORT_VALUE = 200, 500  # characters of one string, and of them all, in a shortened value


def kind(effect: records.Effect) -> str:
    return str(effect.__struct_config__.tag)


def detail(effect: records.Effect) -> str:
    match effect:
        case records.Called(target, args, _):
            return call(target, args, MAX_CHARACTERS)
        case records.Reply(seq, packed, error):
            shown = f"error: {_cut(credentials.hide(error.message))}" if error else preview(packed)
            return f"to call {seq + 1}: {shown}"
        case records.Clock(value, count):
            return f"{value}, read {count} times"
        case records.Random(_, count):
            return f"{count} draws"
        case records.RandomBytes(value):
            return f"{len(value)} random bytes"
        case records.Leftover(timer):
            return f"#{timer}, a timer that fired before the cell began"
        case records.Fired(timer) | records.Dropped(timer):
            return f"#{timer}"
        case records.Cancelled(timers, _):
            return _cut(", ".join(f"#{timer}" for timer in timers))
    return ""


def effect(effect: records.Effect) -> str:
    return f"{kind(effect)} {detail(effect)}".rstrip()


def action(action: records.Action, most: int | None = MAX_CHARACTERS) -> str:
    """One line: the call, and how it ended."""
    asked = call(action.target, action.args, most)
    if action.error is not None:
        return f"{asked} failed: {_cut(action.error, MAX_ANSWER_CHARACTERS)}"
    if action.answer in (values.PACKED_UNDEFINED, values.PACKED_NULL):
        return asked
    if not action.answer:
        return f"{asked}, whose answer is not known"
    return f"{asked} -> {_cut(preview(action.answer), MAX_ANSWER_CHARACTERS)}"


def reason(text: str) -> str:
    return _cut(credentials.hide(text))


def actions_among(effects: list[records.Effect]) -> list[records.Action]:
    """The actions of an execution that has no record of them, as far as its effects show them."""
    calls = enumerate(effect for effect in effects if isinstance(effect, records.Called))
    actions = {}
    for seq, made in calls:
        if records.acts(made.target):
            arguments, whole = leading_arguments(made.args)
            args = values.pack(credentials.hide(arguments if whole else [*arguments, "…"]))
            actions[seq] = records.Action(seq, made.target, args, whole and not made.digest)
    for reply in effects:
        if isinstance(reply, records.Reply) and (action := actions.get(reply.seq)):
            if reply.error:
                action.error = _cut(credentials.hide(reply.error.message))
            else:
                action.answer = values.pack(
                    credentials.hide(values.unpack(reply.packed)) if reply.packed else "…"
                )
    return list(actions.values())


def call(target: str, args: bytes, most: int | None = None) -> str:
    """`args` may be only the start of a packed list. Then the arguments that are whole in it are shown."""
    arguments, whole = leading_arguments(args)
    if target == "fs.writeFile" and len(arguments) == 4 and type(flags := arguments[2]) is int:
        arguments[2:] = (
            [{"append": True}] if flags & O_APPEND else []
        )  # a second append would add the text twice
    elif target in _ENDING_IN_FILES and whole and arguments and type(arguments[-1]) is list:
        arguments.pop()
    shown = [_show(each, _text_or_size) for each in credentials.hide(arguments)]
    return f"{target}({_cut(', '.join(shown if whole else [*shown, '…']), most)})"


def leading_arguments(start: bytes) -> tuple[list[Any], bool]:
    """The arguments that are whole in the start of a packed list, and whether those are all."""
    unpacker = msgpack.Unpacker(unicode_errors="surrogatepass", max_buffer_size=len(start) + 1024)
    unpacker.feed(start)
    arguments: list[Any] = []
    try:
        count = unpacker.read_array_header()
        arguments.extend(unpacker)
    except (ValueError, msgpack.OutOfData):
        return arguments, False
    return arguments, len(arguments) == count


def preview(packed: bytes) -> str:
    if not packed:
        return "<not shown>"
    if len(packed) > 10 * MAX_CHARACTERS:
        return _size(packed)
    try:
        return _cut(_show(credentials.hide(values.unpack(packed)), _size))
    except (ValueError, RecursionError):
        return "<unreadable>"


def shortened(value: Any) -> Any:
    """Plain data of the same shape, without credentials, and small enough to keep with every action."""
    room = SHORT_VALUE

    def shorten(item: Any) -> Any:
        nonlocal room
        room -= 8
        if isinstance(item, bytes) and len(item) > SHORT_TEXT:
            return _size(item)
        if isinstance(item, str | bytes):
            kept = credentials.hide(item[: 8 * SHORT_TEXT])  # before the cut, which could break its form
            kept = _cut(kept, max(min(SHORT_TEXT, room), 20)) if isinstance(kept, str) else kept
            room -= len(kept)
            return kept
        if isinstance(item, dict):
            fields: dict[str, Any] = {}
            for key, inner in item.items():
                if room <= 0:
                    return fields | {"…": "…"}
                name = shorten(key)
                fields[name] = shorten(inner)
            return fields
        if type(item) is list:
            items: list[Any] = []
            for inner in item:
                if room <= 0:
                    return [*items, "…"]
                items.append(shorten(inner))
            return items
        return item

    return credentials.hide(shorten(value))


def _size(data: bytes) -> str:
    return f"<{len(data)} bytes>"


def _text_or_size(data: bytes) -> str:
    try:
        return _size(data) if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return _size(data)


def _show(value: object, show_bytes: Any) -> str:
    if value == values.UNDEFINED_VALUE:
        return "undefined"
    return records.well_formed(json.dumps(value, ensure_ascii=False, skipkeys=True, default=show_bytes))


def _cut(text: str, most: int | None = MAX_CHARACTERS) -> str:
    return text if most is None or len(text) <= most else text[:most] + "…"
