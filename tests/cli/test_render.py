import json
import random
import struct

import pytest

from computerd.client import notation, wording
from computerd.protocol import values

VALUES = [
    ("[undefined, null]", "[undefined, null]", [{"$undefined": True}, None]),
    ("[NaN, -Infinity, -0]", "[NaN, -Infinity, -0]", [{"$number": n} for n in ("NaN", "-Infinity", "-0")]),
    ("-(2n ** 70n)", "-1180591620717411303424n", {"$bigint": "-1180591620717411303424"}),
    ("1n - 10n ** 5000n", f"-{'9' * 5000}n", {"$bigint": "-" + "9" * 5000}),
    ("new Uint8Array(0)", "Uint8Array(0) []", {"$bytes": ""}),
    ("new Uint8Array(4098)", f"Uint8Array(4098) <{'00' * 4098}>", {"$bytes": "AAAA" * 1366}),
    ("new Uint8Array([1, 255])", "Uint8Array(2) [1, 255]", {"$bytes": "Af8="}),
    ("new Date(5)", "Date(1970-01-01T00:00:00.005Z)", {"$date": "1970-01-01T00:00:00.005Z"}),
    ("new Date(NaN)", "Date(invalid)", {"$date": None}),
    ("new Set([1, true])", "Set(2) {1, true}", {"$set": [1, True]}),
    ("new Map([[{}, 1], ['k', 2]])", 'Map(2) {{} => 1, "k" => 2}', {"$map": [[{}, 1], ["k", 2]]}),
    (r"'\ud800é\n\x1b\x9b\u202e'", r'"\ud800é\n\u001b\u009b\u202e"', "\ud800é\n\x1b\x9b\u202e"),
    (
        "({a: 1, 'b c': {$set: [2]}})",
        '{a: 1, "b c": {$set: [2]}}',
        {"a": 1, "b c": {"$object": {"$set": [2]}}},
    ),
    ("({$object: 1})", "{$object: 1}", {"$object": {"$object": 1}}),
]


async def test_values_as_text_and_as_json(repl):
    for code, text, data in VALUES:
        packed = (await repl.eval(code)).packed
        assert notation.value_text(packed) == text
        assert json.loads(json.dumps(notation.value_json(packed), allow_nan=False)) == data


async def test_numbers_and_dates_read_as_the_engine_writes_them(repl, js):
    rng = random.Random(1)
    numbers = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(200)]
    numbers += [1.5 * 10.0**power for power in range(-9, 24)] + [10.0**power for power in range(-9, 24)]
    times = [rng.randrange(-864 * 10**13, 864 * 10**13) for _ in range(200)]
    times += [-1, -62167219200000, -62167219200001, 253402300800000, 864 * 10**13]
    packed = (await repl.eval(f"const numbers = {json.dumps(numbers)}; numbers")).packed
    assert notation.value_text(packed) == await js("`[${numbers.join(', ')}]`")
    packed = (await repl.eval(f"const dates = {times}.map(t => new Date(t)); dates")).packed
    assert [each["$date"] for each in notation.value_json(packed)] == await js(
        "dates.map(d => d.toISOString())"
    )


@pytest.mark.parametrize("container", ["[v]", "({v})", "new Map([[1, v]])", "new Set([v])"])
async def test_the_deepest_value_is_rendered(repl, container):
    packed = (await repl.eval(f"let v = 42; for (let i = 0; i < 199; i++) v = {container}; v")).packed
    assert "42" in notation.value_text(packed) and "42" in notation.value_text(packed, None, 80)
    assert "42" in json.dumps(notation.value_json(packed))
    assert len(notation.value_text(packed, 200)) <= 200


def test_a_long_member_is_cut_and_hides_no_other():
    packed = values.pack({"text": "x" * 100_000, "rows": list(range(100_000)), "total": 7})
    text = notation.value_text(packed, 1000)
    assert 500 < len(text) <= 1000
    assert f'" ... {100_000 - text.count("x") + 1:,} more characters' in text  # one x is in "text"
    assert text.endswith(" more items], total: 7}")


@pytest.mark.parametrize("width", [None, 40])
def test_any_value_fits_its_bound(width):
    rng = random.Random(2)

    def value(depth):
        size = rng.choice([0, 1, 3, 12])
        if depth == 0:
            return rng.choice([None, 1.5, "\x1b" * size**2, bytes(size * 5), values.bigint(9 ** (size**2))])
        items = [value(rng.randrange(depth)) for _ in range(size)]
        as_set = values.ExtType(values.SET, values.pack(items))
        return rng.choice([items, as_set, {f"{'k' * size**2}{n}": item for n, item in enumerate(items)}])

    for _ in range(100):
        packed = values.pack(value(4))
        whole, bound = notation.value_text(packed, None, width), rng.choice([200, 1000, 5000])
        text = notation.value_text(packed, bound, width)
        assert len(text) <= bound
        assert text == whole or " more " in text
        assert text == whole or len(whole) > bound * 0.7


def test_no_control_character_is_printable():
    everything = "".join(map(chr, range(0x10000)))
    left = set(wording.printable(everything))
    assert {c for c in left if c < " " or "\x7f" <= c <= "\x9f"} == {"\t", "\n"}
    assert wording.printable("a\r\nb\rc\tü") == "a\r\nb\\rc\tü"
    assert wording.printable("a\r\n" * 99_999 + "\r") == "a\r\n" * 99_999 + "\\r"
    assert wording.printable("a\r\n\t", one_line=True) == r"a\r\n\t"
