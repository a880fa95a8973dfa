import gzip
import hashlib
import random
import uuid
import zlib

import pytest

from computerd.errors import GuestError
from computerd.isolate.natives import compression
from tests.guest.node_agreement import assert_agrees, lines, literal


def using(module, sources):
    return [f"(({module}) => {source})(require('node:{module}'))" for source in sources]


async def test_every_hash_agrees_with_node(js, node):
    sources = []
    for name in [*await js("require('crypto').getHashes()"), "SHA256", "sha-256", "RSA-SHA1"]:
        sources += [
            f"crypto.createHash('{name}').update('é').update('ff', 'hex').update(Int16Array.of(1)).digest()",
            f"crypto.hash('{name}', '')",
        ]
        if not name.startswith("shake"):
            sources += [
                f"crypto.createHmac('{name}', 'k'.repeat(200)).update('text').digest('base64url')",
                f"crypto.pbkdf2Sync('password', 'salt', 3, 70, '{name}')",
            ]
    sources += lines("""
        (h => [h.copy().update("b").digest("hex"), h.digest("hex")])(crypto.createHash("md5").update("a"))
        (h => [h.digest(), h.digest()])(crypto.createHash("md5"))
        (h => [h.digest("hex"), h.digest("hex")])(crypto.createHmac("md5", Buffer.alloc(0)))
        ((b, h = crypto.createHash("md5").update(b)) => (b.fill(1), h.digest()))(Buffer.alloc(3))
        Array(9000).fill("012345").reduce((h, s, i) => h.update(s + i), crypto.createHash("md5")).digest()
        crypto.createHash("shake128", {outputLength: 5}).digest()
        crypto.createHash("md5").update(1)
        crypto.createHmac("md5")
        crypto.pbkdf2Sync("a", "b", 0, 1, "sha1")
        require("util").promisify(crypto.pbkdf2)("a", "b", 1, 4, "sha1")
        [[1, 1], [1, 2]].map(([a, b]) => crypto.timingSafeEqual(Buffer.of(a), Buffer.of(b)))
        crypto.timingSafeEqual(Buffer.of(1), Buffer.of())
        crypto.subtle.digest({name: "sha-384"}, new DataView(new ArrayBuffer(9), 2))
        crypto.subtle.digest("MD5", Buffer.of())
        crypto.subtle.digest("SHA-1", "text")
        crypto.getRandomValues(new Float32Array(1))
        crypto.getRandomValues(new Uint8Array(65537))
        crypto.getRandomValues(new Uint8Array(65536)).length
        crypto.randomInt(3, 3)
        crypto.randomInt(1.5)
        crypto.randomBytes(-1)
        crypto.randomFillSync(Buffer.alloc(4), 2, 3)
        require("util").promisify(crypto.randomBytes)(3).then(b => [Buffer.isBuffer(b), b.length])
        require("util").promisify(crypto.randomInt)(5, 6)
    """)
    await assert_agrees(js, node, using("crypto", sources))


async def test_random_values_fill_their_range_and_no_more(js):
    ints, filled, view, identifier = await js("""
        import { randomInt, randomFillSync, randomUUID } from "node:crypto";
        const bytes = new Uint8Array(24);
        crypto.getRandomValues(new BigUint64Array(bytes.buffer, 8, 1));
        [Array.from({length: 300}, () => randomInt(-2, 3)), [...randomFillSync(new Uint32Array(4), 1, 2)],
         bytes, randomUUID()]
    """)
    assert set(ints) == {-2, -1, 0, 1, 2}
    assert [bool(word) for word in filled] == [False, True, True, False]
    assert [any(view[start : start + 8]) for start in (0, 8, 16)] == [False, True, False]
    assert uuid.UUID(identifier).version == 4


async def test_zlib_agrees_with_node(js, node):
    text = b"to be or not to be " * 9
    packed = gzip.compress(text, mtime=0)
    inputs = [
        packed,
        packed * 2,
        packed + bytes(9),
        packed + b"junk",
        packed[:-9],
        packed[:-1] + b"\1",
        b"",
        b"plain",
    ]
    inputs += [zlib.compress(text), zlib.compress(text) + b"junk", zlib.compress(text, wbits=-15)]
    methods = ["gunzip", "inflate", "inflateRaw", "unzip"]
    sources = [f"zlib.{method}Sync({literal(data)})" for data in inputs for method in methods]
    sources += [
        f"zlib.gunzipSync({literal(packed * 2)}, {{maxOutputLength: {len(text) * 2 - n}}})" for n in (0, 1)
    ]
    sources += [f"zlib.gunzipSync({literal(packed[:-8])}, {{finishFlush: zlib.constants.Z_SYNC_FLUSH}})"]
    sources += lines("""
        zlib.gzipSync("abc").subarray(0, 10)
        [0, 1, 9].map(level => zlib.inflateRawSync(zlib.deflateRawSync("éééé", {level, windowBits: 8})))
        (o => zlib.inflateSync(zlib.deflateSync("abcabc", o), o))({dictionary: Buffer.from("abc")})
        (o => zlib.inflateRawSync(zlib.deflateRawSync("abcabc", o), o))({dictionary: Buffer.from("abc")})
        zlib.inflateSync(zlib.deflateSync("abcabc", {dictionary: Buffer.from("abc")}))
        zlib.inflateSync(zlib.deflateSync("abc", {dictionary: Buffer.of(1)}), {dictionary: Buffer.of(2)})
        zlib.gzipSync("a", {level: 10})
        zlib.gzipSync(1)
        require("util").promisify(zlib.gzip)("abc").then(require("util").promisify(zlib.unzip))
        new Promise(done => zlib.gunzip("plain", e => done([e.code, e.errno, e.message])))
        [zlib.crc32("abc"), zlib.crc32("c", zlib.crc32("ab"))]
    """)
    await assert_agrees(js, node, using("zlib", sources))


def test_compressed_bytes_are_the_same_on_every_host():
    """A log can hold what a cell did with these bytes, so a change here breaks replay."""
    rng = random.Random(1)
    data = b"".join(rng.choices([rng.randbytes(rng.randint(1, 9)) for _ in range(500)], k=30_000))
    packed = [compression.compress(data, "gzip", 15, None, 1 << 20, level, 8, 0) for level in range(10)]
    assert all(gzip.decompress(each) == data for each in packed)
    assert hashlib.md5(b"".join(packed)).hexdigest() == "dde0e87391d326a16c7a29b588797a1c"


def test_gzip_members_may_end_anywhere_in_a_large_input():
    rng = random.Random(2)
    members = [rng.randbytes(rng.choice([0, 9, 16_361, 40_000])) for _ in range(40)]
    packed = b"".join(gzip.compress(member, 0) for member in members)
    whole = b"".join(members)
    assert compression.decompress(packed, "auto", 15, None, len(whole), False) == whole
    with pytest.raises(GuestError, match="larger than"):
        compression.decompress(packed, "auto", 15, None, len(whole) - 1, False)


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("require('zlib').zstdCompressSync('a')", "zlib.zstdCompressSync"),
        ("require('crypto').createCipheriv()", "crypto.createCipheriv"),
        ("require('crypto').createHash('ripemd160')", "ripemd160"),
        ("crypto.subtle.encrypt()", "crypto.subtle.encrypt"),
        ("crypto.subtle.generateKey({ name: 'AES-GCM' })", "AES-GCM"),
    ],
)
async def test_what_is_missing_names_itself(repl, code, name):
    assert name in (await repl.eval(code)).error.message
