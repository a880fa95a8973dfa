"""Which parts of a granted header are secret, and what can be done when a server echoes one.

A key is replaced wherever it stands. A number, a plain word or a very short text is *ordinary*: it may
stand in a response by chance, where replacing it would spoil the data. Such a response has to be refused.
"""

import base64
import re
from collections.abc import Iterable

from computerd.protocol import credentials
from computerd.protocol.known_secrets import SHORTEST, KnownSecrets

CREDENTIAL_NAME = re.compile(
    r"auth|key|token|secret|pass|cred|cookie|sig|session|\b(pin|otp)\b", re.IGNORECASE
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_WORD = re.compile(r"[A-Za-z][a-z]{,10}|[A-Z]{,11}")
_SWITCH = re.compile(r"true|false|yes|no|on|off|0|1", re.IGNORECASE)
_LOGIN = re.compile(r"(basic|bearer|token) ", re.IGNORECASE)
_CREDENTIAL_PAIR = re.compile(
    r"""(?i)(?:key|token|secret|pass|password|auth|session|session_?id|sid|\bpin)=(?!=)"?([^\s;,"]+)"""
)
_SCHEME = re.compile(r"\A[A-Za-z-]{1,20} +")
_PART = re.compile(r"""(?:[\w.-]+=(?=[^=\s;,]))?"?([^\s;,"]+)""")  # a word, or the value of a pair


def is_setting(name: str, value: str) -> bool:
    """Such as `Accept: text/html`, `X-Tenant: 1234567` or `X-Region: eu`."""
    is_plain = len(value) < SHORTEST or bool(_NUMBER.fullmatch(value))
    return credentials.is_harmless_header(name) or (is_plain and not CREDENTIAL_NAME.search(name))


def to_hide(values: Iterable[str]) -> KnownSecrets:
    texts = (text for value in values for text in (*_wholes(value), *_parts(value)))
    return KnownSecrets(text for text in texts if not _is_ordinary(text))


def to_refuse(headers: Iterable[tuple[str, str]]) -> KnownSecrets:
    texts = (text for name, value in headers for text in _likely_secrets(name, value))
    return KnownSecrets(
        (text for text in texts if text and _is_ordinary(text) and not _SWITCH.fullmatch(text)),
        whole_words=True,
    )


def _likely_secrets(name: str, value: str) -> list[str]:
    """Not `en` in `Cookie: id=f3a9c1d2; lang=en`, which has a real key, and no word of `X-Title: My App`."""
    parts = _parts(value) if CREDENTIAL_NAME.search(name) or _LOGIN.match(value) else [value]
    named: list[str] = _CREDENTIAL_PAIR.findall(value)
    return [*named, max(parts, key=len, default="")] if all(map(_is_ordinary, parts)) else named


def _is_ordinary(text: str) -> bool:
    return len(text) < SHORTEST or bool(_NUMBER.fullmatch(text) or _WORD.fullmatch(text))


def _wholes(value: str) -> list[str]:
    return [value, _SCHEME.sub("", value), _basic_pair(value)]


def _parts(value: str) -> list[str]:
    """A server may echo only the key after `Bearer`, one cookie, or the password in `Basic`."""
    if pair := _basic_pair(value):
        user, _, password = pair.partition(":")
        # Some services take their key as the user, with a password such as "x".
        return [user if len(password) < SHORTEST and not _is_ordinary(user) else password or user]
    return _PART.findall(_SCHEME.sub("", value))


def _basic_pair(value: str) -> str:
    scheme, _, encoded = value.partition(" ")
    try:
        return base64.b64decode(encoded).decode() if scheme.lower() == "basic" else ""
    except ValueError:
        return ""
