"""Installs a seccomp filter."""

import os
import re
import struct
from collections.abc import Sequence

from computerd import bpf
from computerd.bpf import REFUSE, Rule
from computerd.isolate.sandbox.kernel import NUMBERS, address_of, column, syscall

SET_MODE_FILTER = 1
FLAG_NEW_LISTENER = 1 << 3
LISTENER_KERNEL = (5, 9)  # The first whose listener can both continue a call and hand over a descriptor.


def install(rules: Sequence[Rule], *, otherwise: int = REFUSE, flags: int = 0) -> int:
    instructions = bpf.assemble(rules, NUMBERS, column(), otherwise)
    code = bpf.encode(instructions)
    return syscall("seccomp", SET_MODE_FILTER, flags, struct.pack("HP", len(instructions), address_of(code)))


def install_with_listener(rules: Sequence[Rule]) -> int:
    """Install the filter and return the descriptor on which its NOTIFY rules are answered."""
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < LISTENER_KERNEL:
        raise OSError("a seccomp listener needs Linux {}.{}".format(*LISTENER_KERNEL))
    return install(rules, flags=FLAG_NEW_LISTENER)
