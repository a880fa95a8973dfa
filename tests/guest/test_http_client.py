"""http.request, over the same grant as fetch."""

import pytest

from tests.guest.node_agreement import assert_agrees
from tests.packages.server import serving

ASK = """(url, options, body) => new Promise((resolve, reject) => {
    const events = [], request = require("http").request(url, options, async (response) => {
      const { statusCode, statusMessage, headers } = response;
      let bytes = Buffer.concat(await response.toArray());
      if (headers["content-encoding"]) bytes = require("zlib").gunzipSync(bytes);
      resolve([events, statusCode, statusMessage, headers["set-cookie"], headers.location, `${bytes}`]);
    }).on("error", reject);
    for (const name of ["socket", "finish", "response"]) request.on(name, () => events.push(name));
    if (typeof body === "function") body(request);
    else request.end(body);
})"""


@pytest.fixture(scope="module")
def server():
    with serving() as origin:
        yield origin


async def test_requests_agree_with_node_and_are_not_sent_again(server, start_daemon, node):
    daemon = start_daemon(f'[workspaces.w]\negress = ["{server}"]')
    cases = [
        '"/echo?a=1", { headers: { "X-Key": 7 } }',
        '"/echo", { method: "post", headers: { "accept-encoding": "gzip" } }, "é"',
        '"/echo", { method: "PUT", headers: { "content-length": 2 } }, (r) => (r.write("a"), r.end("b"))',
        '"/moved", {}',
        '"/missing", {}',
        '"/", { protocol: "https:" }',
        '"/", { path: "/a b" }',
        '"/", { headers: { "a b": 1 } }',
        '"/", { headers: { a: "\\n" } }',
        '"/", { signal: AbortSignal.abort() }',
        '"/", {}, (request) => request.destroy()',
    ]
    async with daemon.connect() as client:

        async def js(code):
            result = await client.workspace("w").repl().eval(f"const kept = await {code}; kept")
            assert (result.error, list(result.logs.entries)) == (None, [])
            return result.value

        await assert_agrees(js, node, [f'({ASK})("{server}" + {case})' for case in cases])
        before = (await client.workspace("w").repl().eval("kept")).value
    daemon.config_file.write_text("")
    async with daemon.restart().connect() as client:
        assert (await client.workspace("w").repl().eval("kept")).value == before


async def test_a_request_needs_a_grant_and_never_goes_around_its_agent(server, repl):
    assert (await repl.eval(f'await ({ASK})("{server}", {{}})')).error.code == "ERR_EGRESS_DENIED"
    secure = server.replace("http:", "https:")
    prelude = "const http = require('http'), https = require('https');"
    for code, named in {
        f"http.get('{server}', {{ agent: {{ addRequest() {{}} }} }})": "proxy",
        f"http.globalAgent = {{ addRequest() {{}} }}; http.get('{server}')": "proxy",
        f"http.get('{server}', {{ lookup() {{}} }})": "lookup",
        f"https.get('{secure}', {{ checkServerIdentity() {{}} }})": "checkServerIdentity",
        f"https.get('{secure}', {{ agent: new https.Agent({{ ca: 'pinned' }}) }})": "The ca option",
    }.items():
        error = (await repl.eval(prelude + code)).error
        assert (error.code, named in error.message) == ("ERR_NOT_SUPPORTED", True), code
    defaults = "{ ca: undefined, checkServerIdentity: require('tls').checkServerIdentity }"
    sent = f"await require('events').once(https.get('{secure}', {defaults}), 'response')"
    assert (await repl.eval(prelude + sent)).error.code == "ERR_EGRESS_DENIED"
