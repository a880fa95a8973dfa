"""Effects in words, for history and for the report of a divergence."""

import json

import msgpack

from computerd.protocol import records, values

MAX_CHARACTERS = 300


def kind(effect: records.Effect) -> str:
    return str(effect.__struct_config__.tag)


def detail(effect: records.Effect) -> str:
    match effect:
        case records.Called(target, args, digest):
            shown = f"{_leading_arguments(args)}… #{digest[:4].hex()}" if digest else preview(args)[1:-1]
            return f"{target}({shown})"
        case records.Reply(seq, packed, error):
            return f"to call {seq + 1}: " + (f"error: {_cut(error.message)}" if error else preview(packed))
        case records.Clock(value, count):
            return f"{value}, read {count} times"
        case records.Random(_, count):
            return f"{count} draws"
        case records.RandomBytes(value):
            return f"{len(value)} random bytes"
        case records.Fired(timer) | records.Leftover(timer) | records.Dropped(timer):
            return f"#{timer}"
    return ""


def effect(effect: records.Effect) -> str:
    return f"{kind(effect)} {detail(effect)}".rstrip()


def preview(packed: bytes) -> str:
    if not packed:
        return "<not shown>"
    if len(packed) > 10 * MAX_CHARACTERS:
        return f"<{len(packed)} bytes>"
    try:
        return _show(values.unpack(packed))
    except (ValueError, RecursionError):
        return "<unreadable>"


def _leading_arguments(start: bytes) -> str:
    """The arguments that are whole in the start of a packed list."""
    unpacker = msgpack.Unpacker(unicode_errors="surrogatepass")
    unpacker.feed(start)
    try:
        unpacker.read_array_header()
        return "".join(f"{_show(each)}, " for each in unpacker)
    except (ValueError, msgpack.OutOfData):
        return ""


def _show(value: object) -> str:
    if value == values.UNDEFINED_VALUE:
        return "undefined"
    text = json.dumps(value, ensure_ascii=False, skipkeys=True, default=lambda data: f"<{len(data)} bytes>")
    return _cut(records.well_formed(text))


def _cut(text: str) -> str:
    return text if len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS] + "…"
