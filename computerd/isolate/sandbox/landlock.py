"""Landlock: read the given paths, and do nothing else that this kernel can forbid."""

import functools
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from computerd.isolate.sandbox.kernel import syscall

CREATE_RULESET_VERSION = 1
RULE_PATH_BENEATH = 1
EXECUTE = 1 << 0
READ_FILE = 1 << 2
READ_DIR = 1 << 3

# Rights are consecutive bits. From which ABI version on there are how many, and what the last ones cover.
FILE_RIGHTS = {1: 13, 2: 14, 3: 15, 5: 16, 9: 17}  # links, truncation, device ioctls, Unix sockets by path
NETWORK_RIGHTS = {4: 2, 10: 4}  # TCP, UDP
SCOPES = {6: 2}  # abstract Unix sockets and signals


def restrict(readable: Sequence[Path]) -> None:
    with _new_domain(files=_known(FILE_RIGHTS)) as ruleset:
        for path in readable:
            descriptor = os.open(path, os.O_PATH)
            try:
                rights = READ_FILE | READ_DIR if path.is_dir() else READ_FILE
                rule = struct.pack("=Qi", rights, descriptor)
                syscall("landlock_add_rule", ruleset, RULE_PATH_BENEATH, rule, 0)
            finally:
                os.close(descriptor)


def enter_nested_domain() -> None:
    """A process can trace or signal only those in its own domain, or in one nested inside it."""
    with _new_domain(files=EXECUTE):
        pass


@contextmanager
def _new_domain(*, files: int) -> Iterator[int]:
    """Yield a ruleset for the block to add exceptions to, then enforce it."""
    forbidden = struct.pack("3Q", files, _known(NETWORK_RIGHTS), _known(SCOPES))
    ruleset = syscall("landlock_create_ruleset", forbidden, len(forbidden), 0)
    try:
        yield ruleset
        syscall("landlock_restrict_self", ruleset, 0)
    finally:
        os.close(ruleset)


def _known(counts: dict[int, int]) -> int:
    """The mask of all rights of one kind that this kernel has."""
    return (1 << max((count for since, count in counts.items() if since <= _version()), default=0)) - 1


@functools.cache
def _version() -> int:
    return syscall("landlock_create_ruleset", 0, 0, CREATE_RULESET_VERSION)
