from tests.guest.node_agreement import assert_agrees, lines


async def test_headers_requests_and_responses_agree_with_node(js, node):
    sources = r"""
        [...new Headers([["B", " 1\t"], ["a", 2], ["b", "3"], ["Set-Cookie", "x"], ["set-cookie", "y"]])]
        (h => [h.get("A"), h.get("z"), h.has("a"), h.set("a", 2), h.delete("B"), [...h.values()]])(new Headers({a: 1, b: 2}))
        (h => [h.get("cookie"), h.getSetCookie()])(new Headers([["cookie", "a=1"], ["cookie", "b=2"]]))
        [...new Headers(new Headers({constructor: "x"})).keys()]
        new Headers({"a b": 1})
        new Headers({a: "1\r\nb: 2"})
        new Headers({a: "€"})
        require("util").inspect(new Headers({"content-type": "a/b", x: 1}))
        (r => [r.url, r.method, r.redirect, r.body, r.signal.aborted])(new Request("HTTP://a.example/x y#h"))
        new Request("/relative")
        new Request("http://me:pw@a.example")
        new Request("http://a.example", {body: "x"})
        new Request("http://a.example", {method: "connect"})
        (r => Promise.all([r.method, r.clone().text(), r.bodyUsed, new Request(r).text(), r.bodyUsed]))(new Request("http://a.example", {method: "post", body: "é"}))
        Promise.all(["é", new URLSearchParams({a: " "}), Buffer.of(1), new Blob(["b"], {type: "a/b"}), {}, null].map(async b => (r => Promise.all([[...r.headers], r.arrayBuffer()]))(new Response(b))))
        (r => [r.status, r.ok, r.statusText, r.type, r.url, r.redirected])(new Response("", {status: 404, statusText: "No"}))
        (r => r.text().then(() => r.text()))(new Response("x"))
        (r => r.text().then(() => r.clone()))(new Response("x"))
        (r => r.text().then(() => [r.bodyUsed, r.body]))(new Response())
        ((b, r = new Response(b)) => (b.fill(1), r.arrayBuffer()))(Buffer.alloc(2))
        new Response("\ufeff[1]").json()
        new Response("{").json()
        new Response("a").blob().then(b => [b.size, b.type])
        new Response("x", {status: 204})
        new Response("x", {status: 199})
        (r => Promise.all([r.status, [...r.headers], r.json()]))(Response.json({a: 1}, {status: 201}))
        (r => [r.status, [...r.headers]])(Response.redirect("http://a.example"))
        (r => [r.status, r.type, r.ok])(Response.error().clone())
        Response.error().headers.set("a", "b")
        [new Headers(), new Response(), new Request("http://a.example")].map(String)
    """  # noqa: E501
    await assert_agrees(js, node, lines(sources))
