"""The tool that searches files. It needs no container, and no turn among the evals."""

import asyncio
import bisect
import contextlib
import posixpath
import time
from collections.abc import Iterator
from typing import Annotated, Any, BinaryIO, ClassVar, cast

import msgspec
from msgspec import Meta

from computerd import fairness
from computerd.client import wording
from computerd.client.callbacks import PIECE_BYTES
from computerd.client.files import Files
from computerd.errors import ComputerdError
from computerd.mcp_server import globs
from computerd.mcp_server.encoding import EncodingName, codec_named
from computerd.mcp_server.pager import call_text
from computerd.mcp_server.searching import Enough, FileSearch, Line, Search, compile_pattern
from computerd.mcp_server.tool import Answer, Context, Tool

PAGE_SECONDS = 10
MAX_BATCH = 1000
MAX_NAMED = 3
PASSED_OVER = frozenset([".git", "node_modules"])
_GONE = ("ENOENT", "ENOTDIR", "EISDIR")  # it was a file when it was listed
File = tuple[str, int]  # its path and its size


class Grep(Tool):
    """Find the lines that match a regular expression, in a file or in all text files under a directory.
    Gives PATH:LINE:TEXT."""

    fields: ClassVar = {"matches": "array", "next": "object"}
    pattern: Annotated[
        str, Meta(max_length=10_000, description="RE2 syntax: no lookaround. For any letter, \\pL.")
    ]
    path: Annotated[str, Meta(description="A file or a directory. Default: all of /workspace.")] = "."
    glob: Annotated[str, Meta(max_length=200, description='Such as "*.{ts,tsx}" or "!*.md".')] = ""
    ignore_case: bool = False
    literal: Annotated[bool, Meta(description="The pattern is plain text.")] = False
    context: Annotated[int, Meta(ge=0, le=20, description="Lines to show around each match.")] = 0
    files_only: Annotated[bool, Meta(description="List only the paths.")] = False
    all: Annotated[bool, Meta(description="Search .git and node_modules too.")] = False
    encoding: EncodingName = ""
    start: Annotated[str, Meta(pattern=r"(?s)^(.+:\d{1,15})?$", description="From a note, to go on.")] = ""

    async def run(self, context: Context) -> Answer:
        codec_named(self.encoding)
        self.path = self.path or "."
        pattern = await asyncio.to_thread(
            compile_pattern, self.pattern, literal=self.literal, ignore_case=self.ignore_case
        )
        async with context.turns.searching:
            return await context.ask(lambda workspace: self._page(workspace.fs, pattern, context))

    async def _page(self, files: Files, pattern: Any, context: Context) -> Answer:
        root = await files.stat(self.path)
        is_named = root.kind != "directory"
        wanted, passed_over = (
            ([(self.path, root.size)], []) if is_named else await self._list(files, root.path)
        )
        path, _, line = self.start.rpartition(":")
        wanted = wanted[bisect.bisect_left(wanted, _order((path, 0)), key=_order) if path else 0 :]
        around = 0 if self.files_only else self.context
        room, deadline = context.pager.max_characters * 9 // 10, time.monotonic() + PAGE_SECONDS
        search = Search(pattern, self.encoding, around, self.files_only, room, deadline)
        with contextlib.suppress(Enough):
            await _search(files, search, wanted, {path: max(int(line or 1), 1)}, is_named)
        return self._answer(search, len(wanted), passed_over, context)

    async def _list(self, files: Files, real_path: str) -> tuple[list[File], list[str]]:
        """The files in order, and the names of the directories that were left out. No link is followed."""
        named = real_path.split("/") + ([] if self.glob.startswith("!") else self.glob.split("/"))
        prune = () if self.all or not PASSED_OVER.isdisjoint(named) else PASSED_OVER
        found, passed_over = [], set()
        async for entry in files.walk(self.path, prune=prune):
            if entry.kind == "file":
                found.append((entry.path, entry.size))
            elif entry.kind == "directory" and (name := posixpath.basename(entry.path)) in prune:
                passed_over.add(name)
        return await fairness.run(100 * len(found), self._choose, found), sorted(passed_over)

    def _choose(self, found: list[File]) -> list[File]:
        prefix = "" if self.path in (".", "./") else posixpath.join(self.path, "")
        is_wanted = globs.matcher(self.glob)
        return sorted(((prefix + path, size) for path, size in found if is_wanted(path)), key=_order)

    def _answer(self, search: Search, files: int, passed_over: list[str], context: Context) -> Answer:
        text = "\n".join(map(self._shown, search.lines))
        if not text:
            text = "No matches so far." if search.resume else f"No matches in {wording.count(files, 'file')}."
        notes = []
        if search.binary:
            notes.append(f"[not searched, as binary: {_some(search.binary)}]")
        if search.with_strays and not self.pattern.isascii():
            notes.append(f'[some bytes could not be read, so try "encoding": {_some([*search.with_strays])}]')
        if search.too_long:
            notes.append(f"[lines not searched, as too long for this pattern: {_some(search.too_long)}]")
        if passed_over and not search.resume:
            notes.append(f'[not searched: {" and ".join(passed_over)}. Add "all": true, or name it in path.]')
        fields: dict[str, Any] = {
            "matches": [
                {"path": each.path} | ({} if self.files_only else {"line": each.number, "text": each.text})
                for each in search.lines
                if each.matches
            ]
        }
        if search.resume:
            fields["next"] = self._given() | {"start": "{}:{}".format(*search.resume)}
            why = f"stopped after {PAGE_SECONDS} s" if search.out_of_time else "there are more matches"
            notes.append(f"[{why}: {call_text('grep', **fields['next'])}]")
        fitted = context.pager.fit(text, context.pager.max_characters * 2)
        return Answer([fitted, *filter(None, ["\n".join(notes)])], fields=fields)

    def _shown(self, line: Line) -> str:
        path, mark = wording.printable(line.path, one_line=True), ":" if line.matches else "-"
        return path if self.files_only else f"{path}{mark}{line.number}{mark}{wording.printable(line.text)}"

    def _given(self) -> dict[str, Any]:
        pairs = ((each, getattr(self, each.name)) for each in msgspec.structs.fields(self))
        return {each.name: value for each, value in pairs if value != each.default}


