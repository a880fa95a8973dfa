"""What an execution may reach. It is looked up at each use, so a change reaches a cell that is running."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from computerd.calls.container.containers import Containers
from computerd.calls.egress import Allowlist
from computerd.calls.http_secrets import SecretHeaders
from computerd.config import Limits
from computerd.hosts.module import HostModule


@dataclass(frozen=True)
class InForce:
    """A workspace's own grants and the configuration's together, at one moment."""

    egress: tuple[str, ...] = ()
    container: bool = False
    secrets: SecretHeaders = field(default_factory=lambda: SecretHeaders({}))
    limits: Limits = field(default_factory=Limits)

    @cached_property
    def allowlist(self) -> Allowlist:
        return Allowlist(self.egress)


@dataclass(frozen=True, slots=True)
class Grants:
    """All that one execution can reach."""

    workspace: str
    read_only: bool
    host_modules: Mapping[str, HostModule]
    source_modules: Mapping[str, str]
    containers: Containers
    in_force: Callable[[], InForce] = InForce
    mounts: Mapping[str, str] = field(default_factory=dict)

    @property
    def egress(self) -> Sequence[str]:
        return self.in_force().egress

    @property
    def container(self) -> bool:
        return self.in_force().container
