"""Whatever fails, is evicted or is killed on the way, a session equals its successful cells run alone."""

import asyncio
import contextlib
import random

import psutil
import pytest

SETUP = """const trail = [], table = new Map; let n = 0;
           const bump = (() => { let hidden = 0; return () => ++hidden })();
           const counter = (function* () { for (let i = 0; ; i++) yield i })();
           function rule(x) { return x }"""
BALLAST = "globalThis.ballast = new Uint8Array(5e6); 0"
PROBE = "[trail, [...table], n, bump(), counter.next().value, rule(5), typeof a, typeof b, [].extra]"
STEPS = [
    "trail.push({k})",
    "n = rule(n + {k}) % 1000",
    "table.set({k} % 5, bump())",
    "table.delete({k} % 5)",
    "trail.push(counter.next().value)",
    "{{ for (let i = 0; i < 4e5; i++); }}",  # costly enough to earn a checkpoint
    "await new Promise(r => setTimeout(r, 1)); trail.push('woke')",
    "trail.push(Math.random() < 1, Date.now() > 0, (await require('fs').promises.stat('.')).isDirectory())",
    "Array.prototype.extra = {k}",
]
DECLARATIONS = [
    "const a = {k}",
    "let a = '{k}'",
    "class b {{}}",
    "var b = {k}",
    "function rule(x) {{ return x * {k} }}",
]
FAILURES = ["throw 1", "null.x", "await new Promise(() => {})", ")", "for (;;);"]


def cell(chance):
    parts = [
        *chance.choices(STEPS, k=chance.randint(1, 3)),
        *chance.choices(DECLARATIONS, k=chance.randint(0, 1)),
    ]
    return "; ".join(part.format(k=chance.randint(1, 99)) for part in parts) + ";"


@pytest.mark.parametrize(("seed", "idle_seconds"), [(1, 900), (3, 0.01), (4, 0)])
async def test_a_session_equals_its_successful_cells(start_daemon, js, seed, idle_seconds):
    chance, daemon = random.Random(seed), start_daemon(f"[isolates]\nidle_seconds = {idle_seconds}")
    succeeded = []
    for life in range(3):
        async with (daemon.restart() if life else daemon).connect() as client:
            repl = client.workspace("w").repl()
            for turn in range(15):
                if turn == 1 and seed % 2:  # too large for the isolate to undo a failure by itself
                    succeeded.append((BALLAST, (await repl.eval(BALLAST)).value))
                if turn == 7 and 0 < idle_seconds < 1:
                    while (await client.status()).open_workspaces:  # until it is evicted
                        await asyncio.sleep(0.01)
                code = chance.choice([PROBE, cell(chance), cell(chance)]) if succeeded else SETUP
                roll = chance.random() if succeeded else 1
                if roll < 0.3:
                    failure = chance.choice(FAILURES)
                    assert (await repl.eval(f"{code};{failure}", timeout_ms=50)).error
                    continue
                if roll < 0.4:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        chance.choice(daemon.isolates()).kill()
                elif roll < 0.45:
                    await asyncio.sleep(0.03)  # a pause, in which a checkpoint may be taken
                result = await repl.eval(code)
                succeeded.append((code, result.value))
                assert (result.error, result.execution_count) == (None, len(succeeded))
            succeeded.append((PROBE, (await repl.eval(PROBE)).value))
    assert [(code, await js(code)) for code, _ in succeeded] == succeeded
