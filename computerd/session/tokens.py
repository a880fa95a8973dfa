"""Bearer tokens: making them, finding what one opens, and telling its users when it ends."""

import asyncio
import hashlib
import heapq
import hmac
import math
import secrets
from collections.abc import Callable, Iterable, Mapping

from computerd.errors import ComputerdError
from computerd.session.clock import Alarm, Clock
from computerd.store.folder import check_name
from computerd.store.grants_file import Ending as Ending
from computerd.store.grants_file import GrantStore, Token, id_of

PREFIX = "cmpd_"  # so that a scanner can find one, and no command line takes it for an option
RANDOM_BYTES = 32
MAX_LIFE_SECONDS = 100 * 365 * 86400
CLOCK_CHECK_SECONDS = 60  # expiry is by the wall clock, which may be set forward


class Tokens:
    """All are in memory, so finding one costs a hash. Memory changes only once the store has.

    In a cluster, another daemon may have made or ended one: `refresh` before a decision rests on memory.
    """

    def __init__(self, store: GrantStore, stored: Iterable[Token], clock: Clock) -> None:
        self._store = store
        self.are_shared = store.is_shared
        store.on_tokens = self._take_in
        self._clock = clock
        self._by_id: dict[str, Token] = {}
        self._by_workspace: dict[str | None, dict[str, Token]] = {}
        self._expiries: list[tuple[float, str]] = []  # a heap
        self._watchers: dict[str, dict[object, Callable[[Ending], None]]] = {}
        self._alarms: dict[str, Alarm] = {}
        self._changing = asyncio.Lock()
        self._take_in(stored, {})

    def refresh(self, text: str | None = None) -> "asyncio.Future[None] | None":
        """None on one machine. Asking about an unknown `text` is paced, so guesses cannot flood the store."""
        return self._store.refresh(paced=text is not None and not self.find(text))

    async def confirm(self, token: Token | None = None) -> None:
        """Learn what other daemons have changed. Raises ComputerdError if `token` has ended."""
        if refreshing := self.refresh():
            await refreshing
        if token and not self.is_live(token):
            raise ComputerdError("denied", "the token has expired or has been revoked")

    def by_id(self, token_id: str) -> Token | None:
        return self._by_id.get(token_id)

    def find(self, text: str) -> Token | None:
        """What `text` opens now, if anything."""
        digest = _digest(text)
        token = self._by_id.get(id_of(digest))
        return token if token and hmac.compare_digest(token.digest, digest) and self.is_live(token) else None

    def is_live(self, token: Token) -> bool:
        return token.id in self._by_id and (token.expires_at or math.inf) > self._clock.wall()

    def listing(self, workspace: str | None = None) -> list[Token]:
        """The live tokens of one workspace, or all of them, oldest first."""
        among = self._by_id if workspace is None else self._by_workspace.get(workspace, {})
        return list(filter(self.is_live, among.values()))

    def workspaces(self) -> list[str]:
        return [
            name for name, its in self._by_workspace.items() if name and any(map(self.is_live, its.values()))
        ]

    def watch(self, token: Token, on_end: Callable[[Ending], None]) -> Callable[[], None]:
        """`on_end` is called once, when the token ends. Returns the function that stops watching."""
        if token.id not in self._by_id:
            return self._clock.call_later(0, lambda: on_end("revoked")).cancel
        key, watchers = object(), self._watchers.setdefault(token.id, {})
        watchers[key] = on_end
        if token.expires_at and token.id not in self._alarms:
            self._await_expiry(token, token.expires_at)

        def unwatch() -> None:
            if watchers.pop(key, None) and not watchers:
                self._stop_watching(token)

        return unwatch

    async def create(
        self,
        workspace: str | None,
        label: str,
        expires_in: float,
        read_only: bool = False,
        may_approve: bool = False,
    ) -> str:
        """The new token's text. With no workspace it is an administrator's, and with 0 it never expires."""
        if label:
            check_name(label, "token's")
        if not 0 <= expires_in <= MAX_LIFE_SECONDS:
            raise ComputerdError("invalid", f"a token expires in up to 100 years, not {expires_in} seconds")
        if read_only and may_approve:
            raise ComputerdError("invalid", "a read-only token cannot approve, since that continues a cell")
        async with self._changing:
            text = self._unused_text()
            now = self._clock.wall()
            expires_at = now + expires_in if expires_in else None
            token = Token(_digest(text), workspace, label, read_only, may_approve, now, expires_at)
            await self._store.change_tokens([token], self._take_expired(now), "expired")
        return text

    def _unused_text(self) -> str:
        """An id is only part of a digest, so two could be the same."""
        while True:
            text = PREFIX + secrets.token_urlsafe(RANDOM_BYTES)
            if id_of(_digest(text)) not in self._by_id:
                return text

    async def revoke(self, text_or_id: str, workspace: str | None = None) -> None:
        """With a workspace, only a token of that one."""
        async with self._changing:
            await self.confirm()
            token = self._by_id.get(text_or_id) or self._by_id.get(id_of(_digest(text_or_id)))
            if token is None or workspace not in (None, token.workspace):
                where = "" if workspace is None else f" for the workspace {workspace!r}"
                raise ComputerdError("notFound", f"there is no such token{where}: it may have ended already")
            await self._store.change_tokens([], [token], "revoked")

    async def end_all(self, workspace: str) -> bool:
        """Whether it had any. If not, this does not pause."""
        if workspace not in self._by_workspace:
            return False
        async with self._changing:
            its = list(self._by_workspace.get(workspace, {}).values())
            await self._store.change_tokens([], its, "deleted")
        return True

    def _take_in(self, added: Iterable[Token], ended: Mapping[str, Ending]) -> None:
        for token in added:
            if token.id not in self._by_id:
                self._remember(token)
        removed = [self._by_id[each] for each in ended if each in self._by_id]
        for token in removed:
            del self._by_id[token.id], self._by_workspace[token.workspace][token.id]
            if not self._by_workspace[token.workspace]:
                del self._by_workspace[token.workspace]
        for token in removed:
            self._tell(token, ended[token.id])

    def _remember(self, token: Token) -> None:
        self._by_id[token.id] = self._by_workspace.setdefault(token.workspace, {})[token.id] = token
        if token.expires_at:
            heapq.heappush(self._expiries, (token.expires_at, token.id))

    def _take_expired(self, now: float) -> list[Token]:
        ids = []
        while self._expiries and self._expiries[0][0] <= now:
            ids.append(heapq.heappop(self._expiries)[1])
        return [self._by_id[each] for each in ids if each in self._by_id]

    def _await_expiry(self, token: Token, at: float) -> None:
        def check() -> None:
            if self.is_live(token):
                self._await_expiry(token, at)
            else:
                self._tell(token, "expired")

        seconds = min(max(at - self._clock.wall(), 0), CLOCK_CHECK_SECONDS)
        self._alarms[token.id] = self._clock.call_later(seconds, check)

    def _tell(self, token: Token, why: Ending) -> None:
        watchers = self._stop_watching(token)
        while watchers:  # one of them may stop another's watch
            watchers.popitem()[1](why)

    def _stop_watching(self, token: Token) -> dict[object, Callable[[Ending], None]]:
        if alarm := self._alarms.pop(token.id, None):
            alarm.cancel()
        return self._watchers.pop(token.id, {})


def _digest(text: str) -> bytes:
    """A token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
