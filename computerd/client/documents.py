"""A session as a Jupyter notebook or as a script. Both are made a cell at a time."""

import base64
import itertools
import json
import re
import textwrap
from collections.abc import AsyncIterator
from typing import Any

from computerd.client import notation, render, wording
from computerd.client.repl import Repl, history_pages
from computerd.client.results import HistoryEntry, Result

MAX_NOTEBOOK_VALUE_CHARACTERS = 100_000
MAX_SCRIPT_OUTPUT_CHARACTERS = 2000
MAX_JSON_DEPTH = 100  # readers of notebooks recurse
_JSON_TYPE = re.compile(r"application/(.*\+)?json\Z")
# A cell that starts like this would continue the statement before it, so a script needs a semicolon there.
_CONTINUING = re.compile(r"(?>\s|//[^\n]*|/\*.*?\*/)*+[(\[`+\-/]", re.DOTALL)


async def _cells(repl: Repl) -> AsyncIterator[HistoryEntry]:
    """The cells that succeeded: failed attempts are no part of the session."""
    async for page in history_pages(repl):
        for entry in page.entries:
            if not entry.result.error:
                yield entry


async def notebook(repl: Repl) -> AsyncIterator[str]:
    """The pieces of a notebook in format 4.5."""
    language = {"name": "javascript", "mimetype": "text/javascript", "file_extension": ".js"}
    metadata = json.dumps({"title": repl.name, "language_info": language})
    yield f'{{\n "nbformat": 4,\n "nbformat_minor": 5,\n "metadata": {metadata},\n "cells": ['
    separator = "\n"
    async for entry in _cells(repl):
        cell = {
            "cell_type": "code",
            "id": f"cell-{entry.position}",
            "execution_count": entry.position,
            "metadata": {},
            "source": entry.source.splitlines(keepends=True),
            "outputs": _outputs(entry.result, entry.position),
        }
        yield separator + textwrap.indent(json.dumps(cell, indent=1), "  ")
        separator = ",\n"
    yield "\n ]\n}\n"


def _outputs(result: Result, position: int) -> list[dict[str, Any]]:
    lines = [("stderr" if render.is_warning(each) else "stdout", each.text) for each in result.logs.entries]
    if result.logs.dropped:
        lines.append(("stderr", render.dropped_text(result.logs.dropped)))
    outputs: list[dict[str, Any]] = [
        {"output_type": "stream", "name": name, "text": [f"{text}\n" for _, text in run]}
        for name, run in itertools.groupby(lines, key=lambda line: line[0])
    ]
    for display in result.results:
        data = {kind: _content(kind, content) for kind, content in display.data.items()}
        outputs.append(
            {"output_type": "display_data", "metadata": {}, "data": {"text/plain": display.text, **data}}
        )
    if result.packed:
        data = {"text/plain": notation.value_text(result.packed, MAX_NOTEBOOK_VALUE_CHARACTERS, 100)}
        outputs.append(
            {"output_type": "execute_result", "execution_count": position, "metadata": {}, "data": data}
        )
    return outputs


def _content(mime_type: str, content: str | bytes) -> Any:
    if isinstance(content, bytes):
        return base64.b64encode(content).decode()
    if not _JSON_TYPE.match(mime_type):
        return content
    try:
        parsed = json.loads(content)
        indented = json.dumps(parsed, allow_nan=False, indent=1)
    except (ValueError, RecursionError):  # too deep or too large for a notebook: it stays text
        return content
    return content if "\n" + " " * MAX_JSON_DEPTH in indented else parsed


async def script(repl: Repl) -> AsyncIterator[str]:
    """The pieces of a script: each cell's exact source, then its output as comments."""
    yield f"// The session {wording.quote(repl.name)}. Cells start at %% and may redeclare names.\n"
    async for entry in _cells(repl):
        guard = ";" if _CONTINUING.match(entry.source) else ""
        ending = "" if entry.source.endswith("\n") else "\n"
        yield f"\n// %% [{entry.position}]\n{guard}{entry.source}{ending}"
        if output := render.output_text(entry.result, MAX_SCRIPT_OUTPUT_CHARACTERS):
            yield "".join(f"// {line}".rstrip() + "\n" for line in output.splitlines())
