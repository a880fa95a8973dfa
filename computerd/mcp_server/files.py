"""The tools for a workspace's files."""

import codecs
import io
from typing import Annotated, Any, ClassVar

from msgspec import UNSET, Meta, UnsetType

from computerd.client import render
from computerd.client.files import FileEntry, Files
from computerd.errors import ComputerdError
from computerd.mcp_server import images
from computerd.mcp_server.pager import call_text
from computerd.mcp_server.tool import Answer, Context, Tool

MAX_ENTRIES = 10_000
FilePath = Annotated[str, Meta(description="Absolute, or relative to /workspace.")]


class ReadFile(Tool):
    """Read lines of a text file in the workspace, or see an image."""

    path: FilePath
    offset: Annotated[int, Meta(ge=0, description="The first line, counting from 1.")] = 1
    limit: Annotated[int, Meta(ge=1, description="How many lines. Default: as many as fit.")] | UnsetType = (
        UNSET
    )
    skip_bytes: Annotated[int, Meta(ge=0, description="To go on within a very long line.")] = 0

    async def run(self, context: Context) -> Answer:
        return await context.ask(lambda workspace: self._read(workspace.fs, context.pager.max_characters))

    async def _read(self, files: Files, room: int) -> Answer:
        first = max(self.offset, 1)
        window = _Window(first - 1, self.skip_bytes, room)
        try:
            await files.download(self.path, window)
        except ComputerdError:
            if not window.overflows:
                raise
        data = window.getvalue()
        if first == 1 and not self.skip_bytes and (image := images.recognize(data)):
            if (size := (await files.stat(self.path)).size) > images.MAX_BYTES:
                return Answer([images.too_large(image.mime_type, size)], failed=True)
            return Answer([images.Image(image.mime_type, await files.read_file(self.path))])
        if not data:
            return Answer([f"[Nothing there: the file has {render.count(window.lines_passed(), 'line')}.]"])
        lines = io.BytesIO(data[:room]).readlines()[: self.limit or None]
        if window.overflows and len(lines) > 1 and not lines[-1].endswith(b"\n"):
            lines.pop()
        more = sum(map(len, lines)) < len(data)
        text = _decoded(b"".join(lines), final=not more)
        if not more:
            return Answer([text])
        following: dict[str, Any] = {"offset": first + len(lines)}
        if not text.endswith("\n"):
            following = {"offset": first, "skip_bytes": self.skip_bytes + len(text.encode())}
        limit = {"limit": self.limit} if self.limit else {}
        return Answer(
            [text, f"[the file goes on: {call_text('read_file', path=self.path, **following, **limit)}]"]
        )


def _decoded(data: bytes, *, final: bool) -> str:
    """Unless it is `final`, a character that the end cuts in two is left out."""
    try:
        if b"\0" not in data:
            return codecs.getincrementaldecoder("utf-8")().decode(data, final)
    except UnicodeDecodeError:
        pass
    raise ComputerdError("invalid", "This is not UTF-8 text. Read its bytes in a cell, with node:fs.")


class _Window(io.BytesIO):
    """Takes a download, keeps a part, and stops it as soon as it knows that there is more."""

    def __init__(self, skip_lines: int, skip_bytes: int, room: int) -> None:
        super().__init__()
        self._skip_lines, self._skip_bytes, self._room = skip_lines, skip_bytes, room
        self._newlines = 0
        self._in_line = False

    @property
    def overflows(self) -> bool:
        return self.tell() > self._room

    def lines_passed(self) -> int:
        return self._newlines + self._in_line

    def write(self, piece: Any) -> int:
        skipping = self._skip_lines - self._newlines
        self._newlines += piece.count(b"\n")
        self._in_line = not piece.endswith(b"\n") if piece else self._in_line
        if self._newlines >= self._skip_lines:
            rest = piece.split(b"\n", max(skipping, 0))[-1]
            super().write(rest[self._skip_bytes : self._skip_bytes + self._room + 1])
            self._skip_bytes = max(self._skip_bytes - len(rest), 0)
        if self.overflows:
            raise OSError("the reader has enough")
        return len(piece)


class WriteFile(Tool):
    """Create or replace a text file in the workspace, and any missing directories above it."""

    read_only: ClassVar[bool] = False
    path: FilePath
    content: str

    async def run(self, context: Context) -> Answer:
        data = self.content.encode()
        await context.change(
            lambda workspace: workspace.fs.write_file(self.path, data, parents=True),
            repeatable=False,
            check="read_file",
        )
        return context.text(f"Wrote {render.count(len(data), 'byte')}.")


class ListFiles(Tool):
    """List a directory of the workspace, with sizes in bytes."""

    path: FilePath = "."
    recursive: bool = False

    async def run(self, context: Context) -> Answer:
        lines = await context.ask(lambda workspace: self._lines(workspace.fs))
        return context.text("\n".join(lines) or "The directory is empty.")

    async def _lines(self, files: Files) -> list[str]:
        entries: list[FileEntry] = []
        notes = []
        async for entry in files.walk(self.path, recursive=self.recursive):
            if len(entries) == MAX_ENTRIES:
                notes.append(f"[cut at {MAX_ENTRIES:,} entries: list a subdirectory, or use fs in a cell]")
                break
            entries.append(entry)
        entries.sort(key=lambda entry: entry.path.split("/"))
        return [render.printable(_entry(entry), one_line=True) for entry in entries] + notes


def _entry(entry: FileEntry) -> str:
    if entry.kind == "directory":
        return f"{entry.path}/"
    return f"{entry.path} -> {entry.target}" if entry.target else f"{entry.path}  {entry.size}"
