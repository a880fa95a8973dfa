"""Confines the zygote, and with it every isolate and checkpoint forked from it. See docs/security.md."""

import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from computerd.confinement import readable_paths, require_unreadable
from computerd.isolate.sandbox import landlock, policy, privileges, seccomp

__all__ = ["Confinement", "confine"]


@dataclass
class Confinement:
    """Which layers are on, and why the others are off."""

    layers: dict[str, bool] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    # For the daemon's ForkGate. Whoever holds it can permit forks: close it before the first one.
    fork_listener: int | None = None
    _shares_domain_with_zygote: bool = True

    def announce(self, daemon: socket.socket, message: bytes) -> None:
        """Send the message with `fork_listener`, and only then limit the number of descriptors.

        The kernel refuses to send a descriptor while the user's processes together have more of them in
        flight than the sender may open.
        """
        listeners = [] if self.fork_listener is None else [self.fork_listener]
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, fd.to_bytes(4, "little")) for fd in listeners]
        daemon.sendmsg([message], rights)
        for fd in listeners:
            os.close(fd)
        with suppress(OSError, ValueError):  # then `confine` has reported the layer as off
            privileges.limit_descriptors()

    def after_fork(self) -> None:
        """Call in each child. It has Landlock keep the zygote's children, and their lineages, apart."""
        if self._shares_domain_with_zygote and self.layers["landlock"]:
            landlock.enter_nested_domain()
        self._shares_domain_with_zygote = False  # Once is enough, and domains nest only 16 deep.

    @contextmanager
    def _layer(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.problems[name] = getattr(error, "strerror", None) or str(error) or repr(error)
        self.layers[name] = name not in self.problems


def confine(*, max_heap_bytes: int, hidden: Sequence[str]) -> Confinement:
    """Apply every layer that the kernel offers, for good. The process must have one thread.

    Raises ComputerdError, having changed nothing, if a `hidden` folder would be readable.
    Call `announce` next, before importing or opening anything: without Landlock, the daemon opens files.
    """
    require_unreadable(hidden)
    readable = readable_paths()
    sys.dont_write_bytecode = True

    privileges.let_go_of_files()
    confinement = Confinement()
    with confinement._layer("no_new_privs"):
        privileges.forbid_new_privileges()
    with confinement._layer("rlimits"):
        privileges.limit_resources(max_heap_bytes)
    with confinement._layer("capabilities"):
        privileges.drop_capabilities(readable)
    with confinement._layer("landlock"):
        landlock.restrict(readable)
    has_landlock = confinement.layers["landlock"]
    with confinement._layer("fork_gate"):
        confinement.fork_listener = seccomp.install_with_listener(
            policy.rules(has_landlock=has_landlock, has_listener=True)
        )
    with confinement._layer("seccomp"):
        if confinement.fork_listener is None:
            seccomp.install(policy.rules(has_landlock=has_landlock, has_listener=False))
            if not has_landlock:
                raise OSError("with neither Landlock nor a listener, the filter cannot keep files unread")
    return confinement
