"""Cutting output to fit a prompt, and keeping what was cut for `read_output`."""

import json
import secrets
import threading
from collections.abc import Callable

from computerd.errors import ComputerdError
from computerd.mcp_server.images import Image

MAX_KEPT_BYTES = 64 << 20  # the oldest go first; the newest few stay whatever their size
MIN_KEPT = 4
# A function renders a large value only if somebody asks for it.
Kept = str | Callable[[], str] | list[Image]


def call_text(tool: str, **arguments: object) -> str:
    return f"{tool} {json.dumps(arguments, ensure_ascii=False)}"


class Pager:
    """Safe to use from any thread, since large output is prepared on threads."""

    def __init__(self, max_characters: int, max_kept_bytes: int | None = None) -> None:
        self._max_kept_bytes = max_kept_bytes or MAX_KEPT_BYTES
        self.max_characters = max_characters
        self._kept: dict[str, tuple[Kept, int]] = {}
        self._kept_bytes = 0
        self._changing = threading.Lock()

    def keep(self, whole: Kept, size: int, key: str | None = None) -> str:
        """Returns the id. It is random, so that one from an earlier server finds nothing."""
        key = key or secrets.token_hex(5)
        with self._changing:
            self._kept_bytes += size - self._kept.pop(key, ("", 0))[1]
            self._kept[key] = whole, size
            while self._kept_bytes > self._max_kept_bytes and len(self._kept) > MIN_KEPT:
                self._kept_bytes -= self._kept.pop(next(iter(self._kept)))[1]
        return key

    def fit(self, text: str, room: int | None = None) -> str:
        """Cut the middle out of a long text. The end stays, since a test's verdict or a stack is there."""
        room = room or self.max_characters
        if len(text) <= room:
            return text
        head = _page_end(text, 0, room * 3 // 4)
        tail = len(text) - room // 4
        tail = text.find("\n", tail, tail + room // 8) + 1 or tail
        rest = call_text("read_output", id=self.keep(text, len(text)), offset=head)
        note = f"[{tail - head:,} characters cut here: {rest}]"
        return "\n".join([text[:head].removesuffix("\n"), note, text[tail:]])

    def read(self, key: str, offset: int) -> tuple[list[str], list[Image]]:
        with self._changing:
            whole, _ = self._kept.get(key, (None, 0))
        if whole is None:
            advice = 'history {"cell": N} has all the output of a cell, and of failed attempts at it'
            raise ComputerdError("notFound", f"No output is kept under that id. The tool {advice}.")
        if isinstance(whole, list):
            return [], whole
        text = whole() if callable(whole) else whole
        self.keep(text, len(text), key)
        if offset >= len(text):
            raise ComputerdError("invalid", f"That output has only {len(text):,} characters.")
        end = _page_end(text, offset, self.max_characters)
        if end >= len(text):
            return [text[offset:]], []
        rest = call_text("read_output", id=key, offset=end)
        return [text[offset:end], f"[{len(text) - end:,} more characters: {rest}]"], []


def _page_end(text: str, start: int, room: int) -> int:
    """After a whole line, if one ends near enough."""
    end = start + room
    return end if end >= len(text) else text.rfind("\n", end - room // 4, end) + 1 or end
