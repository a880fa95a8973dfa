"""Web streams, bodies as streams, FormData and data: URLs."""

from tests.guest.node_agreement import assert_agrees, lines

PRELUDE = """
const all = async (stream) => { const chunks = []; for await (const c of stream) chunks.push(c); return chunks };
const bytes = (text) => new TextEncoder().encode(text);
const from = (...chunks) => ReadableStream.from(chunks);
const post = (body, more) => new Request("http://a.test/", { method: "POST", body, duplex: "half", ...more });
const fields = (form) => Promise.all([...form].map(async ([k, v]) => [k, v.name, v.type, await v.text?.() ?? v]));
const parse = (text, type) => new Response(text, { headers: { "content-type": type } }).formData().then(fields);
const f = new FormData();
f.append("a", "1\\n2"); f.append('é"', new Blob(["x\\r\\n--"], { type: "a/b" })); f.append("a", "");
f.append("file", new File(["é"], "n.txt")); f.append("named", new Blob([]), 'r"é.bin');
"""  # noqa: E501


async def agree(js, node, text):
    await assert_agrees(js, node, [f"(async () => {{ {PRELUDE} {line} }})()" for line in lines(text)])


async def test_text_and_compression_streams(js, node):
    await agree(js, node, r"""
        return all(from("a\ud83d", "\ude00", "", "\ud83d").pipeThrough(new TextEncoderStream()))
        return all(from(Buffer.of(0xef, 0xbb), Buffer.of(0xbf, 0xc3), Buffer.of(0xa9, 0xc3)).pipeThrough(new TextDecoderStream()))
        return all(from(Buffer.of(0xc3)).pipeThrough(new TextDecoderStream("utf-8", { fatal: true })))
        return all(from("text").pipeThrough(new TextDecoderStream()))
        return new CompressionStream("zip")
        return new Response(new Blob(["ab".repeat(1e5)]).stream().pipeThrough(new CompressionStream("gzip")).pipeThrough(new DecompressionStream("gzip"))).text()
        return `${require("zlib").inflateRawSync(await new Response(from("a", bytes("b")).pipeThrough(new CompressionStream("deflate-raw"))).bytes())}`
        return all(from(bytes("not deflate")).pipeThrough(new DecompressionStream("deflate")))
        return all(from(require("zlib").gzipSync("abc").subarray(0, 14)).pipeThrough(new DecompressionStream("gzip")))
    """)  # fmt: skip  # noqa: E501


async def test_bodies_as_streams(js, node):
    await agree(js, node, """
        const r = new Response("hi"); return [r.body === r.body, r.bodyUsed, await all(r.body), r.bodyUsed]
        const r = new Response("hi"); r.body; return [await r.text(), r.bodyUsed, r.body.locked]
        const r = new Response("hi"); await r.text(); return r.body.locked
        const r = new Response("hi"); r.body.getReader(); return r.text()
        const r = new Response("hi"); await r.body.cancel(); return r.bodyUsed
        const r = new Response(from(bytes("a"), bytes("b"))); return [await r.clone().text(), await r.text()]
        const r = new Response("abc").body.getReader({ mode: "byob" }); return [await r.read(new Uint8Array(9)), (await r.read(new Uint8Array(9))).done]
        return [new Response().body, await all(new Response("").body), await all(new Blob([]).stream())]
        return new Response(from("text")).text()
        return new Response(new ReadableStream({ pull() { throw new RangeError() } })).text()
        return new Response((async function* () { yield "é"; yield Buffer.from("b") })()).text()
        return new Response(require("stream").Readable.from(["a", "b"])).text()
        const s = from(); s.getReader(); return new Response(s)
        return post(from(), { duplex: undefined })
        const r = post(from(bytes("a")), { cache: "no-store" }), c = r.clone(); return [await new Request(r).text(), r.bodyUsed, await c.text(), c.cache, c.mode, [...c.headers]]
    """)  # fmt: skip  # noqa: E501


async def test_form_data(js, node):
    await agree(js, node, r"""
        return fields(f)
        class Own extends FormData { entries() { return [...this.keys()] } } const o = new Own(); o.set("k", 1); return o.entries()
        f.set("a", 3); f.set("z", null); f.delete("file"); return [[...f.keys()], f.getAll("a"), f.get("no"), f.has("z")]
        return f.append("a", "text", "name.txt")
        const r = post(f); return (await r.text()).replaceAll(r.headers.get("content-type").split("=")[1], "B")
        return fields(await post(f).formData())
        return parse("a=1&b=%C3%A9+x&a=2", "application/x-www-form-urlencoded; charset=utf-8")
        return parse('--b\r\ncontent-disposition: form-data; name="a"; filename="f"\r\n\r\nx\r\n--b--', 'multipart/form-data; boundary="b"')
        return parse('--b\r\ncontent-disposition: form-data; name="a"\r\n\r\ncut', "multipart/form-data; boundary=b")
        return parse("{}", "application/json")
    """)  # fmt: skip  # noqa: E501


async def test_data_urls(js, node):
    urls = [
        ",",
        ",a%20%ffé#x",
        "Text/HTML; Charset=UTF-8,<p>?q",
        ";base64,aG k",
        "a/b;base64,a",
        "none",
        ";a=b,",
    ]
    show = "async (r) => [r.status, r.url, [...r.headers], await r.bytes()]"
    await assert_agrees(js, node, [f"fetch('data:{url}').then({show})" for url in urls])
