import pytest

import computerd

IMPORT = 'import { send, ask, note, both, count } from "ws:mail";'


class Mail:
    """`send` needs approval, `ask` raises Wait, `both` does both, and `note` and `count` do neither."""

    def __init__(self):
        self.calls = []

    async def provide(self, ws):
        functions = {name: getattr(self, name) for name in ("send", "ask", "note", "both", "count")}
        await ws.provide("ws:mail", functions, approve=["send", "both"])

    async def send(self, *args):
        self.calls.append(("send", *args))
        return f"sent {args[0]}"[:100]

    def ask(self, question):
        self.calls.append(("ask", question, computerd.current_call().id))
        raise computerd.Wait(f"about {question}")

    async def both(self, what):
        self.calls.append(("both", what))
        raise computerd.Wait("later")

    async def note(self, what):
        self.calls.append(("note", what))
        return what

    async def count(self):
        for number in range(3):
            yield number


@pytest.fixture
async def mail(ws, js):
    provider = Mail()
    await provider.provide(ws)
    await js(IMPORT)
    return provider


@pytest.fixture
def park(ws, repl, mail):
    async def pending_calls_of(code, **options):
        result = await repl.eval(code, **options)
        assert result.error and result.error.kind == "waiting", result
        return await ws.pending()

    return pending_calls_of


def value(result):
    assert result.error is None, result.error.stack or result.error
    return result.value


async def refusal(request):
    with pytest.raises(computerd.ComputerdError) as raised:
        await request
    return raised.value


async def verified(ws):
    return all(each.error is None for each in await ws.verify())
