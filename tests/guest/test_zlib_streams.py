"""zlib's streams and Brotli, and streams of all kinds that stay open across a restart."""

import gzip
import hashlib
import random
import zlib

import brotli
import pytest

from computerd.isolate.natives import deflate_steps
from tests.guest.node_agreement import assert_agrees, lines

PRELUDE = """
const z = require("zlib"), { Readable, Transform, promises: { pipeline } } = require("stream"), { once } = require("events");
const through = (chunks, ...streams) => pipeline(Readable.from(chunks), ...streams, (s) => s.toArray()).then(Buffer.concat);
const bytewise = (bytes) => Array.from(bytes, (byte) => Buffer.of(byte));
const text = "hello, hello, hello", dictionary = Buffer.from("hello, "), gz = z.gzipSync(text);
const quality = (level) => ({ params: { [z.constants.BROTLI_PARAM_QUALITY]: level } });
"""  # noqa: E501


async def test_against_node(js, node):
    cases = lines("""
        return through(["a", "b"], z.createGzip(), z.createUnzip())
        return through([], new z.Deflate(), z.Inflate())
        return through(bytewise(z.deflateSync(text, { dictionary })), z.createInflate({ dictionary }))
        return z.inflateRawSync(await through([text], z.createDeflateRaw({ dictionary, level: 9 })), { dictionary })
        return through([z.deflateSync(text, { dictionary })], z.createInflate())
        return through(bytewise(Buffer.concat([gz, gz])), z.createGunzip())
        return through([Buffer.concat([gz, gz, Buffer.alloc(9)])], z.createGunzip())
        return through([Buffer.concat([gz, Buffer.from("junk")])], z.createGunzip())
        return through([gz.subarray(0, -3)], z.createGunzip())
        return through([gz.subarray(0, -3)], z.createGunzip({ finishFlush: z.constants.Z_SYNC_FLUSH }))
        return through([gz.fill(1, gz.length - 6)], z.createGunzip()).catch((e) => [e.message, e.errno])
        return through([text], z.createGunzip()).catch((e) => [e.message, e.code])
        return through([], z.createGunzip())
        const s = z.createInflateRaw(), packed = z.deflateRawSync(text); s.write(Buffer.concat([packed, gz])); s.resume(); await once(s, "end"); return s.bytesWritten - packed.length
        const s = z.createGzip(); s.write(text); await new Promise((done) => s.flush(done)); return z.gunzipSync(s.read(), { finishFlush: 2 })
        const s = z.createDeflate(); s.write(text); await new Promise((done) => s.params(0, 0, done)); s.end("stored"); return Buffer.concat(await s.toArray()).includes("stored")
        return through(["a", "b"], z.createGzip({ flush: 2 }), z.createGunzip())
        const s = z.createGunzip(); s.end(z.gzipSync(Buffer.alloc(2e7))); await once(s, "readable"); const held = s.readableLength; let size = 0; for await (const c of s) size += c.length; return [held < 1e6, size]
        const plain = Buffer.from(Array.from({ length: 2e5 }, (_, i) => i * i).join()), slow = () => new Transform({ transform: (c, _, done) => setImmediate(done, null, c) }), small = (b) => Array.from({ length: b.length / 5e4 + 1 }, (_, i) => b.subarray(i * 5e4, i * 5e4 + 5e4)); return [await through(small(z.gzipSync(plain)), z.createGunzip(), slow()), await through(small(plain), z.createBrotliCompress(quality(2)), slow(), z.createBrotliDecompress(), slow())].map((b) => b.equals(plain))
        return [z.createGzip() instanceof z.Gzip, z.createGzip() instanceof Transform, z.createGzip() instanceof z.Gunzip]
        return z.createGzip({ level: 10 })
        function Old() { z.Inflate.call(this) } require("util").inherits(Old, z.Inflate); class New extends z.Deflate {} return through([text], new New(), new Old())
        return z.createGunzip()._processChunk(gz, z.constants.Z_FINISH)
        const s = z.createGunzip(), out = Buffer.alloc(9); s._handle.writeSync(0, gz, 0, gz.length, out, 2, 5); return out
        return [z.brotliCompressSync(text), z.brotliCompressSync(""), z.brotliCompressSync(text, quality(1))]
        return require("util").promisify(z.brotliDecompress)(z.brotliCompressSync(text))
        return z.brotliDecompressSync(Buffer.from(text))
        return z.brotliDecompressSync(z.brotliCompressSync(text).subarray(0, 5))
        return z.brotliDecompressSync(z.brotliCompressSync(Buffer.alloc(1e6), quality(1)), { maxOutputLength: 999999 })
        return z.brotliCompressSync(text, { params: { 99: 1 } })
        return Promise.all([0, 1, 2, 5, 11].map((q) => through(["", "a", "b", text, " the world ", text], z.createBrotliCompress({ ...quality(q), flush: 1 }), z.createBrotliDecompress())))
        return through(bytewise(z.brotliCompressSync(text)), z.createBrotliDecompress())
    """)  # noqa: E501
    await assert_agrees(js, node, [f"(async () => {{ {PRELUDE} {line} }})()" for line in cases])


