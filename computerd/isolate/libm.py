"""`Math.sin` and its kin come from the host's C library. Their last digit varies with it, and with the CPU.

So each cell records which library and variant it had. If a cell is replayed with another, calling any of
those functions is a divergence, even if its result would only have been stored in a variable. Samples cannot
clear a function: glibc's two variants of `log` differ on too few inputs.
"""

import contextlib
import math
import mmap
import platform
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NoReturn

import xxhash

from computerd.isolate.engine import Engine
from computerd.isolate.placement import ENGINE_FILE, ffi, libc

MAX_EXACT_EXPONENT = 1100
FUNCTIONS = (
    "acos acosh asin asinh atan atan2 atanh cbrt cos cosh exp expm1 hypot "
    "log log10 log1p log2 pow sin sinh tan tanh"
)


def fingerprint(engine: Engine) -> str:
    """The library's version, and a digest of results, which tells its variants and builds apart."""
    samples = engine.evaluate(Path(__file__).with_suffix(".js").read_text(), "")
    return "-".join((*platform.libc_ver(), xxhash.xxh64_hexdigest(b"".join(samples))))


@contextlib.contextmanager
def refusing(on_call: Callable[[str], NoReturn]) -> Iterator[None]:
    """Meanwhile the engine's calls of those functions go to `on_call`."""
    slots = _slots(FUNCTIONS.split())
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


def _slots(functions: list[str]) -> dict[str, Any]:
    """Where the engine's library keeps the address of each."""
    from elftools.elf.elffile import ELFFile  # slow to import, and seldom needed

    with open(ENGINE_FILE, "rb") as file:
        elf: Any = ELFFile(file)
        symbols = elf.get_section_by_name(".dynsym")
        offsets = {
            symbols.get_symbol(each["r_info_sym"]).name: each["r_offset"]
            for each in elf.get_section_by_name(".rela.plt").iter_relocations()
        }
        [known] = symbols.get_symbol_by_name("JS_NewContext")
    library: Any = ffi.dlopen(ENGINE_FILE)
    base = int(ffi.cast("uintptr_t", library.JS_NewContext)) - known["st_value"]
    addresses = {name: base + offsets[name] for name in functions}
    for address in addresses.values():
        libc.mprotect(address & -mmap.PAGESIZE, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
    return {name: ffi.cast("void **", address) for name, address in addresses.items()}
