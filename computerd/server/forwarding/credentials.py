"""How two daemons prove to each other that they know the cluster's secret, which neither sends. No I/O.

A proof is good for one connection to one daemon, so it is worth nothing to whoever has taken over an address.
"""

import base64
import hashlib
import hmac
import itertools
import secrets
from collections import defaultdict

import msgspec

from computerd.errors import ComputerdError
from computerd.server.rights import Right

SCHEME = "Computerd-Daemon "
PROOF_HEADER = "Computerd-Proof"
REMEMBERED = 4096  # serials of each sender, since its connections may arrive in any order


class Identity(msgspec.Struct, frozen=True):
    """A client, as the daemon that it is connected to knows it."""

    id: str
    advertise: str  # of that daemon
    right: Right
    token_id: str
    workspace: str | None  # the token's


class _Claims(msgspec.Struct):
    sender: str
    serial: int
    receiver: str
    certificate: str  # the digest of the one that the sender was shown, unless an authority vouched for it
    client: Identity | None  # None if the sender speaks for itself


class Credentials:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self._sender = secrets.token_hex(16)
        self._serials = itertools.count()
        self._seen: defaultdict[str, set[int]] = defaultdict(set)
        self._forgotten: dict[str, int] = {}  # by sender: a serial below this counts as used

    def authorization(self, receiver: str, certificate: bytes, client: Identity | None) -> str:
        claims = _Claims(self._sender, next(self._serials), receiver, _digest(certificate), client)
        text = base64.b64encode(msgspec.json.encode(claims)).decode()
        return f"{SCHEME}{text}.{self._sign('request', text)}"

    def proof(self, authorization: str) -> str:
        """What the receiver answers, to show that it knows the secret too."""
        return self._sign("answer", authorization)

    def is_proof(self, answer: str, authorization: str) -> bool:
        return _same(answer, self.proof(authorization))

    def check(self, authorization: str, receiver: str, certificate: bytes) -> Identity | None:
        """The client for whom the sender speaks, if any. Raises ComputerdError."""
        text, _, signature = authorization.removeprefix(SCHEME).partition(".")
        if not _same(signature, self._sign("request", text)):
            raise ComputerdError("denied", "the request is not from a daemon of this cluster")
        claims = msgspec.json.decode(base64.b64decode(text), type=_Claims)
        if claims.receiver != receiver:
            raise ComputerdError("denied", "another daemon has this address now")
        if claims.certificate not in ("", _digest(certificate)):
            raise ComputerdError(
                "denied", "TLS ends before this daemon, with a certificate that is not trusted"
            )
        self._spend(claims.sender, claims.serial)
        return claims.client

    def _spend(self, sender: str, serial: int) -> None:
        seen = self._seen[sender]
        if serial in seen or serial < self._forgotten.get(sender, 0):
            raise ComputerdError("denied", "this proof has been used")
        seen.add(serial)
        if len(seen) > 2 * REMEMBERED:
            latest = sorted(seen)[-REMEMBERED:]
            self._seen[sender], self._forgotten[sender] = set(latest), latest[0]

    def _sign(self, purpose: str, text: str) -> str:
        return hmac.new(self._secret, f"{purpose} {text}".encode(), "sha256").hexdigest()


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _digest(certificate: bytes) -> str:
    return hashlib.sha256(certificate).hexdigest() if certificate else ""
