"""Digests and key derivation. Only algorithms that every Python has, so that any host answers alike."""

import hashlib
import hmac as hmac_module

from computerd.errors import GuestError

_MAX_HKDF_BLOCKS = 255


def digest(algorithm: str, data: bytes, length: int | None) -> bytes:
    """`length` is for SHAKE, whose output has no size of its own."""
    hasher = getattr(hashlib, algorithm)(data, usedforsecurity=False)
    return bytes(hasher.digest() if length is None else hasher.digest(length))


def hmac(algorithm: str, key: bytes, data: bytes) -> bytes:
    return hmac_module.digest(key, data, algorithm)


def pbkdf2(algorithm: str, password: bytes, salt: bytes, iterations: int, length: int) -> bytes:
    return hashlib.pbkdf2_hmac(algorithm, password, salt, iterations, length) if length else b""


def hkdf(algorithm: str, key: bytes, salt: bytes, info: bytes, length: int) -> bytes:
    """RFC 5869."""
    secret = hmac(algorithm, salt, key)
    if length > _MAX_HKDF_BLOCKS * len(secret):
        raise GuestError("Invalid key length", name="RangeError", code="ERR_CRYPTO_INVALID_KEYLEN")
    blocks = [b""]
    for number in range(-(-length // len(secret))):
        blocks.append(hmac(algorithm, secret, blocks[-1] + info + bytes([number + 1])))
    return b"".join(blocks)[:length]


def scrypt(password: bytes, salt: bytes, length: int, n: int, r: int, p: int, max_bytes: int) -> bytes:
    try:
        key = hashlib.scrypt(password, salt=salt, n=n, r=r, p=p, maxmem=max_bytes, dklen=length or 1)
    except ValueError:
        raise GuestError(
            f"Invalid scrypt params: N must be a power of 2, and 128 * N * r less than maxmem ({max_bytes})",
            name="RangeError",
            code="ERR_CRYPTO_INVALID_SCRYPT_PARAMS",
        ) from None
    return key[:length]


def equal(left: bytes, right: bytes) -> bool:
    return hmac_module.compare_digest(left, right)
