"""Work whose length depends on its input, written so that it can be put down and taken up again.

It is a generator that yields after every little while. The daemon runs it through a `Pace`, so that one
workspace's large value does not hold up the others.
"""

from collections.abc import Callable, Generator
from types import GeneratorType
from typing import Any, TypeVar

T = TypeVar("T")
Steps = Generator[None, None, T]


def at_once(steps: Steps[T]) -> T:
    try:
        while True:
            next(steps)
    except StopIteration as end:
        result: T = end.value
        return result


def in_steps(begin: Callable[[], Any]) -> Steps[Any]:
    """Put off a function that returns either its result or the steps to it."""
    result = begin()
    return (yield from result) if type(result) is GeneratorType else result