def _order(file: File) -> str:
    """Keeps the files of a directory together."""
    return file[0].replace("/", "\0")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMED:,} more" * (len(names) > MAX_NAMED)
    return wording.printable(", ".join(names[:MAX_NAMED]), one_line=True) + more


def _batches(files: list[File]) -> Iterator[list[str]]:
    """Small files are read together. A large one is alone."""
    batch: list[str] = []
    room = 0
    for path, size in files:
        if batch and (size > room or len(batch) == MAX_BATCH):
            yield batch
            batch = []
        room = (room if batch else PIECE_BYTES) - size
        batch.append(path)
    yield batch


async def _search(
    files: Files, search: Search, wanted: list[File], firsts: dict[str, int], named: bool
) -> None:
    for batch in _batches(wanted):
        while batch:
            contents = [] if named else await _read_some(files, batch)
            if contents:
                read = [
                    (path, firsts.get(path, 1), data) for path, data in zip(batch, contents, strict=False)
                ]
                await fairness.run(fairness.LARGE_BYTES, search.in_files, read)
            else:
                await _stream(
                    files,
                    search,
                    batch[0],
                    FileSearch(search, batch[0], firsts.get(batch[0], 1), named=named),
                )
            batch = batch[len(contents) or 1 :]


async def _read_some(files: Files, paths: list[str]) -> list[bytes]:
    """If a file has gone, those before it are still read."""
    while paths:
        try:
            return list(await files.read_some(paths))
        except ComputerdError as error:
            if error.code not in _GONE:
                raise
            paths = paths[: len(paths) // 2]
    return []


async def _stream(files: Files, search: Search, path: str, target: FileSearch) -> None:
    try:
        await files.download(path, cast(BinaryIO, target))
    except ComputerdError as error:
        if search.resume:
            raise Enough from None
        if not target.done and error.code not in _GONE:
            raise
    else:
        await fairness.run(fairness.LARGE_BYTES, lambda: target.feed(b"", final=True))
