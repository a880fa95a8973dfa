"""Gives commands their turns, and keeps the checkouts of the workspaces that ran one lately."""

import asyncio
import os
import subprocess
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from computerd.calls.container.checkout import Checkout
from computerd.calls.container.layout import Layout
from computerd.calls.container.request import Command, Context, require_grant
from computerd.calls.container.sandbox import Launcher, unavailable
from computerd.calls.container.watch import DiskWatch
from computerd.config import Config
from computerd.tasks import Tasks

MAX_CHECKOUTS = 1000
MAX_ENTRIES = 1_000_000  # in all manifests, at about 300 bytes of memory each
MAX_WATCHED = 16  # a user may have only 128 instances of inotify


@dataclass(slots=True)
class _Place:
    """A workspace's commands run one at a time, so each sees what the last one wrote."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: int = 0
    checkout: Checkout | None = None


class Containers:
    def __init__(self, folder: Path, config: Callable[[], Config], private: list[Path]) -> None:
        """`folder` is for the checkouts. No command may see the `private` paths."""
        self._folder = folder
        self._config = config
        self.private = private
        self._layout: tuple[Config, Layout] | None = None
        self._launcher = Launcher()
        self._places: OrderedDict[str, _Place] = OrderedDict()  # least recently used first
        self._commands = asyncio.Semaphore(config().container.max_commands)
        self._tasks = Tasks()
        if folder.exists():  # after a crash, nothing says what the old checkouts hold
            self._remove(*folder.iterdir())

    async def run(self, command: Command, context: Context) -> dict[str, Any]:
        """Raises GuestError. A cancellation kills the command, and waits until its changes are stored."""
        from computerd.calls.container.run import Run  # most daemons never need the proxy's library

        name = context.grants.workspace
        place = self._places.setdefault(name, _Place())
        place.users += 1
        try:
            async with place.turn, self._commands:
                require_grant(context.grants)
                self._places.move_to_end(name)
                layout = self._current_layout()
                run = Run(command, context, self._checkout(place, layout), self._config().container)
                running = self._tasks.spawn(run.run(self._launcher, layout))
                cancellation = await _outlast_cancellation(running, run.cancel)
                result = running.result()
                if cancellation and not context.answers_when_killed:
                    raise cancellation
                return result
        finally:
            place.users -= 1
            self._fit_budgets()

    def _current_layout(self) -> Layout:
        config = self._config()
        if self._layout is None or self._layout[0] is not config:
            try:
                self._layout = config, Layout(config, self.private)
            except (ValueError, OSError) as error:
                raise unavailable(f"the daemon's configuration must be mended: {error}") from None
        return self._layout[1]

    def _checkout(self, place: _Place, layout: Layout) -> Checkout:
        old = place.checkout
        if old and not old.is_spoiled and (old.owner, old.fixed) == (layout.user, layout.fixed):
            return old
        self._discard(place)
        self._folder.mkdir(0o700, exist_ok=True)
        place.checkout = Checkout(self._folder / os.urandom(8).hex(), layout.user, layout.fixed)
        return place.checkout

    def _fit_budgets(self) -> None:
        """The latest checkout stays, however large."""
        room, entries = self._config().container.max_cache_bytes, MAX_ENTRIES
        for age, (name, place) in enumerate(reversed(list(self._places.items()))):
            if checkout := place.checkout:
                room, entries = room - checkout.disk_bytes, entries - checkout.count
            if place.users:
                continue
            if not checkout or checkout.is_spoiled or (age and min(room, entries, MAX_CHECKOUTS - age) < 0):
                self.forget(name)
            elif age >= MAX_WATCHED and checkout.disk_watch.is_open:
                self._stop_watching(checkout)

    def forget(self, workspace: str) -> None:
        """Remove its checkout, as soon as no command uses it."""
        place = self._places.get(workspace)
        if place and not place.users:
            self._discard(self._places.pop(workspace))
        elif place and place.checkout:
            place.checkout.is_spoiled = True

    def forget_idle(self) -> None:
        for name in [name for name, place in self._places.items() if not place.users]:
            self.forget(name)

    def _discard(self, place: _Place) -> None:
        checkout, place.checkout = place.checkout, None
        if checkout:
            self._stop_watching(checkout)
            self._remove(checkout.path)

    def _stop_watching(self, checkout: Checkout) -> None:
        watch, checkout.disk_watch = checkout.disk_watch, DiskWatch()
        self._tasks.spawn(asyncio.to_thread(watch.close))

    def _remove(self, *paths: Path) -> None:
        self._tasks.spawn(asyncio.to_thread(_remove_trees, paths))

    async def close(self) -> None:
        await self._tasks.wait()
        self.forget_idle()
        await self._launcher.close()
        await self._tasks.wait()


async def _outlast_cancellation(
    task: "asyncio.Task[Any]", on_cancel: Callable[[], None]
) -> asyncio.CancelledError | None:
    """Wait for `task`, whatever happens. Returns the cancellation that came meanwhile, if one did."""
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
            on_cancel()
    return cancellation


def _remove_trees(paths: tuple[Path, ...]) -> None:
    """`shutil.rmtree` fails on a very deep tree, and on a directory that shuts out its owner."""
    for path in paths:
        for program in ("rm", "-rf"), ("chmod", "-R", "u+rwX"), ("rm", "-rf"):
            if os.path.lexists(path):
                subprocess.run([*program, path], stderr=subprocess.DEVNULL, env={"PATH": os.defpath})
