"""Digests and key derivation. Only algorithms that every Python has, so that any host answers alike."""

import hashlib
import hmac as hmac_module


def digest(algorithm: str, data: bytes, length: int | None) -> bytes:
    """`length` is for SHAKE, whose output has no size of its own."""
    hasher = getattr(hashlib, algorithm)(data, usedforsecurity=False)
    return bytes(hasher.digest() if length is None else hasher.digest(length))


def hmac(algorithm: str, key: bytes, data: bytes) -> bytes:
    return hmac_module.digest(key, data, algorithm)


def pbkdf2(algorithm: str, password: bytes, salt: bytes, iterations: int, length: int) -> bytes:
    return hashlib.pbkdf2_hmac(algorithm, password, salt, iterations, length) if length else b""


def equal(left: bytes, right: bytes) -> bool:
    return hmac_module.compare_digest(left, right)
