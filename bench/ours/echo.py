"""The host module `ws:echo`."""


async def echo(value: int) -> int:
    return value


def echo_in_thread(value: int) -> int:
    return value


FUNCTIONS = {"echo": echo, "echoInThread": echo_in_thread}
