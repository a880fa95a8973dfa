"""read_file's encodings, edit_file and grep."""

import asyncio
import codecs
import random
import re

import pytest

from computerd import ComputerdError
from computerd.client.files import NewEntry
from computerd.mcp_server import globs, grep, replacing, searching
from tests.mcp_tests.helpers import ROOM, calls_in

FORMS = {
    "utf-8": b"",
    "utf-8 with a mark": codecs.BOM_UTF8,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-32-le": codecs.BOM_UTF32_LE,
}


def saved(text, form):
    return FORMS[form] + text.encode(form.split()[0])


def edited(data, old, new, every=False, encoding=""):
    splice = replacing.replace(data, old, new, every=every, encoding_name=encoding)
    return data[: splice.start] + splice.data + data[splice.end :]


async def all_lines(model, **arguments):
    """What grep finds on all of its pages."""
    lines = []
    while True:
        page, *notes = await model.call("grep", **arguments)
        lines += [] if page.text.startswith("No matches") else page.text.split("\n")
        if not (calls := calls_in(notes[0].text if notes else "")):
            return lines
        [(_, arguments)] = calls


async def test_each_tool_takes_a_file_in_any_unicode_form(connect, ws):
    text = "première 😀\r\n" + "filler\r\n" * 400 + "last\r\n"
    async with connect() as model:
        for form in FORMS:
            await ws.fs.write_file("a", saved(text, form), mode=0o750)
            assert await model.pages("read_file", {"path": "a"}) == text
            assert await model("grep", pattern="^prem.*😀$|st$") == "a:1:première 😀\na:402:last"
            done = await model("edit_file", path="a", old="filler\nlast", new="né\nnew\nlast")
            assert done == "Replaced 1 match, at line 401."
            assert await ws.fs.read_file("a") == saved(
                text.replace("filler\r\nlast", "né\r\nnew\r\nlast"), form
            )
            assert (await ws.fs.stat("a")).mode == 0o750
        await ws.fs.write_file("a", "one\rtwo\r")
        assert await model("grep", pattern="^two$") == "a:2:two"
        assert await model("read_file", path="a", offset=2) == "two\n"


async def test_stray_bytes_and_named_encodings(connect, ws):
    await ws.fs.write_file("log", b"caf\xe9 ok\nnull \0 too\n\xe2\x82")
    await ws.fs.write_file("ja", "日本語\n".encode("shift_jis") * 900)
    await ws.fs.write_file("program", b"\x7fELF\2\1\1\0\0\0 ok")
    async with connect() as model:
        text, note = await model.call("read_file", path="log")
        assert text.text == "caf\ufffd ok\nnull \0 too\n\ufffd\ufffd" and '"encoding"' in note.text
        assert await model.pages("read_file", {"path": "log", "encoding": "Latin-1", "limit": 1}) == (
            "café ok\nnull \0 too\nâ\x82"
        )
        assert await model.pages("read_file", {"path": "ja", "encoding": "Shift-JIS"}) == "日本語\n" * 900
        assert await model("grep", pattern="c.*ok", path="log") == "log:1:caf\ufffd ok"
        assert await model("grep", pattern="本", path="ja", encoding="sjis", files_only=True) == "ja"
        assert '"encoding": ja' in await model("grep", pattern="本", path="ja")
        assert '"encoding"' in await model("edit_file", path="log", old="ok", new="né", fails=True)
        assert "not text" in await model("read_file", path="program", fails=True)
        assert "not text" in await model("edit_file", path="program", old="ok", new="no", fails=True)
        for name in "klingon", "base64", "punycode":
            assert "no encoding" in await model("read_file", path="log", encoding=name, fails=True)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\nc\r\nd", "a\nb\nc", "A\nb\nC", b"A\r\nb\nC\r\nd"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nc\nD", b"A\r\nc\r\nD\n"),
        (b"a\nb\r\n", "b", "b\nc", b"a\nb\r\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "a\n", "", b"b\r\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"\xff a \xfe b \x80", "a \ufffd b", "A \ufffd B", b"\xff A \xfe B \x80"),
        (b"\xff\xfea\0\0\xd8b\0!", "b", "c", b"\xff\xfea\0\0\xd8c\0!"),
        (b"x = 1", "1", r"$& \1 \n", rb"x = $& \1 \n"),
    ],
)
def test_an_edit_changes_only_what_it_names(before, old, new, after):
    assert edited(before, old, new) == after


