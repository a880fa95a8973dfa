"""Deep equality where a shortcut, or state in private fields, could hide a difference."""

from tests.guest.node_agreement import assert_agrees, lines

# Each makes one value for `x` false, and a slightly different one for `x` true.
PLATFORM_MAKERS = """
    new Blob([x ? "a" : "bc"])
    require("crypto").createSecretKey(Buffer.from(x ? "a" : "b"))
    new Response(null, { status: x ? 404 : 200 })
    new Request(`http://a.test/${x}`)
    ((form) => (form.set("a", x), form))(new FormData())
    x ? AbortSignal.abort() : new AbortController().signal
    new TextDecoder(x ? "utf-16le" : "utf-8")
"""
MAKERS = """
    Object.assign(new Uint8Array(20000), x && { a: 1 })
    Object.assign(Array(100).fill(0), x && { a: 1 })
    Object.assign(Array(100).fill(0), x && { 99: -0 })
    Object.assign(Array(100).fill(0), x && { 99: "0" })
    Object.assign(Array(100).fill(undefined, x ? 1 : 0), x && { a: 1 })
    Array.from({ length: 100 }, (_, i) => ({ i: x && i === 50 ? -1 : i }))
    new Proxy(Object.assign(Array(100).fill(0), x && { a: 1 }), {})
    new Set(x ? [{ a: "1" }, { a: undefined }, { a: "" }] : [{ a: 0 }, { a: null }, { a: true }])
    new Set(x ? [{ a: "0x10" }, { a: "b" }, [NaN]] : [[NaN], { a: "b" }, { a: 16n }])
    new Map([[x ? "1" : 1, 2], [{ k: 1 }, x ? "3" : 3]])
"""
VERDICTS = """((names, make) => names.flatMap((name) => [false, true].map((x) => {
  try { return require("assert")[name](make(false), make(x)) ?? "equal" } catch (error) { return error.code }
})))"""


async def test_the_verdicts_are_nodes(js, node):
    """Loosely, Node finds any two instances of a platform class equal. We do not."""
    cases = [(["deepEqual", "deepStrictEqual"], maker) for maker in lines(MAKERS)]
    cases += [(["deepStrictEqual"], maker) for maker in lines(PLATFORM_MAKERS)]
    await assert_agrees(js, node, [f"{VERDICTS}({names}, (x) => {maker})" for names, maker in cases])
