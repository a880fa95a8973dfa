"""`computerd log`."""

import datetime
import json
import textwrap
from collections.abc import AsyncIterator

import click

from computerd.cli import common
from computerd.client import Client, render
from computerd.client.repl import Repl
from computerd.client.results import HistoryEntry, HistoryPage

PAGE_CELLS = 500
MAX_CHARACTERS = 1000
MAX_EFFECTS = 10
POSITIVE = click.IntRange(1, 2**63 - 1)


@click.command()
@click.option("--start", type=POSITIVE, metavar="N", help="Begin at cell N. The first is 1.")
@click.option("--limit", type=POSITIVE, metavar="N", help="Show at most N cells.")
@click.option("-n", "--last", type=POSITIVE, metavar="N", help="Begin N cells from the end.")
@click.option("--full", is_flag=True, help="Do not shorten long output and lists of effects.")
@common.workspace_option
@common.session_option
@common.json_option
@common.connected
async def log(
    client: Client,
    start: int | None,
    limit: int | None,
    last: int | None,
    full: bool,
    workspace: str,
    session: str,
    as_json: bool,
) -> None:
    """Show a session's cells and failed attempts.

    Each comes with its source (>), its effects (*), its output and its value (=>), oldest first. A failed
    attempt is no part of the session, but the writes and host calls listed for it did happen.
    """
    if start and last:
        raise click.UsageError("Give --start or --last, not both.")
    repl = await common.existing_session(client, workspace, session)
    if last:
        start = max(await common.count_cells(client.workspace(workspace), session) - last + 1, 1)
    listing = pages(repl, start or 1, limit)
    await (_print_json(listing) if as_json else print_pages(listing, full))


async def pages(repl: Repl, start: int, limit: int | None = None) -> AsyncIterator[HistoryPage]:
    end = start + (limit or 2**63)
    while start < end:
        yield (page := await repl.history_page(start, min(PAGE_CELLS, end - start)))
        start = page.next or end


async def _print_json(listing: AsyncIterator[HistoryPage]) -> None:
    """One document, of which only a page is ever in memory."""
    print('{"entries": [', end="")
    separator, following = "", None
    async for page in listing:
        following = page.next
        for entry in page.entries:
            print(separator, json.dumps(render.history_json(entry)), sep="", end="")
            separator = ", "
    print(f'], "next": {json.dumps(following)}}}', flush=True)


async def print_pages(listing: AsyncIterator[HistoryPage], full: bool = False) -> None:
    following = None
    async for page in listing:
        following = page.next
        for entry in page.entries:
            _print_entry(entry, full)
    if following:
        common.say(f"There is more: --start {following}", err=True, dim=True)


def _print_entry(entry: HistoryEntry, full: bool) -> None:
    error = entry.result.error
    when = datetime.datetime.fromtimestamp(entry.started_at)
    title = f"failed attempt at {entry.position} ({error.kind})" if error else f"cell {entry.position}"
    common.say(f"{title}  {when:%F %T}  {entry.duration_ms:,.1f} ms", fg="red" if error else "green")
    # Every line is indented, so that no text from a cell can pass for a heading.
    lines = [f"  > {line}".rstrip() for line in render.printable(entry.source).splitlines()]
    effects = entry.effects if full else entry.effects[:MAX_EFFECTS]
    lines += [render.printable(f"  * {each.kind} {each.detail}".rstrip(), one_line=True) for each in effects]
    if hidden := len(entry.effects) - len(effects):
        lines.append(f"  * ... {render.count(hidden, 'more effect')}")
    if output := render.output_text(entry.result, None if full else MAX_CHARACTERS):
        lines.append(textwrap.indent(output, "  "))
    common.say("\n".join([*lines, ""]))
