import random

from tests.guest.node_agreement import assert_agrees, lines, literal

ENCODINGS = ["utf8", "UTF-8", "utf16le", "ucs2", "latin1", "binary", "ascii", "hex", "base64", "base64url"]
PIECES = [*"abfAF019+/-_= \n\0gé€ÿĀ", "😀", "\ud800", "\udc00", "\ufeff", "YWJj", "00ff"]
BYTES = b"\x00\x01aab\x7f\x80\x90\xa0\xbf\xc2\xd8\xdc\xe0\xed\xef\xbb\xf0\xf4\xff"
ODD_INDEXES = ["undefined", "-1", "-100", "100", "1.5", "NaN", "null"]


def text(rng, longest=8):
    return literal("".join(rng.choices(PIECES, k=rng.randint(0, longest))))


def data(rng, longest=10, alphabet=BYTES):
    return literal(bytes(rng.choices(alphabet, k=rng.randint(0, longest))))


def indexes(rng, most):
    picks = [rng.choice(ODD_INDEXES) if rng.random() < 0.15 else str(rng.randint(0, 6)) for _ in range(most)]
    return "".join(f"{pick}, " for pick in picks[: rng.randint(0, most)])


def changing(buffer, call):
    return f"(b => [b.{call}, b])({buffer})"


async def test_encodings_agree_with_node(js, node):
    rng = random.Random(1)
    sources = []
    for _ in range(400):
        encoding = literal(rng.choice(ENCODINGS))
        longest = rng.choice([4, 8, 8, 150])
        sources += [
            f"Buffer.from({text(rng, longest)}, {encoding})",
            f"Buffer.byteLength({text(rng)}, {encoding})",
            f"{data(rng, longest)}.toString({encoding}, {indexes(rng, 2)})",
            changing("Buffer.alloc(8)", f"write({text(rng)}, {indexes(rng, 2)} {encoding})"),
        ]
    await assert_agrees(js, node, sources)


async def test_searching_and_copying_agree_with_node(js, node):
    rng = random.Random(2)
    sources = []
    for _ in range(250):
        needle = rng.choice([data(rng, 3, b"ab"), '"ab"', '"a"', '""', "97", "353", "-159"])
        method = rng.choice(["indexOf", "lastIndexOf", "includes"])
        filler = rng.choice([data(rng, 3), text(rng, 2), "257", "true"])
        sources += [
            f"{data(rng, 12, b'ab')}.{method}({needle}, {indexes(rng, 1)})",
            f"{data(rng, 6, b'ab')}.compare({data(rng, 6, b'ab')}, {indexes(rng, 4)})",
            f"{data(rng)}.slice({indexes(rng, 2)})",
            f"Buffer.concat([{data(rng, 3)}, {data(rng, 3)}], {indexes(rng, 1)})",
            f"(t => [{data(rng)}.copy(t, {indexes(rng, 3)}), t])(Buffer.alloc(5))",
            changing("Buffer.alloc(7, 1)", f"fill({filler}, {indexes(rng, 2)})"),
            changing(data(rng, 16), f"swap{rng.choice([16, 32, 64])}()"),
        ]
    await assert_agrees(js, node, sources)


async def test_numbers_agree_with_node(js, node):
    rng = random.Random(3)
    sized = ["Int16", "UInt16", "Int32", "Uint32", "Float", "Double", "BigInt64", "BigUInt64", "Int", "UInt"]
    names = ["Int8", "UInt8", *(name + order for name in sized for order in ("LE", "BE"))]
    sources = []
    for name in names * 25:
        offset = rng.choice([0, 0, 1, 2, 3, 9, -1, 1.5])
        width = rng.randint(0, 7) if name[:-2] in ("Int", "UInt") else ""
        value = rng.choice([-1, 1]) * 2 ** rng.choice(
            [0, 7, 8, 15, 16, 23, 31, 32, 40, 47, 63, 64]
        ) - rng.randint(0, 1)
        number = f"{value}n" if "Big" in name else rng.choice([value, value, -1.5, 2.5])
        sources += [
            f"{literal(rng.randbytes(rng.choice([3, 10, 10])))}.read{name}({offset}, {width})",
            changing("Buffer.alloc(10)", f"write{name}({number}, {offset}, {width})"),
        ]
    await assert_agrees(js, node, sources)


