"""The binding to QuickJS neither leaks nor changes what passes through it."""

import pytest

from computerd.errors import GuestError
from computerd.isolate.conversion import Thrown
from tests.engines import new_engine

VALUES = [-1, 2**31, -(2**53) + 1, 0.5, True, None, "", "a\0\ud800é😀", b"", b"\xff" * 999, [1, ["x", b"y"]]]


@pytest.fixture
def engine():
    return new_engine()


@pytest.mark.parametrize("value", VALUES, ids=lambda value: ascii(value)[:20])
def test_values_pass_through_a_callback_unchanged(engine, value):
    relay = engine.evaluate("(echo, value) => echo(value)", "test")
    back = engine.call(relay, engine.function(engine.entry_point(lambda each: each)), value)
    assert back == value and type(back) is type(value)


def test_nothing_leaks(engine):
    def refuse(*_):
        raise GuestError("no")

    engine.make_error = lambda error: error.message
    echo = engine.function(engine.entry_point(lambda *args: list(args)))
    thrower = engine.function(engine.entry_point(refuse, handles=True))
    relay = engine.evaluate("(f, ...args) => f({}, ...args)", "test")

    def exercise():
        engine.call(relay, echo, *VALUES, {"k": [b"v", float("nan")]})
        promise = engine.run(engine.compile("Promise.resolve({value: 'a'.repeat(99)})", "test"))
        engine.get(engine.promise_result(promise), b"value")
        engine.class_of(engine.proxy_parts(engine.evaluate("new Proxy([], {})", "test"))[0])
        for failing in lambda: engine.call(relay, thrower, "x"), lambda: engine.compile("(", "test"):
            try:
                failing()
            except Thrown:
                continue
            pytest.fail("nothing was thrown")

    for _ in range(100):  # until the allocator has pinned its arenas
        exercise()
    before = engine.live_bytes()
    for _ in range(500):
        exercise()
    assert engine.live_bytes() - before < 1000
