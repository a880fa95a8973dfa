"""Turns a list of rules into a seccomp filter, for isolates and for commands."""

import errno
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Numbers = Mapping[str, tuple[int | None, int | None]]  # of each call, by `confinement.ARCHITECTURES`

ALLOW = 0x7FFF0000
NOTIFY = 0x7FC00000
KILL = 0x80000000
FAIL = 0x00050000  # plus the errno
REFUSE = FAIL | errno.EPERM

X32_BIT = 0x40000000  # gives every call of x86_64 a second number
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


def assemble(rules: Sequence[Rule], numbers: Numbers, architecture: int, otherwise: int) -> list[Instruction]:
    """Calls allowed without conditions cost nothing: the kernel works them out once, at installation."""
    program = [
        Instruction(LOAD, operand=ARCHITECTURE_OFFSET),
        Instruction(JUMP_IF_EQUAL, skip_if_true=1, operand=AUDIT_ARCHITECTURES[architecture]),
        Instruction(RETURN, operand=KILL),  # Another architecture's numbers mean other calls.
        Instruction(LOAD, operand=NUMBER_OFFSET),
        Instruction(AND, operand=X32_BIT),
        Instruction(JUMP_IF_EQUAL, skip_if_true=1, operand=0),
        Instruction(RETURN, operand=KILL),
    ]
    for rule in rules:
        number = numbers[rule.call][architecture]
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


def encode(program: Sequence[Instruction]) -> bytes:
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
