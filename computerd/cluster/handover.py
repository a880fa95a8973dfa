"""Letting workspaces go: those that are unused, those that others have more room for, and all at a stop."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterable

from computerd.cluster import placement
from computerd.cluster.leases import Leases
from computerd.errors import ComputerdError
from computerd.ownership import Lease
from computerd.session.workspaces import Workspaces

AT_ONCE = 4  # the others are served until their turn, so no pause grows with their number
PATIENCE_SECONDS = 0.05  # then a workspace that is at work gives its turn to the next
CALLS_SECONDS = 0.3  # for calls that are under way and are no cells
COPIES_SECONDS = 20  # from the stop, for uploads and downloads. Then they fail with `busy`


async def release_unused(leases: Leases, workspaces: Workspaces) -> None:
    surplus = placement.surplus(leases.me, leases.fittest())
    for lease in leases.all_held():
        workspace = workspaces.open.get(lease.name)
        if lease.cannot_open and not lease.users and (not workspace or workspace.idle):
            workspaces.close(lease.name)
            leases.give_up(lease)
    for lease in leases.unused():
        workspace = workspaces.open.get(lease.name)
        if lease.name in workspaces.provided:
            continue
        if not workspaces.is_in_use(lease.name):
            leases.give_up(lease)
            surplus -= 1
        elif surplus > 0 and workspace and workspace.idle:
            workspaces.close(lease.name)  # the next round releases it
            surplus -= 1
    await leases.release()


async def hand_over_all(in_order: AsyncIterable[Lease], leases: Leases, workspaces: Workspaces) -> None:
    """Returns once the daemon has drained."""
    turns, deadline = asyncio.Semaphore(AT_ONCE), time.monotonic() + COPIES_SECONDS

    async def begin(lease: Lease) -> None:
        await _take_turn(turns, lease, deadline)
        lease.is_leaving = True
        handover = tasks.create_task(_hand_over(lease, leases, workspaces))
        tasks.create_task(_end_turn(turns, handover, lease, workspaces))

    async with asyncio.TaskGroup() as tasks:
        await asyncio.gather(*[tasks.create_task(begin(lease)) async for lease in in_order])
        await workspaces.drain()


async def _take_turn(turns: asyncio.Semaphore, lease: Lease, deadline: float) -> None:
    """A copy cannot follow its workspace. So until its copies end, a workspace stays and is served."""
    await turns.acquire()
    while lease.copies and (seconds := deadline - time.monotonic()) > 0:
        turns.release()
        await asyncio.wait(lease.copies, timeout=seconds)
        await turns.acquire()


async def _end_turn(
    turns: asyncio.Semaphore, handover: "asyncio.Task[None]", lease: Lease, workspaces: Workspaces
) -> None:
    await asyncio.wait([handover], timeout=PATIENCE_SECONDS)
    if lease.name not in workspaces.open:
        await asyncio.wait([handover], timeout=CALLS_SECONDS)
    turns.release()


async def _hand_over(lease: Lease, leases: Leases, workspaces: Workspaces) -> None:
    """Its accepted cells finish first. Until then it stays here, so that they can be cancelled."""
    if not lease.is_held:
        return
    while workspace := workspaces.at_work_in(lease.name):
        workspace.actor.news.set()
        await workspace.actor.finished()
    with leases.handing_over(lease):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CALLS_SECONDS):
                await lease.unused()
        await asyncio.wait([workspaces.close(lease.name)])
        leases.give_up(lease)
        with contextlib.suppress(ComputerdError):  # then it is free when this daemon has gone
            await leases.release()