def test_edits_agree_with_replace_whatever_the_line_endings():
    rng = random.Random(1)
    for _ in range(2000):
        text, old, new = ("".join(rng.choices("ab\né", k=rng.randint(1, size))) for size in (30, 3, 5))
        if old in text and old != new:
            expected = text.replace(old, new)
            mixed = re.sub("\n", lambda _: rng.choice(["\n", "\r\n"]), text)
            assert edited(mixed.encode(), old, new, every=True).replace(b"\r\n", b"\n") == expected.encode()
            windows = edited(f"{text}|\n".replace("\n", "\r\n").encode(), old, new, every=True)
            assert windows == f"{text}|\n".replace(old, new).replace("\n", "\r\n").encode()


def test_a_named_encoding_is_kept():
    assert edited(b"caf\xe9 \x80", "é", "è", encoding="cp1252") == b"caf\xe8 \x80"
    with pytest.raises(ComputerdError, match='has no "日"'):
        edited(b"caf\xe9", "é", "日", encoding="latin1")


async def test_a_refused_edit_says_what_to_do(connect, ws):
    content = b"aaa\nif (x) {\n\treturn total;\n}\nif (x) {\n"
    await ws.fs.write_file("a", content)
    async with connect() as model:

        async def refusal(old, new="z", path="a"):
            return await model("edit_file", path=path, old=old, new=new, fails=True)

        assert "2 times, at lines 2, 5" in await refusal("if (x)")
        assert "2 times" in await refusal("aa")
        assert (await refusal("if (x) {\n    return total;")).endswith("has:\nif (x) {\n\treturn total;")
        assert "may be done already" in await refusal("sum;", "total;")
        assert "the same" in await refusal("aaa", "aaa")
        assert "$.old" in await refusal("")
        assert "ENOENT" in await refusal("a", path="absent")
        assert await ws.fs.read_file("a") == content
        done = await model("edit_file", path="a", old="(x)", new="(y)", replace_all=True)
        assert done == "Replaced 2 matches, at lines 2, 5."


async def test_parallel_edits_through_several_servers_are_all_kept(connect, ws):
    await ws.fs.write_file("a", "".join(f"<{n}>\n" for n in range(30)))
    await ws.fs.symlink("a", "link")
    async with connect() as one, connect() as other, connect() as third:
        ways = [(one, "a"), (other, "/workspace/a"), (third, "link")] * 10
        await asyncio.gather(
            *(
                model("edit_file", path=path, old=f"<{n}>", new=f"[{n}]")
                for n, (model, path) in enumerate(ways)
            )
        )
    assert (await ws.fs.read_file("a")).decode() == "".join(f"[{n}]\n" for n in range(30))


async def test_grep_chooses_files_and_says_what_it_left_out(connect, ws):
    paths = ["b.ts", "src/a.ts", "src/deep/c.md", "node_modules/p/i.js", ".git/config", ".env"]
    await ws.fs.write_many([NewEntry(path, data=b"one\nTwo (2)\nthree") for path in paths], parents=True)
    await ws.fs.write_file("blob", b"Two\0")
    await ws.fs.symlink(".", "loop")
    async with connect() as model:
        text = await model("grep", pattern="two", ignore_case=True, files_only=True)
        assert text.startswith(".env\nb.ts\nsrc/a.ts\nsrc/deep/c.md\n[not searched, as binary: blob]\n")
        assert ".git and node_modules" in text
        assert len(await all_lines(model, pattern="one", all=True)) == len(paths)
        assert await model("grep", pattern="one", path="node_modules") == "node_modules/p/i.js:1:one"
        for glob in "*.{ts,tsx}", "**/*.ts":
            text = await model("grep", pattern="one", glob=glob, files_only=True)
            assert text.startswith("b.ts\nsrc/a.ts\n[not searched: .git and node_modules.")
        text = await model("grep", pattern="(2", literal=True, path="/workspace/src", glob="!*.md", context=1)
        assert text == "\n".join(
            f"/workspace/src/a.ts{each}" for each in ["-1-one", ":2:Two (2)", "-3-three"]
        )
        assert await model("grep", pattern=r"one\sTwo", path="src") == "No matches in 2 files."
        for pattern in "(2", "a(?=b)", r"(a)\1":
            assert "RE2" in await model("grep", pattern=pattern, fails=True)
        assert "only ASCII" in await model("grep", pattern=r"\bcafé\b", fails=True)
        text = await model("grep", pattern=r"\bone\b", glob="!**/node_modules/**", files_only=True)
        assert text.startswith(".env\nb.ts\n")
        assert "ENOENT" in await model("grep", pattern="a", path="absent", fails=True)


