"""Puts all that a heap points to at the same addresses in every run, so that its image needs no relocating.

A pointer in the heap leads into the heap, into the engine's library, or to one of cffi's callbacks. The
addresses are drawn from the state folder's secret seed, and so are no easier to guess than random ones.
"""

import contextlib
import mmap
import random
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cffi

MAP_FIXED, MAP_NORESERVE, MAP_FIXED_NOREPLACE = 0x10, 0x4000, 0x100000
ANONYMOUS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE
ALIGNMENT = 1 << 16  # the largest size of a page

ffi = cffi.FFI()
ffi.cdef((Path(__file__).parent / "quickjs.h").read_text())
libc: Any = ffi.dlopen(None)
ENGINE_FILE: str = find_spec("_quickjs").origin  # type: ignore[union-attr, assignment]
_kept: list[object] = []


def place(seed: bytes) -> int:
    """Call it before the engine is imported. Returns the address for the heap.

    If the kernel puts something elsewhere, the images' key differs, so earlier images are not used.
    """
    # Far below where the kernel starts to map, however large the address space and the stack are.
    unit = 1 << _mapped()[-1][1].bit_length() - 7
    draw = random.Random(seed).randrange
    callbacks, engine, heap = (draw(n * unit, (n + 1) * unit, ALIGNMENT) for n in (1, 2, 3))
    signature = ffi.typeof("void(*)(void)")
    with _mapping_just_below(engine):
        _kept.append(ffi.dlopen(ENGINE_FILE))
    with _mapping_just_below(callbacks):  # cffi takes one page for its first several dozen
        _kept.append(ffi.callback(signature, print))
    return heap


def _mapped() -> list[tuple[int, int]]:
    """The start and end of each of this process's mappings, up to the stack."""
    spans = []
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        start, end = line.split()[0].split(b"-")
        spans.append((int(start, 16), int(end, 16)))
        if line.endswith(b" [stack]"):
            break
    return spans


@contextlib.contextmanager
def _mapping_just_below(address: int) -> Iterator[None]:
    """The kernel takes the highest gap that fits, so every gap above `address` is filled for a moment."""
    libc.free(libc.malloc(100_000))  # else malloc could take the place, when it cannot extend its own
    plugs, at = [], address
    for start, end in _mapped()[:-1]:  # the stack must stay free to grow
        if start > at and libc.mmap(at, start - at, 0, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == at:
            plugs.append((at, start - at))
        at = max(at, end)
    try:
        yield
    finally:
        for plug in plugs:
            libc.munmap(*plug)
