"""Where `fetch` may go. Pure rules: nothing here resolves a name or opens a socket.

A request needs a grant for its origin, and an address that is public or that a grant names.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Self

Address = IPv4Address | IPv6Address

_DEFAULT_PORTS = {"http": 80, "https": 443}
_LOOPBACK = (ip_address("127.0.0.1"), ip_address("::1"))
# Listed here because `is_global` has changed between Python releases.
_GLOBAL_UNICAST_V6 = ip_network("2000::/3")  # leaves out mapped, NAT64, unique-local and link-local addresses
_NOT_PUBLIC = tuple(
    ip_network(network)
    for network in (
        "0.0.0.0/8",  # this network
        "10.0.0.0/8",  # private
        "100.64.0.0/10",  # carrier-grade NAT
        "127.0.0.0/8",  # loopback
        "168.63.129.16/32",  # Azure's host endpoint
        "169.254.0.0/16",  # link-local, where cloud metadata lives
        "172.16.0.0/12",  # private
        "192.0.0.0/24",  # protocol assignments
        "192.0.2.0/24",  # documentation
        "192.88.99.0/24",  # 6to4 relays
        "192.168.0.0/16",  # private
        "198.18.0.0/15",  # benchmarking
        "198.51.100.0/24",  # documentation
        "203.0.113.0/24",  # documentation
        "224.0.0.0/3",  # multicast, reserved, broadcast
        "2001::/23",  # protocol assignments, Teredo among them
        "2001:db8::/32",  # documentation
        "2002::/16",  # 6to4, which can wrap a private IPv4 address
        "3fff::/20",  # documentation
    )
)


@dataclass(frozen=True)
class Origin:
    scheme: str
    host: str  # as a URL parser normalizes it; an IPv6 address is in brackets
    port: int

    @classmethod
    def of(cls, url: str) -> Self:
        """Raises ValueError unless `url` is an http or https URL."""
        import ada_url

        parsed = ada_url.URL(url)
        scheme = parsed.protocol.removesuffix(":")
        if scheme not in _DEFAULT_PORTS:
            raise ValueError(f"the scheme {scheme}: is not supported, only http: and https:")
        return cls(scheme, parsed.hostname, int(parsed.port or _DEFAULT_PORTS[scheme]))

    def at(self, address: Address) -> Self:
        """The same scheme and port, with the address for a host."""
        host = f"[{IPv6Address(address.packed)}]" if address.version == 6 else str(address)
        return self.of(str(replace(self, host=host)))

    def __str__(self) -> str:
        port = "" if self.port == _DEFAULT_PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{self.host}{port}"


def check_grant(origin: str) -> None:
    """Raises ValueError unless `origin` is just an origin: a grant must not look narrower than it is."""
    import ada_url

    try:
        parsed = Origin.of(origin)
        exact = "*" not in parsed.host and ada_url.URL(origin).href == f"{parsed}/"
    except ValueError:
        exact = False
    if not exact:
        raise ValueError(
            f"the egress grant {origin!r} must be an origin such as 'https://api.example.com' or "
            "'http://127.0.0.1:8080', with no path, query, credentials or wildcard"
        )


def is_public(address: Address) -> bool:
    if address.version == 6 and address not in _GLOBAL_UNICAST_V6:
        return False
    return not any(address in network for network in _NOT_PUBLIC)


class Allowlist:
    def __init__(self, grants: Iterable[str]) -> None:
        self._origins = frozenset(map(Origin.of, grants))

    def allows_origin(self, origin: Origin) -> bool:
        return origin in self._origins

    def allows_address(self, origin: Origin, address: Address) -> bool:
        """Whether a request to `origin` may connect to an address that its host resolved to."""
        if not self.allows_origin(origin):
            return False
        if origin.host == "localhost":
            return address in _LOOPBACK
        return is_public(address) or self.allows_origin(origin.at(address))
