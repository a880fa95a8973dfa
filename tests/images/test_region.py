"""The heap's allocator, against a plain record of what each block should hold."""

import random

import pytest

from computerd.isolate.region import HEADER, HUGE, Layout
from computerd.protocol import records
from tests.engines import new_region

MIB = 1 << 20


def any_size(chance):
    return chance.choice([4096, 3900, chance.randint(513, 9000), int(2 ** chance.uniform(9.1, 18))])


@pytest.mark.parametrize("seed", range(4))
def test_blocks_keep_their_content_and_all_memory_comes_back(seed):
    chance, region, blocks = random.Random(seed), new_region(), {}

    def fill(block, size):
        assert block % 8 == 0 and size <= region.usable_size(block) <= max(size * 1.07, 4096) + 4096
        blocks[block] = chance.randbytes(8) * (region.usable_size(block) // 8)
        region.view(len(blocks[block]), block)[:] = blocks[block]

    for step in range(6000):
        roll, size = chance.random(), HUGE + 5 if step % 1500 == 700 else any_size(chance)
        if blocks and roll < (0.25 if step // 1000 % 2 == 0 else 0.6):
            block = chance.choice(list(blocks))
            assert region.view(len(blocks[block]), block) == blocks.pop(block)
            region.free(0, block)
        elif blocks and roll < 0.75:
            block = chance.choice([next(reversed(blocks)), chance.choice(list(blocks))])
            kept = blocks.pop(block)[:size]
            block = region.realloc(0, block, size)
            assert region.view(len(kept), block) == kept
            fill(block, size)
        elif roll < 0.85:
            block = region.calloc(0, 1, size)
            assert region.view(size, block) == bytes(size)
            fill(block, size)
        elif roll < 0.995:
            fill(region.malloc(0, size), size)
        else:
            region.tidy(thoroughly=step % 2 == 0)
            extents = region.extents()
            for block, content in blocks.items():
                assert any(start < block and block + len(content) <= start + size for size, start in extents)
            region.adopt(records.decode(records.encode(region.layout()), type=Layout))
    for block, content in blocks.items():
        assert region.view(len(content), block) == content
        region.free(0, block)
    region.tidy()
    assert region.size == 0


def test_memory_that_one_size_freed_serves_another():
    region = new_region()
    for size in range(600, 60_000, 2900):
        for block in [region.malloc(0, size) for _ in range(20 * MIB // size)]:
            region.free(0, block)
        assert region.size < 25 * MIB


def test_a_string_that_shrinks_as_it_is_finished_leaves_no_hole():
    region = new_region()
    for _ in range(1000):
        region.realloc(0, region.malloc(0, 1500), 1024)
    assert region.size == 1000 * (1024 + HEADER)
