"""The methods for tokens, of the `Workspace` and `Computer` capabilities."""

from computerd import rpc
from computerd.rpc import Fields
from computerd.rpc.structs import Rows
from computerd.server.api.service import WorkspaceBound
from computerd.store.grants_file import Token


class TokenMethods(WorkspaceBound):
    @rpc.method
    async def createToken_context(
        self, readOnly: bool, mayApprove: bool, expiresIn: float, label: str = ""
    ) -> Fields:
        tokens = self._require_writable_here().tokens
        return {"token": await tokens.create(self._access.name, label, expiresIn, readOnly, mayApprove)}

    @rpc.method
    async def revokeToken_context(self, token: str = "") -> None:
        await self._require_writable_here().tokens.revoke(token, self._access.name)

    @rpc.method
    async def tokens_context(self) -> Fields:
        await (tokens := self._require_writable_here().tokens).confirm()
        return listed(tokens.listing(self._access.name))


def listed(tokens: list[Token]) -> Fields:
    return {"tokens": Rows(tokens, _token_info)}


def _token_info(token: Token) -> Fields:
    return {
        "id": token.id,
        "label": token.label,
        "workspace": token.workspace or "",
        "readOnly": token.read_only,
        "mayApprove": token.may_approve,
        "createdAt": token.created_at,
        "expiresAt": token.expires_at or 0,
    }