async def test_the_rest_agrees_with_node(js, node):
    sources = r"""
        [Buffer.from([257, -1, "3", 1.9]), Buffer.from(new Uint16Array([258])), Buffer.from({length: 2, 0: 7})]
        [Buffer.from(new String("hi")), Buffer.from({[Symbol.toPrimitive]: () => "hi"}), Buffer.of(1, 2)]
        [Buffer.from(JSON.parse(JSON.stringify(Buffer.from("hi")))), Buffer.from("a", ""), Buffer.from("a", 3)]
        (a => (Buffer.from(a.buffer, 1, 2).fill(9), Buffer.from(a).fill(5), a))(new Uint8Array(4))
        (b => (b.slice(1).fill(1), b.subarray(2).fill(2), [b, b.map(x => x), b.filter(x => x)]))(Buffer.alloc(3))
        Buffer.from(new ArrayBuffer(2), 3)
        Buffer.from(new ArrayBuffer(2), 1, 2)
        Buffer.from(5)
        Buffer.alloc(2).readUInt8("0")
        Buffer.alloc(2).readUIntBE(undefined, 1)
        (b => [b.writeInt16BE(-2), b.readUInt16LE(), b])(Buffer.alloc(2))
        Buffer.from({})
        Buffer.from(null)
        Buffer.from("a", "utf-9")
        Buffer.from("a").toString("constructor")
        Buffer.from("a").toString(null)
        Buffer.alloc(-1)
        Buffer.alloc("1")
        Buffer.alloc(2, "zz", "hex")
        [Buffer.alloc(5, "aGk=", "base64"), Buffer.alloc(2.5), new Buffer("hi"), Buffer(2)]
        Buffer.concat(["a"])
        Buffer.concat("a")
        Buffer.copyBytesFrom(new Uint16Array([1, 2, 3]), 1, 1)
        [Buffer.byteLength(new Uint32Array(2)), Buffer.byteLength(new ArrayBuffer(3)), Buffer.byteLength("é", "x")]
        [Buffer.isBuffer(new Uint8Array(1)), Buffer.isEncoding("HEX"), Buffer.isEncoding(""), Buffer.name]
        [`${Buffer.from("é")}`, Object.prototype.toString.call(Buffer.alloc(0)), Buffer.alloc(0).constructor === Buffer]
        ["b", "ab", "a", ""].map(s => Buffer.from(s)).sort(Buffer.compare)
        [0, 1, 2].map(n => Buffer.alloc(99, 1).compare(Buffer.alloc(99, 1).fill(n, 98)))
        [127, 128, 129, 300].flatMap((a, _, sizes) => sizes.flatMap(b => [0, 1, 2].map(n => Buffer.alloc(a, 1).compare(Buffer.alloc(b, 1).fill(n, b - 1)))))
        Buffer.from("a").equals("a")
        Buffer.from("a").indexOf({})
        (b => [b.indexOf("b", "utf16le"), b.lastIndexOf("b", "utf16le")])(Buffer.from("\u6200\0b\u6200\0", "ucs2"))
        [0, 1025, 1026, 1027, 3078, 3079, 8998].map(n => Buffer.alloc(9000).fill("ab", n, n + 2).indexOf("ab"))
        [0, 5918, 5919, 7971, 7972, 8998].map(n => Buffer.alloc(9000).fill("ab", n, n + 2).lastIndexOf("ab"))
        [0, 50, 51, 60].map(n => require("util").inspect(Buffer.alloc(n, 171)))
        (({isUtf8, isAscii}) => [[97], [195, 169], [195]].map(b => [isUtf8, isAscii].map(f => f(Buffer.from(b)))))(require("buffer"))
        (b => Promise.all([b.size, b.type, b.text(), b.slice(-2).arrayBuffer()]))(new Blob(["é", new Blob([1]), Buffer.of(33)], {type: "A/B"}))
        ["native", "transparent"].map(endings => new Blob(["a\r\nb\r"], {endings}).size)
        new Blob([], {endings: "dos"})
        require("util").inspect(new Blob(["ab"]))
        (f => [f.name, f.lastModified, f.size, f instanceof Blob])(new File(["a"], "a.txt", {lastModified: 5}))
    """  # noqa: E501
    await assert_agrees(js, node, lines(sources))


async def test_unsafe_allocation_is_zeroed_and_shares_no_memory(js):
    assert await js("Buffer.allocUnsafe(64)") == bytes(64)
    assert await js("[Buffer.allocUnsafe(64), Buffer.from('é')].map(b => b.buffer.byteLength)") == [64, 2]
