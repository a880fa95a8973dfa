"""A host module whose every call leaves a line in a file, whichever daemon makes it."""

import asyncio
import os

import computerd


async def fire(request, milliseconds):
    with open(os.environ["SOAK_EFFECTS"], "a") as effects:
        effects.write(f"{computerd.current_call().workspace}/{request}\n")
    await asyncio.sleep(milliseconds / 1000)


FUNCTIONS = {"fire": fire}
