"""The system calls that an isolate may make. Every other one fails with EPERM."""

import fcntl
import os
import resource
import signal
import socket
import termios

from computerd.bpf import ALLOW, NOTIFY, Argument, Rule

CLONE_PARENT = 0x8000
PR_SET_PDEATHSIG = 1
PR_SET_NAME = 15
POINTER = 2**64 - 1
# Landlock overlooks O_PATH, and early versions overlook O_TRUNC.
NOT_JUST_READING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC | os.O_PATH | (os.O_TMPFILE & ~os.O_DIRECTORY)

UNCONDITIONAL = {
    "memory": "mmap munmap mremap mprotect madvise brk",
    "descriptors that it holds": "read readv pread64 write writev lseek fstat getdents64"
    " close close_range dup dup2 dup3",
    "sockets that it holds": "recvfrom recvmsg sendmsg shutdown getsockname getpeername getsockopt",
    "waiting": "poll ppoll select pselect6 futex nanosleep clock_nanosleep sched_yield restart_syscall",
    "clocks and randomness": "clock_gettime clock_getres gettimeofday time getrusage getrandom",
    "signals that it receives": "rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack",
    "itself": "getpid getppid gettid getuid geteuid getgid getegid exit exit_group",
    "finding a module": "stat lstat newfstatat statx access faccessat faccessat2 getcwd uname sysinfo",
}
# It is Landlock that hides the links in /proc/PID/fd, which name the daemon's open workspaces.
WITH_LANDLOCK = ("readlink", "readlinkat", "landlock_create_ruleset", "landlock_restrict_self")
# Left out above all: F_SETOWN and FIOSETOWN, which would send SIGIO to any process.
FCNTL_COMMANDS = (
    fcntl.F_GETFD,
    fcntl.F_SETFD,
    fcntl.F_GETFL,
    fcntl.F_SETFL,
    fcntl.F_DUPFD,
    fcntl.F_DUPFD_CLOEXEC,
)
IOCTL_REQUESTS = (termios.FIONBIO, termios.FIONREAD, termios.FIOCLEX, termios.FIONCLEX)
SOCKET_OPTIONS = (socket.SO_SNDBUF, socket.SO_RCVBUF, socket.SO_SNDTIMEO, socket.SO_RCVTIMEO)


def rules(*, has_landlock: bool, has_listener: bool) -> list[Rule]:
    ask_daemon = NOTIFY if has_listener else ALLOW
    opening = ALLOW if has_landlock else ask_daemon
    return [
        Rule("sendto", (Argument(4, 0, POINTER),)),  # with no address
        *(Rule(call) for calls in UNCONDITIONAL.values() for call in calls.split()),
        *(Rule("fcntl", (Argument(1, command),)) for command in FCNTL_COMMANDS),
        *(Rule("ioctl", (Argument(1, request),)) for request in IOCTL_REQUESTS),
        *(Rule("setsockopt", (Argument(1, socket.SOL_SOCKET), Argument(2, name))) for name in SOCKET_OPTIONS),
        Rule("prctl", (Argument(0, PR_SET_PDEATHSIG), Argument(1, signal.SIGKILL))),
        Rule("prctl", (Argument(0, PR_SET_NAME),)),
        Rule("prlimit64", (Argument(0, 0), Argument(2, 0, POINTER))),  # reading its own limits
        Rule("prlimit64", (Argument(0, 0), Argument(1, resource.RLIMIT_NOFILE))),  # it can only be lowered
        Rule("clone", (Argument(0, CLONE_PARENT | signal.SIGCHLD),), ask_daemon),
        Rule("open", (Argument(1, 0, NOT_JUST_READING),), opening),
        Rule("openat", (Argument(2, 0, NOT_JUST_READING),), opening),
        *(Rule(call) for call in WITH_LANDLOCK if has_landlock),
    ]
