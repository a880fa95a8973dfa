"""The tool that changes part of a file."""

import hashlib
from typing import Annotated, ClassVar

from msgspec import Meta

from computerd import fairness
from computerd.client import wording
from computerd.client.files import Files
from computerd.errors import ComputerdError
from computerd.mcp_server import replacing
from computerd.mcp_server.encoding import EncodingName
from computerd.mcp_server.files import FilePath
from computerd.mcp_server.tool import Answer, Context, Tool

MAX_BYTES = 32 << 20
MAX_TRIES = 100  # a try fails only if another writer changed the file meanwhile


class EditFile(Tool):
    """Replace text in a file. `old` must match exactly and only once, so include enough of the lines around
    it. All else stays as it is, the encoding and the line endings too."""

    read_only: ClassVar[bool] = False
    fields: ClassVar = {"replaced": "integer", "lines": "array"}
    path: FilePath
    old: Annotated[str, Meta(min_length=1, description="The text that is there now.")]
    new: Annotated[str, Meta(description="What takes its place.")]
    replace_all: Annotated[bool, Meta(description="Replace every match.")] = False
    encoding: EncodingName = ""

    async def run(self, context: Context) -> Answer:
        async with context.turns.editing:
            done = await context.change(lambda ws: self._edit(ws.fs), repeatable=False, check="read_file")
        lines = ", ".join(map(str, done.lines)) + " ..." * (done.count > len(done.lines))
        where = f"{done.count:,} matches, at lines" if done.count > 1 else "1 match, at line"
        return Answer([f"Replaced {where} {lines}."], fields={"replaced": done.count, "lines": done.lines})

    async def _edit(self, files: Files) -> replacing.Splice:
        """The daemon refuses the change if the file is no longer what was read, and then it is read again."""
        for _ in range(MAX_TRIES):
            if (size := (await files.stat(self.path)).size) > MAX_BYTES:
                limit = f"{wording.count(size, 'byte')}, and edit_file takes {MAX_BYTES:,}"
                raise ComputerdError(
                    "invalid", f"Nothing was changed: the file has {limit}. Use a cell or sh."
                )
            data = await files.read_file(self.path)
            splice, digest = await fairness.run(len(data) + len(self.new), self._plan, data)
            try:
                await files.splice(self.path, splice.start, splice.end, splice.data, sha256=digest)
                return splice
            except ComputerdError as error:
                if error.code != "ESTALE":
                    raise
        raise ComputerdError("busy", "Nothing was changed: something else keeps writing to the file.")

    def _plan(self, data: bytes) -> tuple[replacing.Splice, bytes]:
        splice = replacing.replace(
            data, self.old, self.new, every=self.replace_all, encoding_name=self.encoding
        )
        return splice, hashlib.sha256(data).digest()
