"""Secret keys, crypto.subtle, key derivation, and hashes that take their input in steps."""

from tests.guest.node_agreement import assert_agrees, lines

PRELUDE = """
const c = require("crypto"), { subtle } = c, b = Buffer.from, HMAC = { name: "HMAC", hash: "SHA-256" };
const { Readable, promises: { pipeline } } = require("stream");
const key = (usages = ["sign", "verify"], algorithm = HMAC, open = algorithm === HMAC) =>
  subtle.importKey("raw", b("secret"), algorithm, open, usages);
const show = (k) => [k instanceof CryptoKey, `${k}`, k.type, k.extractable, k.usages, k.algorithm.hash, k.algorithm.length];
"""  # noqa: E501


async def agree(js, node, text):
    await assert_agrees(js, node, [f"(async () => {{ {PRELUDE} {line} }})()" for line in lines(text)])


async def test_subtle(js, node):
    await agree(js, node, """
        const k = await key(), s = await subtle.sign("hmac", k, b("m")); return [show(k), s, await subtle.verify(HMAC, k, s, b("m")), await subtle.verify(HMAC, k, s.slice(1), b("m"))]
        const k = await key(); return [await subtle.exportKey("raw", k), Object.entries(await subtle.exportKey("jwk", k)).sort()]
        return show(await subtle.importKey("jwk", { kty: "oct", k: "YWJj", alg: "HS256" }, HMAC, false, ["verify"]))
        return subtle.importKey("jwk", { kty: "oct", k: "YWJj", alg: "HS512" }, HMAC, false, ["verify"])
        return show(await subtle.generateKey({ name: "HMAC", hash: { name: "SHA-512" } }, true, ["sign"]))
        return subtle.exportKey("raw", await key(["sign"], HMAC, false))
        return subtle.sign("HMAC", await key(["verify"]), b("m"))
        return subtle.sign("HMAC", await key(), "text")
        return subtle.importKey("raw", b(""), HMAC, false, ["sign"])
        return key([])
        return key(["encrypt"])
        return key(["sign"], "HMAC")
        return new CryptoKey()
        return subtle.deriveBits({ name: "PBKDF2", hash: "SHA-1", salt: b("s"), iterations: 9 }, await key(["deriveBits"], "PBKDF2"), 264)
        return subtle.exportKey("raw", await subtle.deriveKey({ name: "HKDF", hash: "SHA-384", salt: b(""), info: b("i") }, await key(["deriveKey"], "HKDF"), HMAC, true, ["sign"]))
    """)  # fmt: skip  # noqa: E501


async def test_secret_keys_and_derivation(js, node):
    await agree(js, node, """
        const k = c.createSecretKey("6162", "hex"); return [k instanceof c.KeyObject, `${k}`, k.type, k.symmetricKeySize, k.export(), k.export({ format: "jwk" }), k.equals(c.createSecretKey(b("ab")))]
        return [c.createSecretKey("secret"), await key(), c.KeyObject.from(await key())].map((k) => c.createHmac("sha1", k).update("m").digest("hex"))
        return c.createSecretKey(1)
        return c.generateKeySync("hmac", { length: 100 }).symmetricKeySize
        return c.hkdfSync("sha256", "key", "salt", "info", 70)
        return c.hkdfSync("sha256", "key", "salt", "info", 9000)
        return c.scryptSync("password", "salt", 20, { N: 64 })
        return c.scryptSync("password", "salt", 20, { N: 63 })
        return c.scryptSync("password", "salt", 20, { N: 2 ** 20 })
    """)  # fmt: skip  # noqa: E501


async def test_hashes_as_streams(js, node):
    await agree(js, node, """
        const h = c.createHash("md5"); await pipeline(Readable.from(["a", "b"]), h); return h.digest("hex")
        const h = c.createHash("md5").setEncoding("hex"); h.write("a"); h.end("b"); return h.read()
        return Readable.from(["a", "b"]).pipe(c.createHmac("sha256", "k")).toArray()
        return pipeline(Readable.from(["a"]), c.createHash("sha1", { encoding: "hex" }), (s) => s.toArray())
    """)  # fmt: skip


async def test_long_input_in_uneven_steps(js, node):
    await agree(js, node, """
        const data = b(c.hash("sha512", "seed").repeat(600)), out = []; for (const name of ["md5", "sha1", "sha224", "sha256", "sha384", "sha512", "sha3-256"]) for (const end of [0, 54, 55, 56, 63, 110, 111, 112]) for (const h of [c.createHash(name), c.createHmac(name, "k".repeat(2 * end))]) out.push(h.update("x").update(data).update(data).update(data.subarray(0, end)).copy?.().digest("hex"), h.digest("hex")); return out
    """)  # fmt: skip  # noqa: E501
