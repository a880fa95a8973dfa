"""url.parse, url.format and url.resolve, against Node."""

import random

from tests.guest.node_agreement import assert_agrees, lines, literal

STARTS = [
    "http://",
    "HTTPS://",
    "ws://",
    "file://",
    "s3://",
    "mailto:",
    "http:",
    "javascript:",
    "//",
    "",
    "",
    "/",
]
HOSTS = [
    "",
    "a.test",
    "A.test:80",
    "u:p%40:w@b.test",
    "[::1]:8",
    "münchen.de",
    "a_b",
    "a b",
    "a:b",
    "1.2",
    "c:",
]
PATHS = [
    "",
    "",
    "/",
    "/a/b",
    "/a/b/",
    "/../x",
    "/a//./b/..",
    "c",
    "../../d",
    ".",
    "./e/",
    "\\f",
    "/é 'x'",
    "/a@b",
]
ENDS = ["", "", "", "?", "?a=1&a=%C3%A9+x&b", "?q=\\{|}#", "#h?x", " \n"]


def urls(seed, count):
    pick = random.Random(seed).choice
    return [pick(STARTS) + pick(HOSTS) + pick(PATHS) + pick(ENDS) for _ in range(count)]


async def test_parse(js, node):
    flags = random.Random(1).choice
    sources = [
        f"require('url').parse({literal(url)}, {flags('01')}, {flags('001')})" for url in urls(2, 1500)
    ]
    await assert_agrees(js, node, [*sources, "require('url').parse(1)"])


async def test_resolve(js, node):
    pick = random.Random(3).choice
    pairs = [
        (base, pick([other, pick(PATHS) + pick(ENDS)]))
        for base, other in zip(urls(4, 2000), urls(5, 2000), strict=True)
    ]
    await assert_agrees(
        js,
        node,
        [
            f"require('url').resolve(...{literal(pair)})"
            for pair in pairs
            if not pair[0].startswith("javascript:")
        ],
    )


async def test_format(js, node):
    objects = lines("""
        { protocol: "https", hostname: "a.test", port: 8, pathname: "p?#", query: { a: [1, 2], b: "é " }, hash: "h" }
        { protocol: "postgres", slashes: true, auth: "u:p@:", hostname: "::1", pathname: "/db" }
        { protocol: "mailto:", auth: "me", host: "a.test", search: "a#b", query: { ignored: 1 } }
        { protocol: "file", pathname: "/a" }
        { host: "a.test", query: "text" }
        { ...require("url").parse("http://a.test/?a=1", true), search: null, query: { b: 2 } }
        "HTTP://A.test?a b"
        null
    """)  # noqa: E501
    sources = [f"require('url').format({each})" for each in objects]
    await assert_agrees(
        js, node, [*sources, "require('url').urlToHttpOptions(new URL('https://u:%40@[::1]:8/p?q#h'))"]
    )
