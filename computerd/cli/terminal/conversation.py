"""The loop that reads a cell or a dot command, runs it and shows what came of it."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

from prompt_toolkit.application import get_app_or_none

from computerd.cli import common, history, sessions
from computerd.cli.common import say
from computerd.cli.output import CellOutput
from computerd.cli.terminal import answers
from computerd.cli.terminal.editor import COMMAND, editor
from computerd.client import Client, wording
from computerd.client.address import Address
from computerd.client.reconnect import Reconnecting, new_request_id, reconnecting
from computerd.client.repl import Repl, history_pages
from computerd.client.results import Result
from computerd.client.waiting import PendingCall
from computerd.errors import ComputerdError, Disconnected
from computerd.tasks import Tasks

T = TypeVar("T")
LOG_CELLS = 10
COMMANDS = {
    ".vars": "List the variables.",
    ".log [N]": f"Show the last N cells ({LOG_CELLS}), with failed attempts.",
    ".rewind N": "Keep only the first N cells. Files are not rewound.",
    ".restore": "Undo the last rewind.",
    **answers.COMMANDS,
    ".help": "Show this.",
    ".exit": "Leave. The session stays.",
}
KEYS = {
    "Enter": "Run the cell, or continue it. Two empty lines run it anyway.",
    "Alt-Enter": "Start a new line.",
    "Tab": "Complete a name from the session's heap.",
    "Up, Ctrl-R": "Recall or search what you typed before.",
    "Ctrl-C": "Cancel the running cell, or clear the input.",
    "Ctrl-D": "Leave.",
}


async def converse(address: Address, workspace: str, session: str, timeout_ms: int | None) -> None:
    output = CellOutput()

    def on_lost() -> None:
        if not get_app_or_none():  # else the editor owns the screen
            output.reconnecting()

    async with reconnecting(address, on_lost) as connection:
        await Conversation(connection, output, workspace, session, timeout_ms).run()


class Conversation:
    def __init__(
        self,
        connection: Reconnecting,
        output: CellOutput,
        workspace: str,
        session: str,
        timeout_ms: int | None,
    ) -> None:
        self._connection = connection
        self._output = output
        self._workspace = workspace
        self._session = session
        self._timeout_ms = timeout_ms
        self._answers = answers.Answers(output)
        self._cells = 0
        self._turn: asyncio.Task[None] | None = None
        self._tasks = Tasks()
        self._can_cancel_cell = False

    async def run(self) -> None:
        # An empty page, so that a bad name is refused now and not at each cell.
        await self._call(lambda repl: repl.history_page(2**62))
        await self._count_cells()
        prompt = editor(self._complete, [usage.split()[0] for usage in COMMANDS])
        state = f"has {wording.count(self._cells, 'cell')}" if self._cells else "is empty"
        name = await self._connection.call(self._workspace_name)
        say(f"The session {self._session!r} in {name!r} {state}. Type .help for help.", dim=True)
        if calls := await self._pending():
            self._answers.show(calls)
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupt)
        while True:
            label = f"{wording.printable(self._session[:20])}[{self._cells + 1}]> "
            try:
                text = await prompt.prompt_async(label, handle_sigint=False)
            except KeyboardInterrupt:
                continue
            except EOFError:
                return
            if text.strip() == ".exit":
                return
            if text.strip():
                await self._take_turn(text)

    async def _take_turn(self, text: str) -> None:
        command = COMMAND.match(text)
        self._turn = asyncio.create_task(self._obey(*command.groups()) if command else self._evaluate(text))
        try:
            await self._turn
        except asyncio.CancelledError:
            say("Stopped waiting. .log shows what became of it.", err=True, dim=True)
        except (ComputerdError, Disconnected, common.Failure) as error:
            say(f"Error: {error}", err=True, fg="red")
        finally:
            self._turn, self._can_cancel_cell = None, False

    def _interrupt(self) -> None:
        """The first Ctrl-C cancels the cell and waits to hear how it ended. The second stops waiting."""
        if self._turn is None:
            return
        self._output.interrupted()
        if self._can_cancel_cell and self._connection.connected:
            self._can_cancel_cell = False
            self._tasks.spawn(self._cancel_cell())
        else:
            self._turn.cancel()

    async def _cancel_cell(self) -> None:
        with contextlib.suppress(ComputerdError, Disconnected):  # the eval reports it
            await self._call(Repl.cancel, repeatable=False)

    async def _call(self, work: Callable[[Repl], Awaitable[T]], *, repeatable: bool = True) -> T:
        return await self._connection.call(
            lambda client: work(client.workspace(self._workspace).repl(self._session)), repeatable=repeatable
        )

    async def _workspace_name(self, client: Client) -> str:
        """Without -w, a token decides which workspace this is."""
        return client.workspace(self._workspace).name

    async def _count_cells(self) -> None:
        self._cells = await self._connection.call(
            lambda client: common.count_cells(client.workspace(self._workspace), self._session)
        )

    async def _complete(self, path: str) -> list[str]:
        """Silent, because the editor owns the screen."""
        with contextlib.suppress(ComputerdError, Disconnected):
            return await self._call(lambda repl: repl.complete(path))
        return []

    async def _evaluate(self, source: str) -> None:
        output, request_id = self._output, new_request_id()
        self._can_cancel_cell = True
        result = await self._call(
            lambda repl: repl.eval(
                source, self._timeout_ms, request_id, on_log=output.log, on_replay=output.replaying
            )
        )
        await self._show(result)

    async def _pending(self) -> list[PendingCall]:
        return await self._connection.call(
            lambda client: client.workspace(self._workspace).pending(self._session)
        )

    async def _answer(self, command: str, argument: str) -> None:
        answer = self._answers.parse(command, argument)
        self._can_cancel_cell = True
        await self._show(
            await self._connection.call(
                lambda client: answer(client.workspace(self._workspace)), repeatable=False
            )
        )

    async def _show(self, result: Result) -> None:
        self._output.finish(result)
        self._cells = result.execution_count
        if result.is_waiting:
            self._answers.logs_shown = len(result.logs.entries)
            self._answers.show(await self._pending())
        if not (result.error or result.packed or result.results):
            say("undefined", dim=True)

    async def _obey(self, command: str, argument: str | None) -> None:
        number = int(argument) if argument and argument.isdecimal() and len(argument) < 19 else None
        if command == ".help":
            say("\n".join(f"{name:17}{text}" for name, text in (COMMANDS | KEYS).items()))
        elif command == ".vars" and not argument:
            sessions.print_variables(await self._call(Repl.variables))
        elif command == ".log" and (number or not argument):
            await self._count_cells()
            start = max(self._cells - (number or LOG_CELLS) + 1, 1)
            await self._call(lambda repl: history.print_pages(history_pages(repl, start)))
        elif command == ".rewind" and number is not None:
            await self._replace_log(lambda repl: repl.rewind(number))
        elif command == ".restore" and not argument:
            await self._replace_log(Repl.restore)
        elif command == ".pending" and not argument:
            self._answers.show(await self._pending())
        elif command in (".approve", ".deny", ".respond"):
            await self._answer(command, argument or "")
        elif command == ".cancel" and not argument:
            await self._call(Repl.cancel, repeatable=False)
        else:
            usage = next((f"Usage: {usage}" for usage in COMMANDS if usage.split()[0] == command), None)
            say(usage or f"There is no command {command}. Type .help for a list.", err=True, fg="red")

    async def _replace_log(self, work: Callable[[Repl], Awaitable[str | None]]) -> None:
        backup = await self._call(work, repeatable=False)
        await self._count_cells()
        say(sessions.rewound_text(self._session, self._cells, backup, ".restore"))
