"""The tool that runs a command in the workspace's container."""

import functools
from typing import Annotated, ClassVar

import anyio
from msgspec import UNSET, Meta, UnsetType

from computerd import fairness
from computerd.client import wording
from computerd.client.commands import CommandResult
from computerd.client.reconnect import new_request_id
from computerd.mcp_server import outcome
from computerd.mcp_server.pager import Pager
from computerd.mcp_server.tool import Answer, Context, Tool

CANCELLED = "The command was cancelled. The changes to files that it had made are kept."


class Sh(Tool):
    """Run a bash command in a sandbox that has the workspace's files at /workspace, and real programs such as
    git. Changes under /workspace are kept. Nothing else lasts between calls: no cd, variable or background
    process. It has no terminal, and reaches only the origins that fetch may."""

    read_only: ClassVar[bool] = False
    needs_container: ClassVar[bool] = True
    fields: ClassVar = {
        "exit_code": "integer",
        "stdout": "string",
        "stderr": "string",
        "timed_out": "boolean",
    }
    command: str
    cwd: Annotated[str, Meta(description="Default: /workspace.")] = ""
    stdin: str = ""
    timeout_ms: Annotated[int, Meta(ge=1)] | UnsetType = UNSET

    async def run(self, context: Context) -> Answer:
        context.progress.keep_alive("The command is running")
        with anyio.CancelScope() as command:
            context.commands.add(command)
            try:
                result = await self._execute(context)
            finally:
                context.commands.remove(command)
        if command.cancelled_caught:
            return Answer([CANCELLED], failed=True)
        return await fairness.run(len(result.stdout) + len(result.stderr), _answer, result, context.pager)

    async def _execute(self, context: Context) -> CommandResult:
        request_id = new_request_id()  # so that a try after a restart does not run it again
        return await context.change(
            lambda workspace: workspace.sh(
                self.command,
                cwd=self.cwd or None,
                stdin=self.stdin or None,
                timeout_ms=self.timeout_ms or None,
                request_id=request_id,
            ),
            repeatable=True,
            check='history {"since": "10m"}',
        )


def _answer(result: CommandResult, pager: Pager) -> Answer:
    """An exit code other than 0 is a result, as when grep finds nothing, and no failure of the tool."""
    streams = [wording.printable(result.stdout), wording.printable(result.stderr)]
    stdout, stderr = map(
        functools.partial(pager.fit, room=outcome.share([*map(len, streams)], pager.max_characters)), streams
    )
    lines = [stdout.removesuffix("\n"), stderr and "[stderr]\n" + stderr.removesuffix("\n")]
    lines += [
        f"[all of a long output is in {path}: use grep or read_file]" for path in result.output_files.values()
    ]
    lines.append(
        "[timed out: pass a larger timeout_ms]" if result.timed_out else f"[exit code {result.exit_code}]"
    )
    fields = {
        "exit_code": result.exit_code,
        "stdout": stdout,
        "stderr": stderr,
        "timed_out": result.timed_out,
    }
    return Answer(["\n".join(filter(None, lines))], failed=result.timed_out, fields=fields)
