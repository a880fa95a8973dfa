"""The tools for a workspace's files."""

import io
from typing import Annotated, Any, ClassVar

from msgspec import UNSET, Meta, UnsetType

from computerd import fairness
from computerd.client import wording
from computerd.client.files import FileEntry, Files
from computerd.errors import ComputerdError
from computerd.mcp_server import images
from computerd.mcp_server.encoding import STRAY, EncodingName, ToUtf8, codec_named, not_text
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
    encoding: EncodingName = ""

    async def run(self, context: Context) -> Answer:
        codec_named(self.encoding)
        return await context.ask(lambda workspace: self._read(workspace.fs, context.pager.max_characters))

    async def _read(self, files: Files, room: int) -> Answer:
        first = max(self.offset, 1)
        window = _Window(first - 1, self.skip_bytes, room, self.encoding)
        try:
            await files.download(self.path, window)
            window.finish()
        except ComputerdError:
            if not window.overflows and not window.is_binary:
                raise
        if window.image_type:
            return Answer([], images=[await self._image(files, window.image_type)])
        if window.is_binary:
            raise not_text()
        if not (data := window.getvalue()):
            return Answer([f"[Nothing there: the file has {wording.count(window.lines_passed(), 'line')}.]"])
        texts = self._page(data, first, room, window.overflows)
        if STRAY in texts[0] and not self.encoding:
            hint = (
                f'[{STRAY} stands for a byte that could not be read. For another encoding, pass "encoding".]'
            )
            texts[1:] = ["\n".join([hint, *texts[1:]])]
        if self.path.lower().endswith(".svg") and first == 1 and not self.skip_bytes:
            return Answer(texts, images=[await self._image(files, images.SVG)])
        return Answer(texts)

    async def _image(self, files: Files, mime_type: str) -> images.Image:
        if (size := (await files.stat(self.path)).size) > images.MAX_FILE_BYTES:
            limit = f"an image may have {images.MAX_FILE_BYTES:,}"
            raise ComputerdError("invalid", f"{mime_type}, {size:,} bytes: not shown, as {limit}.")
        return images.Image(mime_type, await files.read_file(self.path))

    def _page(self, data: bytes, first: int, room: int, overflows: bool) -> list[str]:
        lines = io.BytesIO(data[:room]).readlines()[: self.limit or None]
        if overflows and len(lines) > 1 and not lines[-1].endswith(b"\n"):
            lines.pop()
        text = b"".join(lines).decode(errors="ignore")  # without a character that the end cuts in two
        if sum(map(len, lines)) == len(data):
            return [text]
        following: dict[str, Any] = {"offset": first + len(lines)}
        if not text.endswith("\n"):
            following = {"offset": first, "skip_bytes": self.skip_bytes + len(text.encode())}
        same = {name: given for name in ("limit", "encoding") if (given := getattr(self, name))}
        return [text, f"[the file goes on: {call_text('read_file', path=self.path, **following, **same)}]"]


class _Window(io.BytesIO):
    """Keeps the wanted part of a download, as UTF-8. Once it has more than fits, it stops the download."""

    def __init__(self, skip_lines: int, skip_bytes: int, room: int, encoding: str) -> None:
        super().__init__()
        self._skip_lines, self._skip_bytes, self._room = skip_lines, skip_bytes, room
        self._encoding = encoding
        self._converter: ToUtf8 | None = None
        self._newlines = 0
        self._in_line = False
        self.image_type: str | None = None
        self.is_binary = False

    @property
    def overflows(self) -> bool:
        return self.tell() > self._room

    def lines_passed(self) -> int:
        return self._newlines + self._in_line

    def write(self, piece: Any) -> int:
        if self._converter is None:
            self._converter = ToUtf8(piece, self._encoding)
            if not self._encoding:
                self.image_type = images.type_of(piece)
                self.is_binary = bool(self.image_type) or self._converter.encoding.is_binary(piece)
        if not self.is_binary:
            self._keep(self._converter.convert(piece))
        if self.overflows or self.is_binary:
            raise OSError("the reader has enough")
        return len(piece)

    def finish(self) -> None:
        if self._converter:
            self._keep(self._converter.convert(b"", final=True))

    def _keep(self, piece: bytes) -> None:
        skipping = self._skip_lines - self._newlines
        self._newlines += piece.count(b"\n")
        self._in_line = not piece.endswith(b"\n") if piece else self._in_line
        if self._newlines >= self._skip_lines:
            rest = piece.split(b"\n", max(skipping, 0))[-1]
            super().write(rest[self._skip_bytes : self._skip_bytes + self._room + 1])
            self._skip_bytes = max(self._skip_bytes - len(rest), 0)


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
        return context.text(f"Wrote {wording.count(len(data), 'byte')}.")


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
        return await fairness.run(100 * len(entries), _listing, entries) + notes


def _listing(entries: list[FileEntry]) -> list[str]:
    entries.sort(key=lambda entry: entry.path.split("/"))
    return [wording.printable(_entry(entry), one_line=True) for entry in entries]


def _entry(entry: FileEntry) -> str:
    if entry.kind == "directory":
        return f"{entry.path}/"
    return f"{entry.path} -> {entry.target}" if entry.target else f"{entry.path}  {entry.size}"
