"""The limit is on what a cell leaves. Garbage never counts, warm, replayed or from an image."""

import pytest

from tests.daemons import Daemon
from tests.images.helpers import resumed

LIMIT = 64 << 20
CONFIG = f"[limits]\nmax_heap_bytes = {LIMIT}"
CYCLES = "for (let i = 0; i < %d; i++) { const node = { bytes: new Uint8Array(1e4) }; node.self = node }"


@pytest.fixture(scope="module")
def daemon():
    started = Daemon(CONFIG).start()
    yield started
    started.remove()


def holding(share):
    return f"new Uint8Array({int(LIMIT * share)})"


async def test_a_heap_that_was_briefly_large_comes_back_healthy(start_daemon):
    daemon = start_daemon(CONFIG)
    async with daemon.connect() as client:
        repl = client.workspace("w").repl()
        for code in (
            f"const kept = {holding(0.78)}",
            f"{{ const more = [{holding(0.47)}, {{}}] }}",
            CYCLES % 5500,
        ):
            assert (await repl.eval(code)).error is None
    for images in False, True:
        daemon.stop()
        for image in () if images else daemon.images():
            image.unlink()
        async with daemon.start().connect() as client:
            repl = client.workspace("w").repl()
            assert await resumed(repl, CYCLES % 30_000 + "kept.length") == (
                int(LIMIT * 0.78),
                None if images else 0,
            )


async def test_the_limit_is_exact(repl):
    assert (await repl.eval(f"const most = {holding(0.98)}")).error is None
    assert (await repl.eval(f"const more = {holding(0.03)}")).error.code == "max_heap_bytes"
    assert (await repl.eval("typeof more")).value == "undefined"


@pytest.mark.parametrize("large", [holding(0.9), "'x'.repeat(5e7); let b = 'y'.repeat(5e6)"])
async def test_a_dropped_cycle_makes_room(repl, large):
    for code in f"let a = {{ bytes: {holding(0.9)} }}; a.self = a; 0", "a = null", f"a = {large}; 0":
        assert (await repl.eval(code)).error is None


@pytest.mark.parametrize(
    "greed",
    [
        holding(1.6),
        "new ArrayBuffer(2 ** 31 - 1)",
        "const all = []; for (;;) all.push(1)",
        "const all = []; for (;;) all.push({})",
        "'ab,'.repeat(1e7).split(',')",
        "const all = []; for (;;) all.push('x'.repeat(700) + all.length)",
    ],
)
async def test_code_cannot_catch_it(repl, greed):
    await repl.eval("let n = 1")
    error = (await repl.eval(f"n++; try {{ {greed} }} catch {{ n = 'caught' }}")).error
    assert (error.kind, error.code) == ("limit", "max_heap_bytes")
    assert (await repl.eval("n")).value == 1
