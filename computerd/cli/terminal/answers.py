"""The dot commands that answer a waiting cell. They name a call by its number in the latest listing."""

from collections.abc import Awaitable, Callable

from computerd.cli import common, evaluate
from computerd.cli.output import CellOutput, pending_text
from computerd.client.results import LogEntry, Result
from computerd.client.waiting import PendingCall
from computerd.client.workspace import Workspace

COMMANDS = {
    ".pending": "List the calls that the cell waits for.",
    ".approve [N]": "Make waiting call N, and continue the cell.",
    ".deny [N] [WHY]": "Make it throw instead.",
    ".respond N JSON": "Make it return a value instead.",
    ".cancel": "Fail the waiting cell.",
}


class Answers:
    def __init__(self, output: CellOutput) -> None:
        self._output = output
        self._listed: list[PendingCall] = []
        self.logs_shown = 0  # a continued cell sends its earlier logs again, and those are skipped

    def show(self, calls: list[PendingCall]) -> None:
        self._listed = calls
        for number, call in enumerate(calls, 1):
            common.say(pending_text(f"{number}.", call), err=True)
        advice = "Answer with .approve, .deny or .respond, or type .cancel."
        common.say(advice if calls else "No call is waiting.", err=True, dim=True)

    def parse(self, command: str, argument: str) -> Callable[[Workspace], Awaitable[Result]]:
        """Raises Failure. Only a call that has been shown can be answered."""
        number, _, rest = argument.strip().partition(" ")
        if len(self._listed) == 1 and command != ".respond" and not number.isdecimal():
            number, rest = "1", argument.strip()
        call = {str(at): each for at, each in enumerate(self._listed, 1)}.get(number)
        if call is None or (command == ".approve" and rest) or (command == ".respond" and not rest):
            usage = next(each for each in COMMANDS if each.startswith(command))
            raise common.Failure(f"type {usage}, where N is a number that .pending has shown")
        earlier = iter(range(self.logs_shown))

        def log(entry: LogEntry) -> None:
            if next(earlier, None) is None:
                self._output.log(entry)

        if command == ".approve":
            return lambda workspace: workspace.approve(call.id, on_log=log)
        if command == ".deny":
            return lambda workspace: workspace.deny(call.id, rest, on_log=log)
        value = evaluate.parse_json(rest, "value")
        return lambda workspace: workspace.respond(call.id, value, on_log=log)
