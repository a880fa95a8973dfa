"""`Math.sin` and its kin come from the host's C library. Their last digit varies with it, and with the CPU.

So each cell records which library and variant it had. If a cell is replayed with another, calling any of
those functions is a divergence, even if its result would only have been stored in a variable. Samples cannot
clear a function: glibc's two variants of `log` differ on too few inputs. Brotli's compressor is guarded too,
since `log2` decides how it encodes.
"""

import contextlib
import ctypes
import functools
import math
import mmap
import platform
from collections.abc import Callable, Iterator
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

import xxhash

from computerd.isolate.engine import Engine
from computerd.isolate.placement import ENGINE_FILE, ffi, libc

MAX_EXACT_EXPONENT = 1100
LIBRARY = "-".join(platform.libc_ver())
# By the inputs that libm.js gives them. Cells record a digest of the results in this order, so it must stay.
FUNCTIONS = {
    "fractions": "acos asin atanh",
    "overOne": "acosh",
    "positive": "asinh atan cbrt cos cosh exp expm1 log log10 log1p log2 sin sinh tan tanh",
    "pairs": "atan2 hypot pow",
}


def fingerprint(engine: Engine) -> str:
    """The library's version, and a digest of results, which tells its variants and builds apart."""
    sample = engine.evaluate(Path(__file__).with_suffix(".js").read_text(), "")
    return f"{LIBRARY}-{xxhash.xxh64_hexdigest(b''.join(engine.call(sample, FUNCTIONS)))}"


@contextlib.contextmanager
def refusing(on_call: Callable[[str], NoReturn]) -> Iterator[None]:
    """Meanwhile calls of those functions go to `on_call`, which is told the function's name."""
    slots = _guarded_slots()
    real = {name: slot[0] for name, slot in slots.items()}

    def stand_in(name: str) -> Any:
        def call(base: float, exponent: float) -> float:
            exact = _exact_power(base, exponent) if name == "pow" else None
            return on_call(name) if exact is None else exact

        return ffi.callback("double(double, double)", call)

    stand_ins = {name: stand_in(name) for name in slots}
    try:
        for name, slot in slots.items():
            slot[0] = stand_ins[name]
        yield
    finally:
        for name, slot in slots.items():
            slot[0] = real[name]


def _exact_power(base: float, exponent: float) -> float | None:
    """Every library agrees on a power that needs no rounding, such as 2 ** 31."""
    if base == 0 and exponent > 0:
        return math.pow(base, exponent)
    if math.isfinite(base) and base and exponent.is_integer() and abs(exponent) <= MAX_EXACT_EXPONENT:
        power = Fraction(base) ** int(exponent)
        with contextlib.suppress(OverflowError):
            if float(power) == power:
                return float(power)
    return None


@functools.cache
def _guarded_slots() -> dict[str, Any]:
    brotli_file: str = find_spec("_brotli").origin  # type: ignore[union-attr, assignment]
    engine = _slots(ENGINE_FILE, "JS_NewContext", " ".join(FUNCTIONS.values()).split())
    brotli = _slots(brotli_file, "BrotliEncoderVersion", ["log2"])
    return engine | {"log2 by way of Brotli's compressor": brotli["log2"]}


def _slots(library: str, landmark: str, functions: list[str]) -> dict[str, Any]:
    """Where the library keeps the address of each function. `landmark` is any function that it exports."""
    from elftools.elf.elffile import ELFFile  # slow to import, and seldom needed

    with open(library, "rb") as file:
        elf: Any = ELFFile(file)
        symbols = elf.get_section_by_name(".dynsym")
        offsets = {
            symbols.get_symbol(each["r_info_sym"]).name: each["r_offset"]
            for each in elf.get_section_by_name(".rela.plt").iter_relocations()
        }
        [symbol] = symbols.get_symbol_by_name(landmark)
    base = ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(library), landmark)) - symbol["st_value"]
    addresses = {name: base + offsets[name] for name in functions}
    for address in addresses.values():
        libc.mprotect(address & -mmap.PAGESIZE, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
    return {name: ffi.cast("void **", address) for name, address in addresses.items()}
