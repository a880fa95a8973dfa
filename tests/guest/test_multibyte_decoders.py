"""TextDecoder's Chinese, Japanese and Korean encodings, against Node."""

import random
from itertools import pairwise

from tests.guest.node_agreement import assert_agrees, literal

ENCODINGS = ["gbk", "gb18030", "big5", "euc-jp", "iso-2022-jp", "shift_jis", "euc-kr"]
STRAY = [
    b"\x1b(B",
    b"\x1b(J",
    b"\x1b(I",
    b"\x1b$B",
    b"\x1b$@",
    b"\x1b",
    b"\n",
    b"\\~",
    b"\x81\x30",
    b"\x8f",
    b"\x80",
]
IN_CHUNKS = """((decoder, ...chunks) =>
  [...chunks.map((chunk) => decoder.decode(chunk, { stream: true })), decoder.decode()].join("|"))"""


async def test_labels(js, node):
    labels = [
        *ENCODINGS,
        "SJIS",
        " windows-31j",
        "gb2312",
        "big5-hkscs",
        "ks_c_5601-1987",
        "cp932",
        "iso-2022-kr",
    ]
    await assert_agrees(js, node, [f"new TextDecoder({literal(label)}).encoding" for label in labels])


async def test_every_pair_of_bytes(js, node):
    pairs = "Uint8Array.from({ length: 3 << 15 }, (_, i) => [128 + i / 768, i / 3, 10][i % 3])"
    text = "require('crypto').hash('md5', new TextDecoder(name).decode(pairs))"
    await assert_agrees(js, node, [f"((pairs) => {ENCODINGS}.map((name) => {text}))({pairs})"])


async def test_text_with_faults_in_chunks(js, node):
    chance = random.Random(1)
    sources = []
    for name in ENCODINGS * 100:
        good = ["日本語 abc 中文한글ｶﾅ😀"[chance.randrange(9) :].encode(name, "ignore") for _ in range(2)]
        data = b"".join(chance.sample([*good, *chance.sample([*STRAY, chance.randbytes(2)], 2)], 3))
        cuts = [0, *sorted(chance.choices(range(len(data)), k=3)), len(data)]
        chunks = ", ".join(literal(data[start:end]) for start, end in pairwise(cuts))
        sources.append(
            f"{IN_CHUNKS}(new TextDecoder('{name}', {{ fatal: {chance.choice('001')} }}), {chunks})"
        )
    await assert_agrees(js, node, sources)
