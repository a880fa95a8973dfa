"""What every Linux can take from a process: open files, new privileges, resources and capabilities."""

import os
import resource
import struct
from collections.abc import Sequence
from pathlib import Path

from computerd.isolate.sandbox.kernel import libc

MIB = 1 << 20
GIB = 1 << 30
MAX_DESCRIPTORS = 128
STACK_BYTES = 16 * MIB
LARGEST_LIMIT = 2**63 - 1

PR_SET_NO_NEW_PRIVS = 38
CAP_DAC_READ_SEARCH = 1 << 2
CAPABILITY_VERSION_3 = 0x20080522
# Effective, permitted and inheritable sets: their low words, then their high words.
CAPABILITY_SETS = struct.Struct("6I")


def let_go_of_files() -> None:
    """No layer checks a file that is open already, and the schema parser keeps / and the working folder.

    They are overwritten, not closed, as their owners may still close them.
    """
    os.chdir("/")
    with open(os.devnull, "rb") as nothing:
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            link = f"/proc/self/fd/{descriptor}"
            if descriptor > 2 and (os.path.isdir(link) or os.path.isfile(link)):
                os.dup2(nothing.fileno(), descriptor, inheritable=False)


def forbid_new_privileges() -> None:
    libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def limit_resources(max_heap_bytes: int) -> None:
    # A backstop for max_heap_bytes, with room for replay, the holes in the heap, and Python's buffers.
    data_bytes = 4 * max_heap_bytes + GIB
    limits = {
        "RLIMIT_CORE": 0,
        "RLIMIT_FSIZE": 0,
        "RLIMIT_MEMLOCK": 0,
        "RLIMIT_MSGQUEUE": 0,
        "RLIMIT_NOFILE": LARGEST_LIMIT,  # until `limit_descriptors`
        "RLIMIT_STACK": max(STACK_BYTES, resource.getrlimit(resource.RLIMIT_STACK)[0]),
        "RLIMIT_DATA": data_bytes,
        "RLIMIT_AS": data_bytes + GIB,  # Shared mappings do not count as data.
    }
    refused = []
    for name, wanted in limits.items():
        try:
            _limit(getattr(resource, name), wanted)
        except (OSError, ValueError) as error:  # gVisor lacks some. The others still apply
            refused.append(f"{name}: {error}")
    if refused:
        raise OSError("; ".join(refused))


def limit_descriptors() -> None:
    _limit(resource.RLIMIT_NOFILE, MAX_DESCRIPTORS)


def _limit(which: int, wanted: int) -> None:
    hard = resource.getrlimit(which)[1]
    limit = min(wanted, LARGEST_LIMIT if hard == resource.RLIM_INFINITY else hard)
    resource.setrlimit(which, (limit, limit))


def drop_capabilities(readable: Sequence[Path]) -> None:
    """Drop them all, unless root runs code from another user's private folder and needs one to read it."""
    held = bytearray(CAPABILITY_SETS.size)
    libc("capget", _this_process(), held)
    if not any(held):
        return  # A hardened service may not even call capset.
    reading = CAPABILITY_SETS.unpack(held)[1] & CAP_DAC_READ_SEARCH
    _set_capabilities(effective=0, permitted=reading)
    private = next((path for path in readable if not _can_open(path)), None)
    if reading and private is not None:
        _set_capabilities(effective=reading, permitted=reading)
        raise OSError(f"CAP_DAC_READ_SEARCH is kept, as {private} cannot be read without it")
    _set_capabilities(effective=0, permitted=0)


def _this_process() -> bytearray:
    return bytearray(struct.pack("Ii", CAPABILITY_VERSION_3, 0))


def _set_capabilities(*, effective: int, permitted: int) -> None:
    libc("capset", _this_process(), CAPABILITY_SETS.pack(effective, permitted, 0, 0, 0, 0))


def _can_open(path: Path) -> bool:
    # os.access would answer for root as if it had all of its permitted capabilities.
    try:
        os.close(os.open(path, os.O_RDONLY))
    except PermissionError:
        return False
    return True
