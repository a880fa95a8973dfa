import asyncio
import json
import re

import psutil

ROOM = 2000  # characters in an answer


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Model:
    """Calls tools through the SDK's client, and follows the notes in their answers as a model would."""

    def __init__(self, client):
        self.client = client

    async def call(self, tool, *, fails=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error == fails, result.content
        return result.content

    async def __call__(self, tool, **arguments):
        return "\n".join(part.text for part in await self.call(tool, **arguments) if part.type == "text")

    async def eval(self, code, **arguments):
        return await self("eval", code=code, **arguments)

    async def description(self):
        return next(
            tool for tool in (await self.client.list_tools()).tools if tool.name == "eval"
        ).description

    async def pages(self, tool, arguments):
        """The text of this call and of all that follow from it."""
        text = ""
        while True:
            page, *note = await self.call(tool, **arguments)
            text += page.text
            if not note:
                return text
            [(tool, arguments)] = calls_in(note[0].text)


def calls_in(text):
    return [
        (tool, json.loads(fields)) for tool, fields in re.findall(r"(\w+) (\{.*\})\]$", text, re.MULTILINE)
    ]
