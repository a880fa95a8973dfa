"""Bearer tokens, as a client makes, lists and revokes them."""

from dataclasses import dataclass
from datetime import timedelta

from computerd.client.link import Link, Route, require_text


@dataclass(frozen=True)
class TokenInfo:
    """A token, without its text. Times are in seconds since 1970."""

    id: str
    label: str
    workspace: str | None  # None for an administrator's
    read_only: bool
    may_approve: bool
    created_at: float
    expires_at: float | None


class _Tokens:
    _link: Link
    _route: Route = ()

    async def revoke_token(self, token: str) -> None:
        """End a token, given by its text or its id, and the connections that use it."""
        await self._link.call(self._route, "revokeToken", token=require_text(token, "token"))

    async def tokens(self) -> list[TokenInfo]:
        """The tokens that have not ended, oldest first: a workspace's own, or all of the daemon's."""
        return [
            TokenInfo(
                each["id"],
                each["label"],
                each["workspace"] or None,
                each["readOnly"],
                each["mayApprove"],
                each["createdAt"],
                each["expiresAt"] or None,
            )
            for each in (await self._link.call(self._route, "tokens"))["tokens"]
        ]

    async def _create_token(self, label: str, expires_in: float | timedelta | None, **rights: bool) -> str:
        seconds = expires_in.total_seconds() if isinstance(expires_in, timedelta) else expires_in
        if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
            raise ValueError(
                f"expires_in must be seconds above zero, a timedelta, or None for never, not {expires_in!r}"
            )
        for name, right in rights.items():
            if not isinstance(right, bool):
                raise TypeError(f"{name} must be True or False, not {right!r}")
        params = {"label": require_text(label, "label"), "expiresIn": float(seconds or 0), **rights}
        return str((await self._link.call(self._route, "createToken", **params))["token"])


class WorkspaceTokens(_Tokens):
    async def create_token(
        self,
        read_only: bool = False,
        *,
        may_approve: bool = False,
        label: str = "",
        expires_in: float | timedelta | None = None,
    ) -> str:
        """A token that opens this workspace alone. Its text cannot be read again. A number is in seconds."""
        return await self._create_token(label, expires_in, readOnly=read_only, mayApprove=may_approve)


class DaemonTokens(_Tokens):
    async def create_token(self, *, label: str = "", expires_in: float | timedelta | None = None) -> str:
        """An administrator's token, which does over HTTP what the socket does."""
        return await self._create_token(label, expires_in)
