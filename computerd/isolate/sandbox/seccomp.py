"""Turns a list of rules into a seccomp filter, and installs it."""

import errno
import os
import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

from computerd.isolate.sandbox.kernel import NUMBERS, address_of, column, syscall

ALLOW = 0x7FFF0000
NOTIFY = 0x7FC00000
KILL = 0x80000000
FAIL = 0x00050000  # plus the errno
REFUSE = FAIL | errno.EPERM

SET_MODE_FILTER = 1
FLAG_NEW_LISTENER = 1 << 3
LISTENER_KERNEL = (5, 9)  # The first whose listener can both continue a call and hand over a descriptor.
AUDIT_ARCHITECTURES = (0xC000003E, 0xC00000B7)  # x86_64, aarch64

# Classic BPF opcodes, and offsets into the kernel's `struct seccomp_data`.
LOAD, AND, JUMP_IF_EQUAL, RETURN = 0x20, 0x54, 0x15, 0x06
NUMBER_OFFSET, ARCHITECTURE_OFFSET, ARGUMENTS_OFFSET = 0, 4, 16
WORD = 0xFFFFFFFF


class Argument(NamedTuple):
    """Holds if `argument & mask == value`. The default mask suits an int, whose high word is unused."""

    position: int
    value: int
    mask: int = WORD


class Rule(NamedTuple):
    """The first rule whose call and conditions match decides."""

    call: str
    conditions: tuple[Argument, ...] = ()
    action: int = ALLOW


class Instruction(NamedTuple):
    opcode: int
    skip_if_true: int = 0
    skip_if_false: int = 0
    operand: int = 0


def install(rules: Sequence[Rule], *, otherwise: int = REFUSE, flags: int = 0) -> int:
    instructions = assemble(rules, column(), otherwise)
    code = b"".join(struct.pack("HBBI", *instruction) for instruction in instructions)
    return syscall("seccomp", SET_MODE_FILTER, flags, struct.pack("HP", len(instructions), address_of(code)))


def install_with_listener(rules: Sequence[Rule]) -> int:
    """Install the filter and return the descriptor on which its NOTIFY rules are answered."""
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < LISTENER_KERNEL:
        raise OSError("a seccomp listener needs Linux {}.{}".format(*LISTENER_KERNEL))
    return install(rules, flags=FLAG_NEW_LISTENER)


def assemble(rules: Sequence[Rule], architecture: int, otherwise: int) -> list[Instruction]:
    """Calls allowed without conditions cost nothing: the kernel works them out once, at installation."""
    program = [
        Instruction(LOAD, operand=ARCHITECTURE_OFFSET),
        Instruction(JUMP_IF_EQUAL, skip_if_true=1, operand=AUDIT_ARCHITECTURES[architecture]),
        Instruction(RETURN, operand=KILL),  # Another architecture's numbers mean other calls.
    ]
    for rule in rules:
        number = NUMBERS[rule.call][architecture]
        if number is not None:
            program += _assemble_rule(rule, number)
    return [*program, Instruction(RETURN, operand=otherwise)]


def _assemble_rule(rule: Rule, number: int) -> list[Instruction]:
    comparisons = [(NUMBER_OFFSET, WORD, number)]
    for position, value, mask in rule.conditions:
        offset = ARGUMENTS_OFFSET + 8 * position  # Both architectures are little-endian.
        comparisons.append((offset, mask & WORD, value & WORD))
        if mask >> 32:
            comparisons.append((offset + 4, mask >> 32, value >> 32))

    # Built backwards, so that each failed comparison knows how far away the next rule is.
    block = [Instruction(RETURN, operand=rule.action)]
    for offset, mask, value in reversed(comparisons):
        masking = [] if mask == WORD else [Instruction(AND, operand=mask)]
        comparing = Instruction(JUMP_IF_EQUAL, skip_if_false=len(block), operand=value)
        block = [Instruction(LOAD, operand=offset), *masking, comparing, *block]
    return block
