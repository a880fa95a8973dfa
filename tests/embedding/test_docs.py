"""The documentation's code runs, and its links lead somewhere.

A page's Python and JavaScript blocks run in order, in one namespace and one session. A block that cannot
run says so on its fence: "```js illustration".
"""

import ast
import asyncio
import inspect
import re
from urllib.parse import unquote, urlsplit

import pytest

import computerd
from computerd import config
from tests.daemons import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(?P<indent> *)(?P<fence>```+)(?P<info>.*)\n(?P<text>(?s:.*?))^(?P=indent)(?P=fence)$", re.M
)
LINK = re.compile(r"\]\(([^)\s]+)\)")


def blocks(page, *languages):
    """Each with blank lines before it, so that errors give the page's own line numbers."""
    text = page.read_text()
    for block in BLOCK.finditer(text):
        if block["info"].strip() in languages:
            code = re.sub(rf"(?m)^{block['indent']}", "", block["text"])
            yield block["info"].strip(), "\n" * text.count("\n", 0, block.start("text")) + code


def pages_with(*languages):
    chosen = [page for page in PAGES if not languages or any(blocks(page, *languages))]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


async def furnish(ws):
    """What the pages take for granted."""

    def alerts():
        yield {"severe": True}

    await ws.provide("ws:weather", {"forecast": lambda city: f"Rain in {city}", "get-alerts": alerts})
    await ws.fs.write_file("lib.js", "export const v = 1")


@pytest.fixture
async def names(client, ws, repl):
    namespace = {"__name__": "__main__", "computerd": computerd, "client": client, "ws": ws, "repl": repl}
    yield namespace
    namespace.clear()  # it is a cycle, and a page's pycapnp objects must be freed on this loop


@pages_with("python", "js")
async def test_code_runs(page, daemon, ws, js, names, monkeypatch, tmp_path):
    monkeypatch.setenv("COMPUTERD_SOCKET", daemon.socket)
    monkeypatch.chdir(tmp_path)
    await furnish(ws)
    for language, source in blocks(page, "python", "js"):
        if language == "js":
            await js(source)
            continue
        code = compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if code.co_flags & inspect.CO_COROUTINE:
            await eval(code, names)
        else:  # it may block, or start a loop of its own
            await asyncio.to_thread(exec, code, names)


@pages_with("toml")
def test_configurations_load(page, tmp_path):
    for _, text in blocks(page, "toml"):
        for name in re.findall(r'\bfile = "([\w-][\w./-]*)"', text):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        (tmp_path / "config.toml").write_text(text)
        assert config.load(tmp_path / "config.toml")


@pages_with()
def test_links_lead_somewhere(page):
    for link in map(urlsplit, LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page)))):
        if not link.scheme:
            target = page.parent / unquote(link.path) if link.path else page
            assert target.exists(), link.geturl()
            if link.fragment and target.suffix == ".md":
                assert link.fragment in anchors(target), link.geturl()
