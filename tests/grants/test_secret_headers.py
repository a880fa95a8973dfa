"""Granted headers reach their origin, and nothing else."""

import base64
import io
import random

import pytest

from computerd.protocol import known_secrets
from computerd.protocol.known_secrets import KnownSecrets

CORE = "Zq7xK2mW9pLr4TnB"  # what no form of the key that is met below may show
KEY = f"sk/{CORE}+e&8="
LOOK = """async (url, init) => {
    try {
        const r = await fetch(url, init);
        const body = await r.text();
        return {status: r.status, reason: r.statusText, url: r.url, headers: [...r.headers], body};
    } catch (error) { return {code: error.code, message: error.message, stack: error.stack} }
}"""


async def look(ws, url, init="{}"):
    result = await ws.repl().eval(f"await ({LOOK})({url!r}, {init})")
    assert result.error is None, result.error
    assert CORE[:8].lower() not in str(result).lower()
    return result.value


@pytest.fixture
async def granted(ws, api, other):
    headers = {"Authorization": f"Bearer {KEY}", "X-Api-Key": "another-key", "Api-Version": "2024-06-01"}
    await ws.grant(egress=[api.origin, other.origin], headers={f"{api.origin.upper()}/": headers})
    return ws


async def test_a_cell_cannot_override_suppress_or_reroute_them(granted, api):
    names = "authorization", "X_Api_Key", "Host", "X-Forwarded-Host", "Forwarded", "Accept-Encoding"
    headers = {**dict.fromkeys(names, "mine"), "Connection": "Authorization", "X-Note": "kept"}
    assert (await look(granted, api.origin, {"headers": headers}))["body"] == "[hidden]"
    [(_, sent)] = api.seen
    assert sent.getall("Authorization") == [f"Bearer {KEY}"]
    assert (sent["X-Api-Key"], sent["X-Note"], sent.get("Connection")) == ("another-key", "kept", None)
    assert "mine" not in sent.values()
    assert "status" not in await look(granted, api.origin, {"method": "TRACE"})
    assert len(api.seen) == 1


async def test_they_go_to_one_origin_of_one_workspace(granted, client, api, other):
    back = f"{other.origin}/redirect?to={api.origin}/end"
    assert (await look(granted, f"{api.origin}/redirect?to={back}"))["url"] == f"{api.origin}/end"
    alias = api.origin.replace("127.0.0.1", "localhost")
    await granted.grant(egress=[alias], add=True)
    await look(granted, alias)
    neighbour = client.workspace(f"{granted.name}-2")
    await neighbour.grant(egress=[api.origin])
    await look(neighbour, api.origin)
    await neighbour.delete()
    assert ["Authorization" in sent for _, sent in api.seen + other.seen] == [True, True, False, False, False]


async def test_an_echo_is_hidden(granted, api, other):
    lines = (await look(granted, f"{api.origin}/forms"))["body"].split("\n")
    assert len(lines) == 10
    assert all("[hidden]" in line and len(line) <= 24 for line in lines), lines
    head = await look(granted, f"{api.origin}/head")
    assert (head["reason"], dict(head["headers"])["x-echo"]) == ("Bad [hidden]", "[hidden]")
    assert (await look(granted, f"{api.origin}/gzip"))["body"] == "[hidden]"
    assert (await look(granted, f"{api.origin}/range", {"headers": {"Range": "bytes=0-20"}}))[
        "body"
    ] == "[hidden]"
    assert (await look(granted, f"{api.origin}/unknown"))["code"] == "ERR_FETCH_BAD_RESPONSE"
    for pad in 0, 85, 150:
        assert (await look(granted, f"{api.origin}/garbage?pad={pad}"))["code"] == "ERR_FETCH_BAD_RESPONSE"
    elsewhere = await look(granted, f"{other.origin}/say", {"method": "POST", "body": "Bearer another-key!"})
    assert (elsewhere["body"], dict(elsewhere["headers"])["content-length"]) == ("Bearer [hidden]!", "16")
    assert (await look(granted, f"{api.origin}/?of=Api-Version"))["body"] == "2024-06-01"


async def test_an_echo_in_a_redirect_goes_no_further(granted, api, other):
    url = f"{api.origin}/redirect?to={other.origin}/x?k=KEY"
    assert (await look(granted, url))["url"] == f"{other.origin}/x?k=[hidden]"
    assert [path for path, _ in other.seen] == ["/x?k=[hidden]"]
    manual = await look(granted, url, {"redirect": "manual"})
    assert dict(manual["headers"])["location"] == f"{other.origin}/x?k=[hidden]"
    assert (await look(granted, f"{api.origin}/redirect?to=KEY:x"))["status"] == 200
    assert (await look(granted, f"{api.origin}/redirect?to=http://KEY@/"))["code"] == "ERR_INVALID_URL"


