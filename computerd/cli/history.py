"""`computerd log`."""

import datetime
import json
import textwrap
from collections.abc import AsyncIterator

import click
from click.core import ParameterSource

from computerd.cli import common
from computerd.client import Client, moments, render, wording
from computerd.client.repl import PAGE_CELLS, history_pages
from computerd.client.results import Effect, HistoryEntry, HistoryPage, WorkspaceHistoryPage
from computerd.client.workspace import Workspace
from computerd.protocol import describe, records

MAX_CHARACTERS = 1000
MAX_EFFECTS = 10
POSITIVE = click.IntRange(1, 2**63 - 1)
Page = HistoryPage | WorkspaceHistoryPage


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else moments.parse(text)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


@click.command()
@click.option("--start", type=POSITIVE, metavar="N", help="Begin at cell N. The first is 1.")
@click.option("--limit", type=POSITIVE, metavar="N", help="Show at most N cells.")
@click.option("-n", "--last", type=POSITIVE, metavar="N", help="Begin N cells from the end.")
@click.option("--all", "everything", is_flag=True, help="Show every session, and scripts, by time.")
@click.option("--since", metavar="WHEN", callback=_moment, help=f"Like --all, from {moments.FORMS}.")
@click.option("--full", is_flag=True, help="Do not shorten arguments, output and lists of effects.")
@common.workspace_option
@common.session_option
@common.json_option
@common.connected
async def log(
    client: Client,
    start: int | None,
    limit: int | None,
    last: int | None,
    everything: bool,
    since: float | None,
    full: bool,
    workspace: str,
    session: str,
    as_json: bool,
) -> None:
    """Show what ran, and what it did.

    That is a session's cells and failed attempts, or with --all or --since the whole workspace's, unless -s
    names one. Each comes with its source (>), its effects (*), its output and its value (=>), oldest first.
    A failed attempt is no part of the session, but the writes and host calls listed for it did happen.
    Credential headers and the like are hidden.

    \b
      computerd log -n 5
      computerd log --since yesterday --full
    """
    by_time = everything or since is not None
    if start and last:
        raise click.UsageError("Give --start or --last, not both.")
    if by_time and (start or last):
        raise click.UsageError(
            "--start and --last count one session's cells: give them without --all or --since."
        )
    names_session = click.get_current_context().get_parameter_source("session") is ParameterSource.COMMANDLINE
    listing: AsyncIterator[Page]
    if by_time:
        found = await common.existing_workspace(client, workspace)
        listing = _pages_by_time(found, since, limit, session if names_session else None)
    else:
        repl = await common.existing_session(client, workspace, session)
        if last:
            start = max(await common.count_cells(client.workspace(workspace), session) - last + 1, 1)
        listing = history_pages(repl, start or 1, limit)
    if full:
        listing = _with_whole_calls(client.workspace(workspace), listing)
    await (_print_json(listing) if as_json else print_pages(listing, full))


async def _pages_by_time(
    workspace: Workspace, since: float | None, limit: int | None, session: str | None
) -> AsyncIterator[WorkspaceHistoryPage]:
    left = limit or 2**63
    while left > 0:
        page = await workspace.history_page(since, PAGE_CELLS if session else min(PAGE_CELLS, left))
        entries = [entry for entry in page.entries if session in (None, entry.session)]
        since = entries[left].started_at if len(entries) > left else page.next
        yield WorkspaceHistoryPage(entries[:left], since)
        left = left - len(entries) if since else 0


async def _with_whole_calls(workspace: Workspace, listing: AsyncIterator[Page]) -> AsyncIterator[Page]:
    """A history entry has room for only some calls and arguments. This fetches the rest."""
    async for page in listing:
        for entry in page.entries:
            result = entry.result
            if entry.attempt and (result.calls_dropped or not all(each.whole for each in result.calls)):
                result.calls, result.calls_dropped = await workspace.calls(entry), 0
            if entry.attempt and any(each.kind == "more" for each in entry.effects):
                waits = [each for each in entry.effects if each.kind in ("wait", "answer")]
                entry.effects[:] = [Effect("call", describe.action(each, None)) for each in result.calls]
                entry.effects.extend(waits)
        yield page


async def _print_json(listing: AsyncIterator[Page]) -> None:
    """One document, of which only a page is ever in memory."""
    print('{"entries": [', end="")
    separator, following = "", None
    async for page in listing:
        following = page.next
        for entry in page.entries:
            print(separator, json.dumps(render.history_json(entry)), sep="", end="")
            separator = ", "
    print(f'], "next": {json.dumps(following)}}}', flush=True)


async def print_pages(listing: AsyncIterator[Page], full: bool = False) -> None:
    following = None
    async for page in listing:
        following = page.next
        for entry in page.entries:
            _print_entry(entry, full, with_session=isinstance(page, WorkspaceHistoryPage))
    if isinstance(following, float):
        common.say(f"There is more: --since {moments.written(following)}", err=True, dim=True)
    elif following:
        common.say(f"There is more: --start {following}", err=True, dim=True)


def _most_telling(effects: list[Effect]) -> list[Effect]:
    """Writes, outside calls and waits come before reads, answers and clocks, if there is no room for all."""

    def is_action(effect: Effect) -> bool:
        is_call = effect.kind == "call" and records.acts(effect.detail.partition("(")[0])
        return is_call or effect.kind in ("wait", "answer")

    chosen = sorted(range(len(effects)), key=lambda at: not is_action(effects[at]))[:MAX_EFFECTS]
    return [effects[at] for at in sorted(chosen)]


def _print_entry(entry: HistoryEntry, full: bool, *, with_session: bool) -> None:
    error = entry.result.error
    when = datetime.datetime.fromtimestamp(entry.started_at)
    title = render.entry_title(entry, with_session=with_session)
    colour = "yellow" if entry.result.is_waiting else "red" if error else "green"
    common.say(f"{title}  {when:%F %T}  {entry.duration_ms:,.1f} ms", fg=colour)
    # Every line is indented, so that no text from a cell can pass for a heading.
    lines = [f"  > {line}".rstrip() for line in wording.printable(entry.source).splitlines()]
    effects = entry.effects if full else _most_telling(entry.effects)
    details = (
        f"  * {each.kind} {wording.clip(each.detail, None if full else MAX_CHARACTERS)}" for each in effects
    )
    lines += [wording.printable(detail.rstrip(), one_line=True) for detail in details]
    if hidden := len(entry.effects) - len(effects):
        lines.append(f"  * ... {wording.count(hidden, 'more effect')}, which --full lists")
    if output := render.output_text(entry.result, None if full else MAX_CHARACTERS):
        lines.append(textwrap.indent(output, "  "))
    common.say("\n".join([*lines, ""]))
