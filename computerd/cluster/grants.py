"""A cluster's GrantStore. Every daemon mirrors all grants and tokens, and asks PostgreSQL what has changed.

Nothing is pushed, so nothing can be missed. One read serves all who wait. If nobody does, there is still one
every second, to end the connections of revoked tokens.
"""

import asyncio
import contextlib
from collections.abc import Callable, Mapping, Sequence

from computerd import rpc
from computerd.cluster import grant_rows
from computerd.cluster.grant_rows import Changes, Owned
from computerd.cluster.postgres import InDoubt, Postgres
from computerd.errors import ComputerdError
from computerd.ownership import Lease, NotHere
from computerd.store.grants_file import Ending, Granted, Token

POLL_SECONDS = 1
PACE_SECONDS = 0.05  # so wrong tokens cause 20 reads a second at most


class ClusterGrants:
    is_shared = True

    def __init__(self, postgres: Postgres, held: Callable[[str], Lease | None]) -> None:
        """Only a workspace's owner may change its grants or give it tokens: `held` says if it is here."""
        self._postgres = postgres
        self._held = held
        self.on_granted: Callable[[str, Granted], None] = lambda *_: None
        self.on_tokens: Callable[[Sequence[Token], Mapping[str, Ending]], None] = lambda *_: None
        self._seen = 0
        self._granted_names: set[str] = set()
        self._token_ids: set[str] = set()
        self._loop = asyncio.get_running_loop()
        self._waiting: list[asyncio.Future[None]] = []
        self._due = asyncio.Event()
        self._pacing: asyncio.TimerHandle | None = None
        self._read_at = 0.0
        self._following: asyncio.Task[None] | None = None

    def read(self) -> tuple[dict[str, Granted], list[Token]]:
        everything = grant_rows.everything(self._postgres)
        self._take_in(everything)
        self._following = self._following or asyncio.create_task(self._follow())
        return {name: everything.granted[name] for name in self._granted_names}, everything.added

    def close(self) -> None:
        if self._following:
            self._following.cancel()

    def refresh(self, *, paced: bool = False) -> "asyncio.Future[None]":
        self._waiting.append(waiter := self._loop.create_future())
        if not paced:
            self._due.set()
        elif not self._pacing:
            self._pacing = self._loop.call_at(self._read_at + PACE_SECONDS, self._due.set)
        return waiter

    async def set_granted(self, workspace: str, granted: Granted) -> None:
        owned = self._owned(workspace)
        if not await grant_rows.set_granted(self._postgres, owned, granted, self._seen):
            raise NotHere(workspace)
        await self._read_back()

    async def change_tokens(self, added: Sequence[Token], removed: Sequence[Token], why: Ending) -> None:
        # A deposed owner could add one to a workspace that is being deleted, or end those of its namesake.
        fenced = added or (removed if why == "deleted" else ())
        workspace = fenced[0].workspace if fenced else None
        owned = Owned() if workspace is None else self._owned(workspace)
        if not await grant_rows.change_tokens(self._postgres, owned, added, removed, why):
            raise NotHere(workspace or "")
        await self._read_back()

    def _owned(self, workspace: str) -> Owned:
        if not (lease := self._held(workspace)):
            raise NotHere(workspace)
        return Owned(workspace, lease.epoch)

    async def _read_back(self) -> None:
        """A change is in force only once it has been read."""
        try:
            await self.refresh()
        except ComputerdError:
            raise InDoubt("the change could not be read back") from None

    async def _follow(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._due.wait()
            served, failure = self._take_waiting(), None
            try:
                if await grant_rows.version(self._postgres) != self._seen:
                    self._take_in(await grant_rows.changes_since(self._postgres, self._seen))
            except ComputerdError as error:
                served, failure = served + self._take_waiting(), error.message
            except Exception as error:
                rpc.log_fault(error)
                failure = "the daemon met a fault, which it has logged"
            for waiter in served:
                if waiter.cancelled():
                    continue
                if failure:
                    why = f"grants and tokens cannot be checked now, so try again later: {failure}"
                    waiter.set_exception(ComputerdError("busy", why))
                else:
                    waiter.set_result(None)

    def _take_waiting(self) -> "list[asyncio.Future[None]]":
        self._due.clear()
        if self._pacing:
            self._pacing.cancel()
        taken, self._waiting, self._pacing, self._read_at = self._waiting, [], None, self._loop.time()
        return taken

    def _take_in(self, changes: Changes) -> None:
        granted, ended, added_ids = changes.granted, changes.ended, {each.id for each in changes.added}
        if changes.is_everything:
            granted = dict.fromkeys(self._granted_names, Granted()) | granted
            ended = {each: ended.get(each, "revoked") for each in self._token_ids - added_ids}
        for name, its in granted.items():
            (self._granted_names.discard if its == Granted() else self._granted_names.add)(name)
            self.on_granted(name, its)
        self._token_ids |= added_ids
        self._token_ids.difference_update(ended)
        self.on_tokens(changes.added, ended)
        self._seen = changes.version
