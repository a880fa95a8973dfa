"""A workspace over time: copying it out, restoring a copy, and checking that it still replays."""

import asyncio
import contextlib
import functools
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import BinaryIO

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.server.access import WorkspaceAccess
from computerd.server.api import fields, pieces
from computerd.server.api.service import PIECE_BYTES
from computerd.session.workspace import Workspace
from computerd.store import copies, format, sessions
from computerd.store.failures import explained
from computerd.store.replication import moment


def _holding(access: WorkspaceAccess) -> contextlib.AbstractContextManager[Workspace]:
    """Keeps the workspace open, but does not create it."""
    workspaces = access.workspaces
    return workspaces.holding(workspaces.get(access.name, access.caller, creating=False))


@contextlib.asynccontextmanager
async def _existing(access: WorkspaceAccess) -> AsyncIterator[Workspace]:
    with _holding(access) as workspace:
        if not await workspace.database.file.exists():
            raise ComputerdError("notFound", f"there is no workspace {access.name!r}")
        yield workspace


def _scratch_folder(access: WorkspaceAccess) -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(
        dir=access.workspaces.folder.path / "workspaces", suffix=format.SCRATCH_SUFFIX
    )


async def export(access: WorkspaceAccess, sink: rpc.Capability) -> None:
    since = moment()
    try:
        with _scratch_folder(access) as folder:
            path = Path(folder, "copy")
            async with _existing(access) as workspace:
                await workspace.database.file.copy_out(path)
                await workspace.database.confirm(since)  # its pieces leave before its answer
            with path.open("rb") as copy:
                await pieces.send(access, sink, lambda: asyncio.to_thread(copy.read, PIECE_BYTES))
    except copies.FAILURES as error:
        raise explained(error) from None


async def restore(access: WorkspaceAccess, source: rpc.Capability) -> None:
    access.require_writable()
    limit = access.workspaces.limits(access.name).max_workspace_bytes
    taken = ComputerdError(
        "exists", f"the workspace {access.name!r} already exists: delete it, or use another name"
    )
    try:
        with _holding(access) as workspace, _scratch_folder(access) as folder:
            if await workspace.database.file.exists():
                raise taken
            received, checked = Path(folder, "received"), Path(folder, "checked")
            with received.open("wb") as file:
                await pieces.receive(
                    access, source, lambda piece: asyncio.to_thread(_append, file, piece, limit)
                )
            await asyncio.to_thread(copies.copy_in, received, checked)
            with _holding(access) as workspace:  # a new one, if it was deleted meanwhile
                await workspace.database.file.install(checked)
    except FileExistsError:
        raise taken from None
    except copies.FAILURES as error:
        raise explained(error) from None


def _append(file: BinaryIO, piece: bytes, limit: int) -> None:
    file.write(piece)
    if file.tell() > 2 * limit:
        raise ComputerdError("full", f"the copy is far larger than max_workspace_bytes ({limit})")


async def verify(access: WorkspaceAccess) -> list[rpc.Fields]:
    """A session at a time, in the actor's turn, so that none is rewound under the replay."""

    async def check(workspace: Workspace, name: str) -> rpc.Fields:
        cells, error = await workspace.session(name).verify()
        return {"session": name, "cells": cells} | ({"error": fields.error(error)} if error else {})

    async with _existing(access) as workspace:
        listing = await workspace.database.run(sessions.listing)
    return [await access.in_turn(functools.partial(check, name=name), name) for name, _, _ in listing]
