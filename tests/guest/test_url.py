import random

import ada_url

from tests.guest.node_agreement import assert_agrees, lines, literal

PARTS = [
    "href",
    "origin",
    "protocol",
    "username",
    "password",
    "host",
    "hostname",
    "port",
    "pathname",
    "search",
    "hash",
]
SHOW = f"(u => [{literal(PARTS)}.map(part => u[part]), [...u.searchParams]])"
SCHEMES = [
    "http://",
    "HTTPS://",
    "ws:",
    "file://",
    "git://",
    "git:/",
    "mailto:",
    "blob:https://",
    "//",
    "",
    " ",
]
USERS = ["", "", "", "me@", "me:p w@", ":p:@", "a@b@"]
HOSTS = ["a.example", "A.Example", "bücher.example", "127.1", "[::1]", "[1:0::]", "", "a b", "localhost"]
PORTS = ["", "", "", ":80", ":443", ":", ":0", ":8080", ":99999"]
PIECES = [*"///\\ab.?#&=+%@:;'\"<{~*é😀\t\0", "..", "/./", "%2e", "%41", "%E2%82%AC", "\ud800", "x y"]
QUERY_PIECES = [*"aab&&==+ ?#!'()~*-_.é😀\0", "%20", "%2B", "%26", "%C3%A9", "\ud800"]


def soup(rng, pieces, longest):
    return "".join(rng.choices(pieces, k=rng.randint(0, longest)))


def url(rng):
    return "".join(map(rng.choice, (SCHEMES, USERS, HOSTS, PORTS, ["/", "/", ""]))) + soup(rng, PIECES, 6)


async def test_parsing_agrees_with_node(js, node):
    rng = random.Random(1)
    bases = ["undefined", '"https://u:p@base.example:8/a/b?q#h"', '"file:///a/b"', '"git://h/a"']
    sources = [f"{SHOW}(new URL({literal(url(rng))}, {rng.choice(bases)}))" for _ in range(800)]
    await assert_agrees(js, node, sources)


async def test_parts_are_cut_from_an_href_as_the_parser_would(js):
    rng = random.Random(2)
    texts = [url(rng).replace("\ud800", "") for _ in range(3000)] + [
        "git:/.//a",
        "git:///.//a",
        "git:/..//?#",
    ]
    parsed = {text: ada_url.URL(text) for text in texts if ada_url.check_url(text)}
    found = await js(f"{literal([*parsed])}.map(text => {SHOW}(new URL(text))[0])")
    assert found == [[getattr(each, part) for part in PARTS] for each in parsed.values()]


async def test_setters_agree_with_node(js, node):
    rng = random.Random(3)
    starts = [
        "https://u:p@a.example:8/a/b?q=1#h",
        "http://a.example",
        "file:///a",
        "git://h/a?",
        "mailto:a@b",
    ]
    values = {
        "protocol": SCHEMES,
        "host": [h + p for h in HOSTS if h for p in PORTS[2:-1]],
        "hostname": HOSTS,
    }
    values["port"] = ["", "80", "443", "8080x", "65536", "0"]
    sources = []
    for _ in range(600):
        part = rng.choice([part for part in PARTS if part != "origin"])
        value = url(rng) if part == "href" else rng.choice(values.get(part) or [soup(rng, PIECES, 4)])
        edit = f"u.searchParams, u.{part} = {literal(value)}"
        sources.append(f"(u => ({edit}, {SHOW}(u)))(new URL({literal(rng.choice(starts))}))")
    await assert_agrees(js, node, sources)


async def test_search_params_agree_with_node_and_stay_linked(js, node):
    rng = random.Random(4)
    sources = []
    for _ in range(400):
        steps = []
        for _ in range(4):
            name, value = literal(soup(rng, QUERY_PIECES, 1)), literal(soup(rng, QUERY_PIECES, 3))
            calls = [f"{method}({name}, {value})" for method in ("append", "append", "set", "has", "delete")]
            calls += [f"{method}({name})" for method in ("get", "getAll", "has", "delete")] + [
                "sort()",
                "size",
            ]
            steps.append(
                rng.choice([*(f"p.{call}" for call in calls), f"u.search = {value}", "u.hash = 1", "u.href"])
            )
        start = literal("https://a.example/?" + soup(rng, QUERY_PIECES, 10))
        sources += [
            f"((u, p = u.searchParams) => [{', '.join(steps)}, u.href, `${{p}}`, [...p]])(new URL({start}))",
            f"[...new URLSearchParams({literal(soup(rng, [*'a=&+%?', '%E2', '%82', '%AC', '%zz'], 8))})]",
        ]
    await assert_agrees(js, node, sources)


async def test_the_rest_agrees_with_node(js, node):
    sources = r"""
        [{a: [1, 2], b: null}, [["a", 1]], new Map([[1, 2]]), new URLSearchParams("a=1"), 5].map(i => `${new URLSearchParams(i)}`)
        new URLSearchParams([["a"]])
        new URLSearchParams(["ab"])
        new URLSearchParams().append("a")
        (p => [[...p.keys()], [...p.values()], Object.fromEntries(p), Object.keys(p)])(new URLSearchParams("a=1&b=2"))
        ((p, seen = []) => (p.forEach((v, k) => (seen.push(k), p.delete(k))), seen))(new URLSearchParams("a&b&c"))
        [URL.canParse("/a"), URL.canParse("/a", "http://b"), URL.parse("x"), JSON.stringify(new URL("http://a"))]
        new URL()
        new URL("/a", "nonsense")
        (() => { try { new URL("x") } catch (error) { return [error.message, error.input] } })()
        require("util").inspect(new URL("https://a.example/p?a=1&b=2#h"))
        require("util").inspect([new URLSearchParams(), {p: new URLSearchParams("a=1")}])
        ["/a b/c#d?e%f", "/a/", "/é\\\n", "/a/../b", "/[~]^|"].map(p => require("url").pathToFileURL(p).href)
        ["file:///a%20b/%C3%A9", new URL("file://localhost/a")].map(u => require("url").fileURLToPath(u))
        require("url").fileURLToPath("file:///a%2Fb")
        require("url").fileURLToPath("file://host/a")
        require("url").fileURLToPath("http://a/")
        ["bücher.example", "xn--bcher-kva.example", "a b", ""].map(d => [require("url").domainToASCII(d), require("url").domainToUnicode(d)])
        [{}, {auth: false, search: false}, {unicode: true, fragment: false}].map(o => require("url").format(new URL("http://u:p@bü.example/?q#h"), o))
    """  # noqa: E501
    await assert_agrees(js, node, lines(sources))
