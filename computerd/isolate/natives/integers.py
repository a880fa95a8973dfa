"""The digits of a huge integer. The engine takes quadratic time to find them, and so does Python's `int`."""

import decimal
import functools

_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX)
_SHORT_DIGITS = 256


def digits(hexadecimal: str) -> str:
    @functools.cache
    def weight(places: int) -> decimal.Decimal:
        return _EXACT.power(16, places)

    def convert(text: str) -> decimal.Decimal:
        if len(text) <= _SHORT_DIGITS:
            return decimal.Decimal(int(text, 16))
        half = len(text) // 2
        return _EXACT.fma(convert(text[:-half]), weight(half), convert(text[-half:]))

    return ("-" if hexadecimal.startswith("-") else "") + str(convert(hexadecimal.removeprefix("-")))