@pytest.mark.parametrize(
    ("glob", "chosen"),
    [
        ("*.ts", "a.ts src/b.ts src/deep/c.ts"),
        ("src/*.ts", "src/b.ts"),
        ("./src/**/*.ts", "src/b.ts src/deep/c.ts"),
        ("**/src/**/deep/*", "src/deep/c.ts"),
        ("{a.ts,src/*.md}", "a.ts src/d.md"),
        ("src/", "src/b.ts src/d.md src/deep/c.ts"),
        ("!src/*", "a.ts src/deep/c.ts"),
    ],
)
def test_a_star_stays_within_one_name(glob, chosen):
    paths = ["a.ts", "src/b.ts", "src/d.md", "src/deep/c.ts"]
    assert [*filter(globs.matcher(glob), paths)] == chosen.split()


async def test_a_walk_jumps_over_the_pages_of_a_pruned_directory(ws, monkeypatch):
    deep = "/".join(["n" * 250] * 12)  # long paths fill pages with few entries
    paths = [f"a/skip/{deep}/{n}" for n in range(1100)] + ["a/skip-not/f", "a/skip0/f", "b/f"]
    await ws.fs.write_many(map(NewEntry, paths), parents=True)
    call, calls = ws.fs._call, []
    monkeypatch.setattr(ws.fs, "_call", lambda *args, **params: calls.append(1) or call(*args, **params))
    found = {entry.path async for entry in ws.fs.walk(prune={"skip"})}
    assert found == {"a", "b", "a/skip", "a/skip-not", "a/skip0", *paths[-3:]}
    assert len(calls) == 2
    assert len(await ws.fs.list(recursive=True)) > len(paths) and len(calls) > 5


@pytest.mark.parametrize("context", [0, 2])
async def test_greps_pages_hold_each_line_once(connect, ws, monkeypatch, context):
    monkeypatch.setattr(searching, "USUAL_STEPS", 2000)
    rng = random.Random(context)
    files = {
        f"d/{n}": rng.choices(["hit é", "", "miss"], [1, 2, 6], k=rng.choice([0, 3, 900])) for n in range(8)
    }
    files["d/big"] = ["hit" if n % 9973 == 0 else "x" * 20 for n in range(60_000)]
    expected = []
    for path, lines in files.items():
        await ws.fs.write_file(path, "".join(f"{line}\r\n" for line in lines), parents=True)
        hits = {n for n, line in enumerate(lines) if line.startswith("hit")}
        near = {n + step for n in hits for step in range(-context, context + 1)}
        expected += [
            "{0}{1}{2}{1}{3}".format(path, ":" if n in hits else "-", n + 1, line)
            for n, line in enumerate(lines)
            if n in near
        ]
    async with connect() as model:
        assert await all_lines(model, pattern="^hit( é)?$", context=context) == expected


async def test_grep_is_not_held_up_by_a_pattern_or_a_line(connect, ws, monkeypatch):
    await ws.fs.write_file("a", "a" * 2_000_000 + "needle" + "b" * 9000 + "\nend\n")
    async with connect() as model:
        assert await model("grep", pattern="(a+)+$") == "No matches in 1 file."
        text = await model("grep", pattern="needle")
        assert len(text) < ROOM and "aneedleb" in text and text.endswith("more bytes]")
        assert "too long for this pattern: a:1" in await model("grep", pattern="[ab]{900}c")
        monkeypatch.setattr(grep, "PAGE_SECONDS", -1)
        assert await all_lines(model, pattern="end") == ["a:2:end"]
