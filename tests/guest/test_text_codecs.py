import random

import pytest

from tests.guest.node_agreement import assert_agrees, lines, literal

PIECES = {
    "utf-8": [
        *(text.encode() for text in "aé€😀\ufeff"),
        *(bytes([b]) for b in b"\x80\x90\xa0\xc0\xe0\xed\xf0\xf4\xff"),
    ],
    "utf-16le": [b"a\0", b"\xff\xfe", b"\x3d\xd8", b"\x00\xde", b"\x3d\xd8\x00\xde", b"\xac\x20", b"\0"],
    "utf-16be": [b"\0a", b"\xfe\xff", b"\xd8\x3d", b"\xde\x00", b"\xd8\x3d\xde\x00", b"\x20\xac", b"\0"],
}


def chunks(rng, encoding):
    data = b"".join(rng.choices(PIECES[encoding], k=rng.randint(0, 6)))
    cuts = sorted(rng.randint(0, len(data)) for _ in range(rng.randint(0, 3)))
    return "[" + ", ".join(literal(data[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)) + "]"


async def test_streams_decode_as_in_node(js, node):
    rng = random.Random(1)
    sources = []
    for encoding in [*PIECES] * 250:
        options = literal({"fatal": rng.random() < 0.3, "ignoreBOM": rng.random() < 0.5})
        decoder = f"new TextDecoder('{encoding}', {options})"
        pieces = chunks(rng, encoding)
        sources += [
            f"(d => {pieces}.map(c => d.decode(c, {{stream: true}})).join('') + d.decode())({decoder})",
            f"(d => {pieces}.map(c => d.decode(c)))({decoder})",
        ]
    await assert_agrees(js, node, sources)


async def test_string_decoder_agrees_with_node(js, node):
    rng = random.Random(2)
    sources = []
    for encoding in ["utf8", "utf8", "utf16le", "base64", "base64url", "hex", "latin1"] * 50:
        pieces = chunks(rng, "utf-16le" if encoding == "utf16le" else "utf-8")
        decoder = f"new (require('string_decoder').StringDecoder)('{encoding}')"
        sources.append(f"(d => {pieces}.map(c => d.write(c)).join('') + d.end())({decoder})")
    await assert_agrees(js, node, sources)


async def test_single_byte_encodings_agree_with_node(js, node):
    labels = [
        "l2",
        "cyrillic",
        "greek",
        "hebrew",
        "iso-8859-15",
        "koi8-r",
        "mac",
        "cp1250",
        "cp1251",
        "cp1256",
    ]
    every_byte = "Uint8Array.from({length: 256}, (_, i) => i)"
    sources = [
        f"(d => [d.encoding, d.decode({every_byte})])(new TextDecoder(' {label}'))" for label in labels
    ]
    await assert_agrees(js, node, sources)


async def test_latin1_means_windows_1252(js):
    code = (
        "const d = new TextDecoder('Latin1'); [d.encoding, d.decode(Uint8Array.of(0x80, 0x81, 0x93, 0xe9))]"
    )
    assert await js(code) == ["windows-1252", "€\x81“é"]


async def test_the_rest_agrees_with_node(js, node):
    sources = r"""
        [undefined, null, 1, "\ud800a\udc00", "é".repeat(40)].map(s => new TextEncoder().encode(s))
        [0, 1, 2, 3, 4, 5, 6, 7, 8].map(n => new Uint8Array(n)).map(b => [new TextEncoder().encodeInto("a😀é", b), b])
        new TextDecoder().decode(new DataView(Uint8Array.of(97, 98, 99).buffer, 1, 1))
        new TextDecoder().decode(new Uint16Array([0x6261]))
        new TextDecoder().decode("text")
        new TextDecoder().decode(Uint8Array.of(0xed, 0xa0), {stream: true})
        new TextDecoder("greek", {fatal: true}).decode(Uint8Array.of(0xff))
        new TextDecoder("nonsense")
        ["c080", "e08080", "eda080", "f4908080", "f8888080", "efbfbf", "2541c3a9"].map(h => `${Buffer.from(h, "hex")}`)
        [String(new TextDecoder()), String(new TextEncoder()), new TextDecoder("utf-16").encoding]
    """  # noqa: E501
    await assert_agrees(js, node, lines(sources))


async def test_a_held_back_byte_is_a_copy(js):
    code = """
        const d = new TextDecoder(), chunk = Buffer.of(0xc3);
        d.decode(chunk, {stream: true});
        chunk[0] = 0xa9;
        d.decode(chunk)
    """
    assert await js(code) == "é"


@pytest.mark.parametrize("label", ["utf-32", "iso-2022-kr"])
async def test_an_encoding_that_the_web_lacks_is_refused(repl, label):
    error = (await repl.eval(f"new TextDecoder('{label}')")).error
    assert (error.name, error.code) == ("RangeError", "ERR_ENCODING_NOT_SUPPORTED")
    assert label in error.message