def mixed(chance, parts):
    makers = [chance.randbytes, bytes, lambda size: bytes(chance.choices(b"abc,\n0123", k=size))]
    return b"".join(
        chance.choice(makers)(chance.choice([1, 300, 20_000])) * chance.choice([1, 1, 20])
        for _ in range(parts)
    )


@pytest.mark.parametrize("seed", range(8))
def test_inflating_can_stop_at_any_byte(seed):
    chance = random.Random(seed)
    plain = mixed(chance, 20)
    deflater = zlib.compressobj(seed, wbits=31, memLevel=chance.randint(1, 9), strategy=seed % 5)
    rest = deflater.compress(plain) + deflater.flush()
    state, output, status = None, bytearray(), ""
    while status != "complete":
        piece = rest[: chance.choice([0, 1, 2, 7, 100, 3000])]
        more, used, state, status = deflate_steps.inflate("auto", 15, None, state, piece)
        output += more
        rest = rest[used:]
    assert (output == plain, rest) == (True, b"")


async def test_open_streams_and_hashes_survive_a_failed_cell_and_a_restart(start_daemon):
    daemon = start_daemon()
    opening = """
        const z = require("zlib"), plain = Buffer.from(Array.from({ length: 1e5 }, (_, i) => i * i).join());
        const fast = { params: { [z.constants.BROTLI_PARAM_QUALITY]: 2 } };
        const jobs = [
          [z.createGzip(), plain], [z.createBrotliCompress(fast), plain], [require("crypto").createHash("sha256"), plain],
          [z.createGunzip(), z.gzipSync(plain)], [z.createBrotliDecompress(), z.brotliCompressSync(plain, fast)],
        ];
        const outputs = jobs.map(([stream]) => stream.toArray());
        for (const [stream, input] of jobs) await new Promise((done) => stream.write(input.subarray(0, 99999), done));
        const reader = new Blob([z.gzipSync(plain)]).stream().pipeThrough(new DecompressionStream("gzip")).getReader();
        let size = (await reader.read()).value.length;
        const salt = require("crypto").randomBytes(9), hash = require("crypto").createHash("sha1").update(salt);
        const finish = async () => {
          for (const [stream, input] of jobs) stream.end(input.subarray(99999));
          for (let step; !(step = await reader.read()).done; ) size += step.value.length;
          return [hash.update("x").digest("hex"), size, ...(await Promise.all(outputs)).map((chunks) => Buffer.concat(chunks))];
        };
        salt
    """  # noqa: E501
    async with daemon.connect() as client:
        repl = client.workspace("w").repl("main")
        salt = (await repl.eval(opening)).value
        assert (await repl.eval("await finish(); throw new Error('undone')")).error.message == "undone"
    async with daemon.restart().connect() as client:
        repl = client.workspace("w").repl("main")
        assert (await repl.eval("size += (await reader.read()).value.length")).error is None
    daemon.stop()
    assert daemon.images()
    async with daemon.start().connect() as client:
        result = await client.workspace("w").repl("main").eval("await finish()")
    plain = ",".join(str(i * i) for i in range(100_000)).encode()
    salted, size, gzipped, packed, digest, *inflated = result.value
    assert salted == hashlib.sha1(salt + b"x").hexdigest()
    assert (size, digest) == (len(plain), hashlib.sha256(plain).digest())
    assert {gzip.decompress(gzipped), brotli.decompress(packed), *inflated} == {plain}
