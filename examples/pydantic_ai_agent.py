"""A pydantic-ai agent whose code sends mail only after a person agrees.

Start `computerd serve`, install pydantic-ai-slim, then run this. `TestModel` calls the tool with the example
in its schema, and repeats the result. Put a real model in its place.
"""

import asyncio
import uuid
from typing import Annotated

from pydantic import Field
from pydantic_ai import Agent, CallDeferred, DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai.models.test import TestModel

import computerd

EXAMPLE = """
import { overdue, send } from "ws:billing";
const [{ customer, cents }] = await overdue();
await send(customer, `You owe ${cents / 100} euros.`).catch((error) => error.code)
"""


def overdue() -> list[dict[str, object]]:
    """The unpaid invoices, as {customer, cents}."""
    print("Reading the invoices")
    return [{"customer": "ada@example.com", "cents": 4200}]


def send(to: str, text: str) -> str:
    """Sends a mail."""
    print(f"Mail to {to}: {text}")
    return "sent"


agent = Agent(TestModel(), deps_type=computerd.Repl, output_type=[str, DeferredToolRequests])


@agent.tool(sequential=True)
async def javascript(
    context: RunContext[computerd.Repl], code: Annotated[str, Field(examples=[EXAMPLE])]
) -> str:
    """Runs JavaScript in a REPL. Variables last from one call to the next."""
    result = await context.deps.eval(code, request_id=context.tool_call_id)
    if result.is_waiting:
        raise CallDeferred  # The run ends here. The cell is on disk, so this process could end too.
    return tool_output(result)


def tool_output(result: computerd.Result) -> str:
    ending = (result.error.stack or result.error.message) if result.error else str(result.value)
    return "\n".join([*(entry.text for entry in result.logs.entries), ending])


async def ask_a_person(workspace: computerd.Workspace, session: str) -> computerd.Result:
    """Until the cell ends. The person sees the call that will be made, and not the model's account of it."""
    while True:
        call, *_ = await workspace.pending(session)
        answer = await asyncio.to_thread(input, f"Allow {call.target}{call.args!r}? [y/N] ")
        result = await (workspace.approve(call.id) if answer == "y" else workspace.deny(call.id))
        if not result.is_waiting:
            return result


async def main() -> None:
    async with computerd.connect() as client:
        workspace = client.workspace("pydantic-ai-example")
        await workspace.provide("ws:billing", {"overdue": overdue, "send": send}, approve=["send"])
        repl = workspace.repl(f"conversation-{uuid.uuid4()}")
        offer = [
            f"{module} exports {function.name}{function.signature}  {function.doc}"
            for module, functions in (await workspace.describe()).host_modules.items()
            for function in functions
        ]
        run = await agent.run("Remind whoever has not paid.", deps=repl, instructions=offer)
        while isinstance(run.output, DeferredToolRequests):
            [parked] = run.output.calls  # a session has at most one waiting cell
            output = tool_output(await ask_a_person(workspace, repl.name))
            run = await agent.run(
                message_history=run.all_messages(),
                deferred_tool_results=DeferredToolResults(calls={parked.tool_call_id: output}),
                deps=repl,
                instructions=offer,
            )
        print(run.output)


asyncio.run(main())
