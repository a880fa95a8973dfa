"""What a tool is: a struct of its arguments, whose docstring is its description."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import msgspec
from mcp import types

from computerd.client.workspace import Workspace
from computerd.errors import Disconnected
from computerd.mcp_server.images import Image
from computerd.mcp_server.pager import Pager
from computerd.mcp_server.source import Source

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Answer:
    parts: list[str | Image]
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Context:
    source: Source
    session: str  # for a call that names none
    pager: Pager
    on_replay: Callable[[int, int], None] | None = None

    async def ask(self, work: Callable[[Workspace], Awaitable[T]], *, repeatable: bool = True) -> T:
        return await self.source.call(work, repeatable=repeatable)

    async def change(self, work: Callable[[Workspace], Awaitable[T]], *, repeatable: bool, check: str) -> T:
        """If the daemon is lost, the error says whether the work may be done, and which tool can `check`."""
        sent = False

        def send(workspace: Workspace) -> Awaitable[T]:
            nonlocal sent
            sent = True
            return work(workspace)

        try:
            return await self.ask(send, repeatable=repeatable)
        except Disconnected as error:
            doubt = f"This may or may not have been done: check with {check} before repeating it"
            raise Disconnected(f"{doubt if sent else 'Nothing was done'} ({error}).") from None

    def text(self, text: str) -> Answer:
        return Answer([self.pager.fit(text)])


class Tool(msgspec.Struct, forbid_unknown_fields=True):
    read_only: ClassVar[bool] = True

    async def run(self, context: Context) -> Answer:
        raise NotImplementedError

    @classmethod
    def parse(cls, arguments: dict[str, Any]) -> Self:
        """Models send null for what they leave out, and sometimes a number as text."""
        given = {name: value for name, value in arguments.items() if value is not None}
        return msgspec.convert(given, cls, strict=False)

    @classmethod
    def listing(cls, name: str) -> types.Tool:
        schema = msgspec.json.schema_components([cls])[1][cls.__name__]
        return types.Tool(
            name=name,
            description=" ".join(inspect.cleandoc(cls.__doc__ or "").split()),
            input_schema={key: part for key, part in schema.items() if key not in ("title", "description")},
            annotations=types.ToolAnnotations(read_only_hint=cls.read_only),
        )
