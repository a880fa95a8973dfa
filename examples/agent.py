"""An agent's tool loop, with a session as its one tool. Start `computerd serve`, then run this.

There is no model here: `scripted_model` plays back fixed replies. Put a call to a real one in its place.
"""

import uuid

import computerd

ORDERS = [("Oslo", 120), ("Lima", 80), ("Oslo", 45), ("Pune", 150)]


def orders() -> list[dict[str, object]]:
    """Every order, as {city, total}."""
    return [{"city": city, "total": total} for city, total in ORDERS]


def scripted_model(messages: list[dict[str, str]]) -> dict[str, str]:
    """Returns {"code": ...} to use the tool, or {"answer": ...}. Its second cell has a mistake."""
    replies = [
        {"code": 'import { orders } from "ws:shop"; const rows = await orders(); rows.length'},
        {"code": "rows.length = 0; rows.groupBy((row) => row.city)"},
        {
            "code": "const sums = {};\n"
            "for (const { city, total } of rows) sums[city] = (sums[city] ?? 0) + total;\n"
            "Object.keys(sums).sort((a, b) => sums[b] - sums[a])[0]"
        },
        {"answer": f"The best city is {messages[-1]['content']}."},
    ]
    return replies[sum(message["role"] == "assistant" for message in messages)]


def tool_output(result: computerd.Result) -> str:
    lines = [entry.text for entry in result.logs.entries] + [shown.text for shown in result.results]
    ending = (result.error.stack or result.error.message) if result.error else str(result.value)
    return "\n".join([*lines, ending])


with computerd.connect_blocking() as client:
    workspace = client.workspace("agent-example")
    workspace.provide("ws:shop", {"orders": orders})
    repl = workspace.repl(f"conversation-{uuid.uuid4()}")

    offer = [
        f"{module}: {function.name}{function.signature}  {function.doc}"
        for module, functions in workspace.describe().host_modules.items()
        for function in functions
    ]
    messages = [
        {"role": "system", "content": "\n".join(["You have a JavaScript REPL. It can import:", *offer])},
        {"role": "user", "content": "Which city buys the most?"},
    ]
    while "code" in (reply := scripted_model(messages)):
        # With a request id, an agent that retries after a crash cannot run the cell twice.
        output = tool_output(repl.eval(reply["code"], request_id=f"turn-{len(messages)}"))
        print(f"> {reply['code']}\n{output}\n")
        messages += [{"role": "assistant", "content": reply["code"]}, {"role": "tool", "content": output}]
    print(reply["answer"])
