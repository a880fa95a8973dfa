"""`python restricted.py RESTRICTION,... COMMAND...` runs a command on what looks like a poorer host."""

import ctypes
import errno
import os
import sys
from pathlib import Path

from computerd.bpf import ALLOW, FAIL, NOTIFY, REFUSE, Rule
from computerd.isolate.sandbox import kernel, privileges, seccomp

CLONE_NEWUSER = 0x10000000


def restricted(restrictions, *command):
    """The command line that runs `command` under the restrictions named in RESTRICTIONS."""
    return [sys.executable, __file__, ",".join(restrictions), *command] if restrictions else list(command)


def add_filter(rules, otherwise=ALLOW, flags=0):
    privileges.forbid_new_privileges()
    return seccomp.install(rules, otherwise=otherwise, flags=flags)


def no_landlock():
    add_filter([Rule("landlock_create_ruleset", action=FAIL | errno.ENOSYS)])


def no_seccomp():
    add_filter([Rule("seccomp", action=FAIL | errno.ENOSYS)])


def no_listener():
    """Some container managers hold a listener of their own, and the kernel allows only one."""
    kernel.NUMBERS["acct"] = (163, 89)
    os.set_inheritable(add_filter([Rule("acct", action=NOTIFY)], flags=seccomp.FLAG_NEW_LISTENER), True)


def not_root():
    """Become user 1000, with no capabilities, in a namespace where it still can read the test's Python."""
    if os.getuid() != 0:
        return
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWUSER) != 0:
        raise OSError(ctypes.get_errno(), "unshare")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text("1000 0 1")
    Path("/proc/self/gid_map").write_text(f"1000 {GROUP} 1")


def unit_filter():
    """Allow only the calls numbered in $ALLOWED_CALLS, as a unit's SystemCallFilter does."""
    numbers = os.environ.pop("ALLOWED_CALLS").split()
    kernel.NUMBERS.update({number: (int(number), int(number)) for number in numbers})
    add_filter([Rule(number) for number in numbers], otherwise=REFUSE)


GROUP = os.getgid()
RESTRICTIONS = {each.__name__: each for each in (no_landlock, no_seccomp, no_listener, not_root, unit_filter)}

if __name__ == "__main__":
    for name in sys.argv[1].split(","):
        RESTRICTIONS[name]()
    os.execv(sys.argv[2], sys.argv[2:])
