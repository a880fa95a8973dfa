"""In a cluster any daemon may revoke a token, so each call with a token first asks PostgreSQL.

That check begins after the call arrives. So it sees every revocation that had returned by then.
"""

import time

from computerd.errors import ComputerdError
from computerd.session.tokens import Tokens
from computerd.store.grants_file import Token

# What leaves so soon after a check needs no other: it could as well have been on the network already.
FRESH_SECONDS = 0.005


class TokenCheck:
    def __init__(self, tokens: Tokens, token: Token) -> None:
        self._tokens = tokens
        self._token = token
        self._confirmed_at = 0.0

    async def before_call(self) -> None:
        """Calls that wait here go on in the order in which they came."""
        asked_at = time.monotonic()
        await self._tokens.confirm(self._token)
        self._confirmed_at = asked_at

    async def before_sending(self) -> None:
        """For what is sent later: a piece of a file, or a call to a module that the client provides."""
        if time.monotonic() - self._confirmed_at > FRESH_SECONDS:
            await self.before_call()

    async def before_answer(self) -> None:
        try:
            await self.before_sending()
        except ComputerdError as error:
            if error.code == "denied":
                raise
            raise ComputerdError("unknown", f"the answer is withheld, since {error.message}") from None
