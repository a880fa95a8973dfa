"""A workspace over time: copying it out, restoring a copy, and checking that it still replays."""

import asyncio
import functools
import tempfile
from pathlib import Path
from typing import BinaryIO

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.server.access import WorkspaceAccess
from computerd.server.api import fields, pieces
from computerd.server.api.service import PIECE_BYTES
from computerd.session.workspace import Workspace
from computerd.store import copies, format, sessions
from computerd.store.database import explained


def _existing(access: WorkspaceAccess) -> Path:
    path = access.workspaces.folder.claim(access.name)
    if not path.exists():
        raise ComputerdError("notFound", f"there is no workspace {access.name!r}")
    return path


async def export(access: WorkspaceAccess, sink: rpc.Capability) -> None:
    path = _existing(access)
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=format.SCRATCH_SUFFIX) as copy:
            with access.holding() as workspace:
                await workspace.database.run(lambda _: None)  # checks the file, and commits what is open
                await asyncio.to_thread(copies.copy_out, path, Path(copy.name))
            await pieces.send(access, sink, lambda: asyncio.to_thread(copy.read, PIECE_BYTES))
    except copies.FAILURES as error:
        raise explained(error) from None


async def restore(access: WorkspaceAccess, source: rpc.Capability) -> None:
    access.require_writable()
    workspaces = access.workspaces
    path, limit = workspaces.folder.claim(access.name), workspaces.limits(access.name).max_workspace_bytes
    taken = ComputerdError(
        "exists", f"the workspace {access.name!r} already exists: delete it, or use another name"
    )
    if path.exists():
        raise taken
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, suffix=format.SCRATCH_SUFFIX) as folder:
            received, checked = Path(folder, "received"), Path(folder, "checked")
            with received.open("wb") as file:
                await pieces.receive(
                    access, source, lambda piece: asyncio.to_thread(_append, file, piece, limit)
                )
            await asyncio.to_thread(copies.copy_in, received, checked)
            await workspaces.close(access.name, lambda: asyncio.to_thread(format.install, checked, path))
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
    _existing(access)

    async def check(workspace: Workspace, name: str) -> rpc.Fields:
        cells, error = await workspace.session(name).verify()
        return {"session": name, "cells": cells} | ({"error": fields.error(error)} if error else {})

    listing = await access.open().database.run(sessions.listing)
    return [await access.in_turn(functools.partial(check, name=name), name) for name, _, _ in listing]
