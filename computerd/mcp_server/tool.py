"""What a tool is: a struct of its arguments, whose docstring is its description."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Self, TypeVar

import anyio
import msgspec
from mcp import types
from msgspec import UNSET, Meta, UnsetType

from computerd.client.repl import Repl
from computerd.client.results import Offer
from computerd.client.workspace import Workspace
from computerd.errors import Disconnected
from computerd.mcp_server.images import Image
from computerd.mcp_server.pager import Pager
from computerd.mcp_server.person import Person
from computerd.mcp_server.progress import Progress
from computerd.mcp_server.source import Source

T = TypeVar("T")
SessionName = Annotated[str, Meta(description="Omit for the default. Each has its own variables.")]


@dataclass(frozen=True, slots=True)
class Answer:
    texts: list[str]
    failed: bool = False
    images: list[Image] = field(default_factory=list)  # as they came, not yet checked
    fields: dict[str, Any] = field(default_factory=dict)  # for a structured result


@dataclass(frozen=True, slots=True)
class Turns:
    """A server does one of each at a time, so its edits do not race, and other servers get threads too."""

    editing: asyncio.Lock = field(default_factory=asyncio.Lock)
    searching: asyncio.Lock = field(default_factory=asyncio.Lock)
    drawing: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(frozen=True, slots=True)
class Context:
    """What one call of a tool has to work with."""

    source: Source
    session: str  # for a call that names none
    pager: Pager
    structured: bool
    turns: Turns
    commands: set[anyio.CancelScope]  # one for each call of `sh` that this server has under way
    progress: Progress
    person: Person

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
    needs_container: ClassVar[bool] = False
    fields: ClassVar[Mapping[str, str | None]] = {}  # the JSON types in its structured result, besides `text`

    async def run(self, context: Context) -> Answer:
        raise NotImplementedError

    @classmethod
    def parse(cls, arguments: dict[str, Any]) -> Self:
        """Models send null for what they leave out, and sometimes a number as text."""
        given = {name: value for name, value in arguments.items() if value is not None}
        return msgspec.convert(given, cls, strict=False)

    @classmethod
    def is_offered(cls, offer: Offer) -> bool:
        return (cls.read_only or not offer.read_only) and (offer.container or not cls.needs_container)

    @classmethod
    def listing(cls, name: str, *, structured: bool) -> types.Tool:
        properties = {
            key: {"type": kind} if kind else {} for key, kind in {"text": "string", **cls.fields}.items()
        }
        output = {"type": "object", "properties": properties, "required": ["text"]}
        schema = msgspec.json.schema_components([cls])[1][cls.__name__]
        return types.Tool(
            name=name,
            description=" ".join(inspect.cleandoc(cls.__doc__ or "").split()),
            input_schema={key: part for key, part in schema.items() if key not in ("title", "description")},
            output_schema=output if structured else None,
            annotations=types.ToolAnnotations(read_only_hint=cls.read_only),
        )


class SessionTool(Tool, kw_only=True):
    session: SessionName | UnsetType = UNSET

    def repl(self, context: Context, workspace: Workspace) -> Repl:
        return workspace.repl(self.session or context.session)
