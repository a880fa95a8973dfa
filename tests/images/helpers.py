from tests.production.promises import eventually

COSTLY = "for (let i = 0; i < 3e6; i++);"  # far more than an image takes to load


def noting(reports):
    return lambda done, total: reports.append((done, total))


async def resumed(repl, code):
    """The value, and the position that replay started from, or None if there was no replay."""
    replays = []
    result = await repl.eval(code, on_replay=noting(replays))
    assert result.error is None, result.error
    return result.value, replays[0][0] if replays else None


async def image_of(daemon, repl, code):
    """Run a costly cell, and wait for the image that the pause after it brings."""
    before = set(daemon.images())
    assert (await repl.eval(f"{COSTLY} {code}")).error is None
    await eventually(lambda: set(daemon.images()) - before)
    [image] = set(daemon.images()) - before
    return image
