"""The line editor: keys, highlighting, completion and history."""

import re
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_focus
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style
from pygments.lexers.javascript import JavascriptLexer

from computerd import paths
from computerd.cli.common import say
from computerd.cli.terminal.unfinished import open_levels

COMMAND = re.compile(r"\s*(\.[a-z]+)(?:[ \t]+(.*?))?\s*\Z")
HISTORY_NAME = "repl_history"
INDENT = "  "
MAX_PATH_CHARACTERS = 500
_PATH = re.compile(r"(?:(?<![\w$.])|(?<=\.\.\.))(?!\d)(?:[\w$]+\??\.)*([\w$]*)\Z")
# The terminal's own palette, which suits its background.
_STYLE = {
    "prompt": "bold",
    "pygments.keyword": "nobold ansimagenta",
    "pygments.operator": "ansidefault",
    "pygments.operator.word": "nobold ansimagenta",
    "pygments.name.builtin": "ansicyan",
    "pygments.name.exception": "nobold ansicyan",
    "pygments.literal.string": "ansigreen",
    "pygments.literal.number": "ansiyellow",
    "pygments.comment": "ansibrightblack",
}


class _Names(Completer):
    def __init__(self, complete: Callable[[str], Awaitable[list[str]]], commands: Iterable[str]) -> None:
        self._complete = complete
        self._commands = list(commands)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> list[Completion]:
        typed = document.text_before_cursor
        return [Completion(name, -len(typed)) for name in self._commands if typed and name.startswith(typed)]

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        for completion in self.get_completions(document, complete_event):
            yield completion
        if path := _PATH.search(document.current_line_before_cursor[-MAX_PATH_CHARACTERS:]):
            for name in sorted(await self._complete(path[0]), key=lambda name: name.startswith("__")):
                yield Completion(name, -len(path[1]))


def _keys() -> KeyBindings:
    keys = KeyBindings()
    editing = has_focus("DEFAULT_BUFFER")

    @keys.add("enter", filter=editing)
    def run_or_continue(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and (chosen := buffer.complete_state.current_completion):
            buffer.apply_completion(chosen)
            return
        document = buffer.document
        gave_up = re.search(r"(\n *){2}\Z", document.text[-200:]) and document.text.count("`") % 2 == 0
        finished = COMMAND.match(document.text) or open_levels(document.text) is None or gave_up
        if finished and (document.line_count == 1 or not document.text_after_cursor.count("\n")):
            buffer.validate_and_handle()
        else:
            new_line(event)

    @keys.add("escape", "enter", filter=editing)
    def new_line(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        buffer.insert_text("\n" + INDENT * (open_levels(buffer.document.text_before_cursor) or 0))

    def close_bracket(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        before = buffer.document.current_line_before_cursor
        if before.isspace() and before == INDENT * (open_levels(buffer.document.text_before_cursor) or 0):
            buffer.delete_before_cursor(len(INDENT))
        buffer.insert_text(event.data)

    for bracket in ")]}":
        keys.add(bracket, filter=editing)(close_bracket)

    @keys.add("tab", filter=editing)
    def indent_or_complete(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state:
            buffer.complete_next()
        elif buffer.document.current_line_before_cursor.strip():
            buffer.start_completion(insert_common_part=True)
        else:
            buffer.insert_text(INDENT)

    return keys


def _history() -> History:
    path = paths.state_dir() / HISTORY_NAME
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.chmod(0o600)
    except OSError as error:
        say(f"What you type will not be remembered: {error}", err=True, dim=True)
        return InMemoryHistory()
    return FileHistory(path)


def editor(complete: Callable[[str], Awaitable[list[str]]], commands: Iterable[str]) -> PromptSession[str]:
    return PromptSession(
        multiline=True,
        prompt_continuation=lambda width, _, wrapped: ("" if wrapped else "... ").rjust(width),
        lexer=PygmentsLexer(JavascriptLexer),
        style=Style.from_dict(_STYLE),
        completer=_Names(complete, commands),
        complete_while_typing=False,  # each completion forks the heap
        history=_history(),
        key_bindings=_keys(),
        # Naming an output turns off the plain prompt for dumb terminals, so we name one only if we must.
        output=None if sys.stdout.isatty() else create_output(always_prefer_tty=True),
    )
