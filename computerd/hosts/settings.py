"""What the keys of a configured module mean: which go together, who gets it, and how a workspace is named."""

import fnmatch
import re
from collections.abc import Sequence
from urllib.parse import quote, urlsplit

from computerd.config import Module

PLACEHOLDER = "{workspace}"
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")
_RESERVED_HEADER = re.compile(
    "accept(-encoding)?|connection|content-(length|type)|transfer-encoding|mcp-.*", re.IGNORECASE
)


def check(module: Module) -> None:
    """Raises ValueError, which quotes no header's value and no URL."""
    if module.mcp == ():
        raise ValueError("`mcp` needs a command")
    if module.source is not None and (module.approve or module.call_timeout_ms):
        raise ValueError("`approve` and `call_timeout_ms` are for host modules, and JavaScript is none")
    if module.per_workspace and not (module.mcp or module.url):
        raise ValueError("`per_workspace` is for MCP servers")
    plain = Module(source="")
    if not module.per_workspace:
        if (module.max_servers, module.idle_seconds) != (plain.max_servers, plain.idle_seconds):
            raise ValueError("`max_servers` and `idle_seconds` need `per_workspace = true`")
        texts = *(module.mcp or ()), *module.env.values(), *module.headers.values()
        if any(PLACEHOLDER in text for text in texts):
            raise ValueError(f"{PLACEHOLDER} needs `per_workspace = true`")
    if module.url is not None:
        _check_remote(module.url, module)
    elif module.headers:
        raise ValueError("`headers` needs `url`")


def _check_remote(url: str, module: Module) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable():
        raise ValueError("`url` must be like https://example.com/mcp")
    if parts.username is not None:
        raise ValueError("`url` may not hold a user or a password: give an Authorization header")
    if PLACEHOLDER in url:  # servers decode and shorten paths, so no escape would keep a name inside its own
        raise ValueError(f"`url` may not hold {PLACEHOLDER}: put it in a header")
    if module.env:
        raise ValueError("`env` needs `mcp`")
    for name, value in module.headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("a name under `headers` has a character that HTTP does not allow")
        if _RESERVED_HEADER.fullmatch(name):
            raise ValueError(f"headers.{name} is set by the protocol")
        if not _HEADER_VALUE.fullmatch(value):
            raise ValueError(f"headers.{name} must be printable ASCII, with no space at either end")


def audience(patterns: Sequence[str] | None) -> re.Pattern[str]:
    """Matches the workspaces that get a module. Only `*` is special, since a name may hold `?` or `[`."""
    globs = (re.sub(r"[?\[]", r"[\g<0>]", each) for each in (["*"] if patterns is None else patterns))
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")


def filled_in(text: str, workspace: str) -> str:
    """Each name becomes its own plain word: never a path, `..`, an option, or anything that a shell reads."""
    word = re.sub(r"^[.-]|~", lambda found: f"%{ord(found[0]):02X}", quote(workspace, safe=""))
    return text.replace(PLACEHOLDER, word)
