"""The daemon's side of `fetch`: check what the guest sent, then follow it hop by hop within the grant."""

import asyncio
import importlib
import json
import shlex
import sys
from collections.abc import Callable
from typing import Any

import msgspec

from computerd.calls import content_codings
from computerd.calls.egress import Allowlist, Origin
from computerd.calls.grants import InForce
from computerd.calls.http_messages import (
    HEADER_VALUE,
    TOKEN,
    TRANSPORT_HEADERS,
    Refused,
    Request,
    Response,
    failure,
)
from computerd.errors import GuestError

MAX_REDIRECTS = 20
MAX_HEAD_BYTES = 1 << 16  # the URL and headers of one request

_FORBIDDEN_METHODS = {"CONNECT", "TRACE", "TRACK"}
_BODY_HEADERS = {"content-type", "content-encoding", "content-language", "content-location"}
# Any other header may be a credential (X-Api-Key), so only these follow a redirect to another origin.
_CROSS_ORIGIN_HEADERS = _BODY_HEADERS | {
    "accept",
    "accept-encoding",
    "accept-language",
    "range",
    "user-agent",
}


async def request(
    args: list[Any], *, workspace: str, in_force: Callable[[], InForce], max_bytes: int
) -> dict[str, Any]:
    """Run the guest's `fetch.request`. There is no deadline here: the caller cancels."""
    try:
        return await _follow(_checked(args), in_force, max_bytes)
    except Refused as refusal:
        origin = str(refusal.origin)
        command = shlex.join(["computerd", "grant", "-w", workspace, "--egress", origin])
        raise failure(
            f"{refusal}. To grant it, run `{command}`, or add {json.dumps(origin)} to `egress` under "
            f"[workspaces.{json.dumps(workspace)}] in computerd's configuration file and reload it",
            "ERR_EGRESS_DENIED",
        ) from None


async def _follow(hop: Request, in_force: Callable[[], InForce], max_bytes: int) -> dict[str, Any]:
    for redirects in range(MAX_REDIRECTS + 1):
        origin, granted = Origin.of(hop.url), in_force()
        if not granted.allowlist.allows_origin(origin):
            target = f"{origin}, where the server redirected" if redirects else origin
            raise Refused(f"this workspace may not reach {target}", origin)
        response = await _exchange_with_secrets(hop, origin, granted, max_bytes)
        location = response.location()
        if location is None or hop.redirect == "manual":
            return {
                "url": hop.url,
                "redirected": redirects > 0,
                "status": response.status,
                "statusText": response.reason,
                "headers": [list(header) for header in response.headers],
                "body": None if hop.method == "HEAD" else response.body,
            }
        if hop.redirect == "error":
            raise failure("unexpected redirect", "ERR_FETCH_REDIRECT")
        hop = _redirected(hop, response.status, location)
    raise failure(f"more than {MAX_REDIRECTS} redirects", "ERR_FETCH_REDIRECT")


async def _exchange_with_secrets(hop: Request, origin: Origin, granted: InForce, max_bytes: int) -> Response:
    """Secrets are hidden before anything reads the response, so no redirect or error can quote one."""
    secrets = granted.secrets
    try:
        response = await _exchange(secrets.added_to(hop, origin), granted.allowlist, max_bytes)
    except GuestError as error:
        if error.code == "ERR_FETCH_BAD_RESPONSE" and secrets.are_for(origin):
            # The parser quotes a few bytes, and a part of a secret would not be found.
            raise failure(
                "bad response: it is not HTTP, is cut short, or cannot be decoded", error.code
            ) from None
        raise
    if response.body and secrets.are_for(origin) and content_codings.has_unknown(response.headers):
        reason = "bad response: its Content-Encoding is unknown, so it cannot be checked for granted headers"
        raise failure(reason, "ERR_FETCH_BAD_RESPONSE")
    return await secrets.hidden_in(response, origin)


async def _exchange(hop: Request, allowlist: Allowlist, max_bytes: int) -> Response:
    # Importing aiohttp takes a fifth of a second: not at start-up, and not on the loop's thread.
    if "computerd.calls.http_transport" not in sys.modules:
        await asyncio.to_thread(importlib.import_module, "aiohttp")
    from computerd.calls.http_transport import exchange

    return await exchange(hop, allowlist, max_bytes)


def _checked(args: list[Any]) -> Request:
    try:
        (given,) = msgspec.convert(args, tuple[Request], builtin_types=(bytes,))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise failure(f"malformed request: {error}", "ERR_INVALID_ARG_TYPE") from None
    head_bytes = len(given.method) + len(given.url) + sum(len(a) + len(b) + 4 for a, b in given.headers)
    if head_bytes > MAX_HEAD_BYTES:
        raise failure(f"the URL and headers are over {MAX_HEAD_BYTES} bytes", "ERR_FETCH_TOO_LARGE")
    method = given.method.upper()
    if not TOKEN.fullmatch(given.method) or method in _FORBIDDEN_METHODS:
        raise failure(f"the method {given.method!a} is not allowed", "ERR_INVALID_ARG_VALUE")
    if given.body is not None and method in ("GET", "HEAD"):
        raise failure(f"a {method} request cannot have a body", "ERR_INVALID_ARG_VALUE")
    for name, value in given.headers:
        if not TOKEN.fullmatch(name) or not HEADER_VALUE.fullmatch(value):
            raise failure(
                f"the header {name!a} needs a plain name and a printable ASCII value", "ERR_INVALID_CHAR"
            )
    headers = [
        (name.lower(), value) for name, value in given.headers if name.lower() not in TRANSPORT_HEADERS
    ]
    return Request(_resolve(given.url), method, headers, given.body, given.redirect)


def _resolve(text: str, base: str | None = None) -> str:
    """An http or https URL in normal form, with no credentials and no fragment."""
    import ada_url

    try:
        url = ada_url.URL(text, base)
        Origin.of(url.href)
    except ValueError as error:
        raise failure(f"bad {'redirect' if base else 'URL'}: {error}", "ERR_INVALID_URL") from None
    if url.username or url.password:
        raise failure("a URL cannot include credentials", "ERR_INVALID_URL")
    del url.hash
    return url.href


def _redirected(hop: Request, status: int, location: str) -> Request:
    # Header values are read as Latin-1, but servers write a location in UTF-8.
    url = _resolve(location.encode("latin-1").decode("utf-8", "replace"), hop.url)
    headers = hop.headers
    if Origin.of(url) != Origin.of(hop.url):
        headers = [header for header in headers if header[0] in _CROSS_ORIGIN_HEADERS]
    if (status == 303 and hop.method != "HEAD") or (status in (301, 302) and hop.method == "POST"):
        return Request(url, "GET", [header for header in headers if header[0] not in _BODY_HEADERS])
    return Request(url, hop.method, headers, hop.body)
