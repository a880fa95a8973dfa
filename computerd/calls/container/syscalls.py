"""The system calls that a command may not make. It runs real programs, so all others are allowed."""

import errno
import functools
import socket

from computerd import bpf, confinement
from computerd.bpf import ALLOW, FAIL, REFUSE, Argument, Rule

NEW_USER = 0x10000000  # every other namespace needs this one first
# Each has its numbers on x86_64 and aarch64. These reach the host, or parts of the kernel that often break.
_REFUSED = {
    "add_key": (248, 217),
    "bpf": (321, 280),
    "chroot": (161, 51),
    "fanotify_init": (300, 262),
    "fsmount": (432, 432),
    "fsopen": (430, 430),
    "fspick": (433, 433),
    "keyctl": (250, 219),
    "modify_ldt": (154, None),
    "mount": (165, 40),
    "mount_setattr": (442, 442),
    "move_mount": (429, 429),
    "open_by_handle_at": (304, 265),
    "open_tree": (428, 428),
    "perf_event_open": (298, 241),
    "pivot_root": (155, 41),
    "quotactl": (179, 60),
    "quotactl_fd": (443, 443),
    "request_key": (249, 218),
    "setns": (308, 268),
    "syslog": (103, 116),
    "umount2": (166, 39),
    "userfaultfd": (323, 282),
}
# These seem not to exist, so programs fall back on others. The filter cannot see the flags of clone3, or the
# calls that io_uring makes. The rest take memory that `usage.py` could not count.
_ABSENT = {
    "clone3": (435, 435),
    "io_uring_setup": (425, 425),
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "msgget": (68, 186),
    "semget": (64, 190),
    "shmget": (29, 194),
}
_NUMBERS = {
    **_REFUSED,
    **_ABSENT,
    "clone": confinement.NOTIFYING_CALLS["clone"],
    "fallocate": (285, 47),
    "socket": (41, 198),
    "unshare": (272, 97),
}
_FAMILIES = socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK  # a vsock leads to the host


def number_of(call: str) -> int:
    return _NUMBERS[call][confinement.architecture() or 0] or 0


@functools.cache
def seccomp_filter() -> bytes:
    rules = [
        *(Rule(call, action=REFUSE) for call in _REFUSED),
        *(Rule(call, action=FAIL | errno.ENOSYS) for call in _ABSENT),
        *(Rule(call, (Argument(0, NEW_USER, NEW_USER),), REFUSE) for call in ("clone", "unshare")),
        *(Rule("socket", (Argument(0, family),)) for family in _FAMILIES),
        Rule("socket", action=FAIL | errno.EAFNOSUPPORT),
        Rule("fallocate", action=FAIL | errno.EOPNOTSUPP),  # it could fill the disk between two checks
    ]
    return bpf.encode(bpf.assemble(rules, _NUMBERS, confinement.architecture() or 0, ALLOW))
