"""The memory of a heap: one range of addresses, and the allocator that the engine is given over it.

The engine cuts blocks of up to 512 bytes from arenas of its own, so only arenas and larger blocks come here.
A block has its size in the word before it. A freed block waits for another request of its size. Once many
wait and no hole has room, neighbours are merged into holes, from which any size can be cut.
"""

import ctypes
import mmap
from collections import defaultdict
from collections.abc import Callable

from computerd.isolate.holes import Holes, Span
from computerd.isolate.placement import ANONYMOUS, MAP_FIXED, MAP_FIXED_NOREPLACE, ffi, libc
from computerd.protocol import records

PAGE = mmap.PAGESIZE
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
HEADER = 8
ARENA, SMALLEST_ARENA = 4096, 3584
LARGE = 1 << 16  # from here on, sizes are rounded to an arena's
HUGE = 8 << 20  # from here on, a freed block goes back to the system at once
STEP = 256 << 10  # of growth, and between two calls of `on_growth`
MIN_MERGED_BYTES = 1 << 20
MIN_SPLIT_BYTES = 256
CHURNED_ARENAS = 32


def _rounded(size: int) -> int:
    step = ARENA if SMALLEST_ARENA < size <= ARENA else 1 << max((size - 1).bit_length() - 5, 4)
    return -(-size // step) * step


_ROUNDED = [_rounded(sixteens * 16) for sixteens in range(LARGE // 16 + 1)]
# Every block's header, by the block's address in words.
_sizes = memoryview(ffi.buffer(ffi.cast("char *", -HEADER), 1 << 48)).cast("Q")


class Layout(records.Record):
    """Which addresses are free."""

    top: int  # all from here on
    holes: dict[int, list[int]] = {}  # by size
    waiting: dict[int, list[int]] = {}  # by size


class Region:
    def __init__(self, base: int) -> None:
        self.base = base
        self.on_growth: Callable[[int], None] = lambda size: None  # told first, and may end the process
        self.on_churn: Callable[[], None] = lambda: None  # arenas keep being made and freed in turn
        self._top = self._mapped_to = base
        self._cursor = self._end = 0  # of the hole that blocks are being cut from
        self._holes = Holes({})
        self._waiting: defaultdict[int, list[int]] = defaultdict(list)  # freed blocks, by size
        self._allowance = STEP
        self._churn = self._waited = 0

    def functions(self) -> list[int]:
        """The addresses of the next five methods, for the engine.

        ctypes calls back twice as fast as cffi. It gives their exceptions to `sys.unraisablehook`, which must
        end the process.
        """
        word = ctypes.c_size_t
        self._functions = [
            ctypes.CFUNCTYPE(word, word, word, word)(self.calloc),
            ctypes.CFUNCTYPE(word, word, word)(self.malloc),
            ctypes.CFUNCTYPE(None, word, word)(self.free),
            ctypes.CFUNCTYPE(word, word, word, word)(self.realloc),
            ctypes.CFUNCTYPE(word, word)(self.usable_size),
        ]
        return [ctypes.cast(each, ctypes.c_void_p).value or 0 for each in self._functions]

    def malloc(self, _: int, size: int) -> int:
        size = _ROUNDED[size + 15 >> 4] if size <= LARGE else size + ARENA - 1 & -ARENA
        self._allowance -= size
        if self._allowance < 0:
            self._allowance = STEP
            self.on_growth(size)
        if waiting := self._waiting.get(size):
            return waiting.pop()
        if self._cursor + HEADER + size > self._end:
            self._open_hole(HEADER + size)
        block = self._cursor + HEADER
        self._cursor = block + size
        _sizes[block >> 3] = size
        return block

    def calloc(self, _: int, count: int, each: int) -> int:
        size = count * each
        block = self.malloc(0, size)
        if size < HUGE:
            libc.memset(block, 0, size)
        else:  # new pages are zero, and cost nothing until they are used
            start, end = _pages_within(size, block)
            libc.memset(block, 0, start - block)
            self._map(start, end, MAP_FIXED)
            libc.memset(end, 0, block + size - end)
        return block

    def free(self, _: int, block: int) -> None:
        size = _sizes[block >> 3]
        waiting = self._waiting[size]
        waiting.append(block)
        if size == ARENA:
            if len(waiting) <= self._waited:  # so one has been taken since the last was freed
                self._churn += 1
                if not self._churn % CHURNED_ARENAS:
                    self.on_churn()
            self._waited = len(waiting)
        elif size >= HUGE:
            _give_back(size, block)

    def realloc(self, _: int, block: int, size: int) -> int:
        had = _sizes[block >> 3]
        size = _ROUNDED[size + 15 >> 4] if size <= LARGE else size + ARENA - 1 & -ARENA
        if size <= had:
            if had - size >= MIN_SPLIT_BYTES:
                _sizes[block >> 3] = size
                if block + had == self._cursor:
                    self._cursor = block + size
                else:
                    self._holes.add(had - size, block + size)
            return block
        if size > LARGE:
            self.on_growth(size - had)
            if block + had == self._cursor and (block + size <= self._end or self._end == self._top):
                self._cursor = block + size
                if self._cursor > self._end:
                    self._end = self._raise_top(self._cursor)
                _sizes[block >> 3] = size
                return block
            self._allowance += size  # it has been counted
        moved: int = libc.memcpy(self.malloc(0, size), block, had)
        self.free(0, block)
        return moved

    @staticmethod
    def usable_size(block: int) -> int:
        return _sizes[block >> 3]

    # Holes

    def _open_hole(self, size: int) -> None:
        """Blocks are cut from one hole at a time: the smallest that has room, or else new memory."""
        self._close_hole()
        hole = self._holes.take(size)
        if not hole and self._is_worth_merging():
            self._merge()
            hole = self._holes.take(size)
        if hole:
            size, self._cursor = hole
            self._end = self._cursor + size
        else:
            self._cursor = self._top
            self._end = self._raise_top(self._top + max(size, STEP))

    def _close_hole(self) -> None:
        if self._end == self._top:
            self._top = self._cursor
        elif self._end > self._cursor:
            self._holes.add(self._end - self._cursor, self._cursor)
        self._cursor = self._end = 0

    def waiting_bytes(self) -> int:
        return sum([size * len(blocks) for size, blocks in self._waiting.items()])

    def _is_worth_merging(self) -> bool:
        """A merge visits every hole, so it waits until a sixteenth of the heap is to be gained."""
        return self.waiting_bytes() > max(MIN_MERGED_BYTES, self._top - self.base >> 4)

    def _merge(self) -> None:
        ends = {start: start + size for size, start in self._holes.at_least(0)}
        for size, blocks in self._waiting.items():
            ends |= {block - HEADER: block + size for block in blocks}
        self._waiting.clear()
        self._holes = Holes({})
        for start in sorted(ends):
            if end := ends.pop(start, 0):
                while end in ends:
                    end = ends.pop(end)
                if end == self._top:
                    self._top = start
                else:
                    self._holes.add(end - start, start)

    def tidy(self, *, thoroughly: bool = True) -> None:
        """Give back to the system what is not in use."""
        self._close_hole()
        if thoroughly or self._is_worth_merging():
            self._merge()
        for hole in self._holes.at_least(STEP):
            _give_back(*hole)
        self._map_up_to(self._top)

    # Mappings

    def _raise_top(self, top: int) -> int:
        if top > self._mapped_to:
            self._map_up_to(top)
        self._top = top
        return top

    def _map_up_to(self, top: int) -> None:
        end = top + PAGE - 1 & -PAGE
        if end > self._mapped_to:
            self._map(self._mapped_to, end, MAP_FIXED_NOREPLACE)
        elif end < self._mapped_to:
            libc.munmap(end, self._mapped_to - end)
        self._mapped_to = end

    def _map(self, start: int, end: int, flags: int) -> None:
        if libc.mmap(start, end - start, READ_WRITE, ANONYMOUS | flags, -1, 0) != start:
            raise MemoryError

    # The whole, while the engine is at rest

    @property
    def size(self) -> int:
        return (self._cursor if self._end == self._top else self._top) - self.base

    def layout(self) -> Layout:
        """It shares the allocator's lists, so encode it at once."""
        self._close_hole()
        return Layout(self._top, self._holes.starts, self._waiting)

    def adopt(self, layout: Layout) -> None:
        """Forget every block. The caller fills in the content that goes with `layout`."""
        self._holes, self._waiting = Holes(layout.holes), defaultdict(list, layout.waiting)
        self._cursor = self._end = 0
        self._top = layout.top
        if not 0 <= self._mapped_to - layout.top <= HUGE:
            self._map_up_to(layout.top)

    def extents(self) -> list[Span]:
        """Whole pages that hold every block, without the large holes."""
        extents, at = [], self.base
        for start, end in sorted(_pages_within(*hole) for hole in self._holes.at_least(MIN_MERGED_BYTES)):
            extents.append((start - at, at))
            at = end
        extents.append(((self._top + PAGE - 1 & -PAGE) - at, at))
        return [extent for extent in extents if extent[0]]

    def view(self, size: int, start: int) -> memoryview:
        return memoryview(ffi.buffer(ffi.cast("char *", start), size))

    def map_file(self, size: int, start: int, descriptor: int, offset: int) -> None:
        if libc.mmap(start, size, READ_WRITE, mmap.MAP_PRIVATE | MAP_FIXED, descriptor, offset) != start:
            raise OSError(ffi.errno, "the image could not be mapped")


def _pages_within(size: int, start: int) -> tuple[int, int]:
    return start + PAGE - 1 & -PAGE, start + size & -PAGE


def _give_back(size: int, start: int) -> None:
    start, end = _pages_within(size, start)
    libc.madvise(start, end - start, mmap.MADV_DONTNEED)