@pytest.mark.parametrize(
    ("name", "value", "said", "seen"),
    [
        (
            "Authorization",
            "Basic " + base64.b64encode(b"robert:hunter22").decode(),
            "robert hunter22",
            "robert *",
        ),
        ("Authorization", "Basic " + base64.b64encode(b"sk_live_1:").decode(), "key sk_live_1.", "key *."),
        ("Authorization", 'Token token="abcdefg1", v=2', "Token abcdefg1 v=2", "Token * v=2"),
        ("Cookie", "session=abcdefg1==; lang=en", "session abcdefg1== en", "session * en"),
        ("X-Tenant", "42", "42 rows", "42 rows"),
        ("X-Account", "123456", '{"id": 123456, "n": 91234567}', '{"id": 123456, "n": 91234567}'),
        ("Cookie", "id=abcdefg1; theme=default", "default abcdefg1", "default *"),
        ("Authorization", "Bearer abc", "Bearer abc, abcd", "*, abcd"),
        ("X-Api-Key", "123456", "[91234567]", "[91234567]"),
        ("X-Title", "My App", "an app named My App", "an app named *"),
        ("X-Set-Bypass-Cookie", "true", '{"ok": true}', '{"ok": true}'),
    ],
)
async def test_the_secret_part_of_a_value_is_hidden(ws, api, name, value, said, seen):
    await ws.grant(egress=[api.origin], headers={api.origin: {name: value}})
    answer = await look(ws, f"{api.origin}/say", {"method": "POST", "body": said})
    assert answer["body"] == seen.replace("*", "[hidden]")


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("X-Api-Key", "123456", '{"key": 123456}'),
        ("Authorization", "Bearer k3y", "key%3Dk3y"),
        ("X-Upstream", "Bearer k3y", "bad k3y"),
        ("Cookie", "sid=1234567890; theme=dark-mode", "no session 1234567890"),
        ("X-Login", "user=administrator, password=hunter", "hunter is wrong"),
        ("Authorization", "Basic " + base64.b64encode(b"robert:pw1").decode(), "wrong:\\nPW1"),
        ("X-Env", "production", base64.b64encode(b"in production now").decode()),
    ],
)
async def test_an_echo_that_could_be_ordinary_data_is_refused(ws, api, other, name, value, said):
    await ws.grant(egress=[api.origin, other.origin], headers={api.origin: {name: value}})
    refusal = await look(ws, f"{api.origin}/say", {"method": "POST", "body": said})
    assert refusal["code"] == "ERR_FETCH_SECRET_ECHOED" and name in refusal["message"]
    assert (await look(ws, f"{other.origin}/say", {"method": "POST", "body": said}))["body"] == said


def test_a_secret_is_found_across_lines_of_base64_and_with_a_plus_read_as_a_space():
    known = KnownSecrets([KEY])
    for before in range(30, 60):
        wrapped = base64.encodebytes(b"x" * before + KEY.encode() + b"x" * 9)
        for echo in wrapped, wrapped.replace(b"\n", b"\\r\\n"):
            assert known.hide(echo).count(b"[hidden]") == 1
    assert known.hide(KEY.replace("+", " ").encode()) == b"[hidden]"


def test_a_secret_is_found_wherever_it_lies(monkeypatch):
    monkeypatch.setattr(known_secrets, "_WINDOW_BYTES", 64)
    known, generator = KnownSecrets([KEY]), random.Random(1)
    for _ in range(50):
        filler = [generator.randbytes(generator.randrange(1, 200)).replace(b"\\", b".") for _ in range(5)]
        for encoding in "ascii", "utf-16-le":
            form = KEY.encode(encoding).removesuffix(b"\0")
            assert known.hide(form.join(filler)) == b"[hidden]".join(filler)


async def test_only_the_grants_file_holds_them_and_only_until_they_are_revoked(start_daemon, api):
    daemon = start_daemon('[telemetry]\nlog_level = "debug"\n[isolates]\nidle_seconds = 0')

    def holders():
        files = (each for each in daemon.home.rglob("*") if each.is_file())
        return [each.name for each in files if CORE.lower().encode() in each.read_bytes().lower()]

    async with daemon.connect() as client:
        ws, export = client.workspace("a"), io.BytesIO()
        await ws.grant(egress=[api.origin], headers={api.origin: {"Authorization": f"Bearer {KEY}"}})
        for path in "forms", "head", "garbage?pad=0", "redirect?to=/?KEY":
            await look(ws, f"{api.origin}/{path}")
        assert len(api.seen) == 5  # each eval replayed the earlier ones, and sent nothing
        await ws.export_to(export)
        assert CORE not in str(
            [await ws.history(), await ws.describe(), await ws.granted(), export.getvalue()]
        )
        assert holders() == ["grants.db"]
        await ws.revoke(headers=[api.origin])
        assert holders() == []
        assert (await look(ws, api.origin))["body"] == ""
