"""What `[http]` says, checked: where to listen, with which certificate, and under which names."""

import ipaddress
import re
import socket
import ssl
from fnmatch import fnmatchcase
from pathlib import Path

from computerd.config import ConfigError, Http

LOOPBACK_NAMES = "localhost", "127.0.0.1", "::1"
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.*-]+))(?::([0-9]{1,5}))?")
_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([^*]+?)/?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class Site:
    def __init__(self, settings: Http) -> None:
        """Raises ConfigError."""
        host, port = _split(settings.listen) or ("", "")
        if not port or int(port) >= 1 << 16:
            raise ConfigError(f'http.listen: expected "HOST:PORT", not {settings.listen!r}')
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"http.listen: {host}: {error}") from None
        chosen = min(found, key=lambda each: each[0])  # IPv4, if the name has both
        self._family, self._address = chosen[0], chosen[4]
        if not (settings.certificate or settings.behind_proxy or _is_loopback(str(self._address[0]))):
            raise ConfigError(
                f"http.listen: {host} is beyond loopback, where tokens need TLS. "
                "Give `certificate` and `key`, or set `behind_proxy = true` if a proxy provides it"
            )
        if settings.key and not settings.certificate:
            raise ConfigError("http.key: it needs `certificate` too")
        self.tls = _tls(settings.certificate, settings.key) if settings.certificate else None
        self.certificate, certified = _read(settings.certificate) if settings.certificate else (b"", [])
        self._hosts = [*LOOPBACK_NAMES, host, *certified, *map(_host_pattern, settings.hosts)]
        self._origins = set(map(_origin, settings.origins))

    def bind(self) -> socket.socket:
        try:
            return socket.create_server(
                self._address,
                family=self._family,
                backlog=socket.SOMAXCONN,
                dualstack_ipv6=self._address[0] == "::",
            )
        except OSError as error:
            raise ConfigError(f"http.listen: {error.strerror}") from None

    def has_host(self, header: str, local_address: str) -> bool:
        """Ports are not compared: a tunnel may change one, and DNS rebinding always changes the name."""
        host = (_split(header) or ("", ""))[0].removesuffix(".")
        if not host:
            return False
        return host == local_address.removeprefix("::ffff:") or any(
            fnmatchcase(host, pattern) for pattern in self._hosts
        )

    def has_origin(self, header: str, host_header: str) -> bool:
        """The daemon's own origin counts too. Some libraries send that, and no web page can have it."""
        own = f"http://{host_header}".lower(), f"https://{host_header}".lower()
        return header.lower() in self._origins or header.lower() in own


def _split(authority: str) -> tuple[str, str] | None:
    match = _AUTHORITY.fullmatch(authority.lower())
    return (match[1] or match[2], match[3] or "") if match else None


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _host_pattern(text: str) -> str:
    if not (parts := _split(text)):
        raise ConfigError(f'http.hosts: expected a name such as "repl.example.com", not {text!r}')
    return parts[0]


def _origin(text: str) -> str:
    match = _ORIGIN.fullmatch(text.lower())
    if not match or not _split(match[2]):
        raise ConfigError(f'http.origins: expected an origin such as "https://app.example.com", not {text!r}')
    return f"{match[1]}://{match[2].removesuffix(_DEFAULT_PORTS.get(match[1], ''))}"


def _tls(certificate: str, key: str | None) -> ssl.SSLContext:
    def refuse_password() -> str:
        raise ConfigError("http.key: the key is encrypted, and the daemon has nobody to ask for its password")

    for name, file in ("certificate", certificate), ("key", key or certificate):
        try:
            Path(file).open("rb").close()
        except OSError as error:
            raise ConfigError(f"http.{name}: {file}: {error.strerror}") from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_alpn_protocols(["http/1.1"])
    try:
        context.load_cert_chain(certificate, key, refuse_password)
    except ssl.SSLError as error:
        reason = f" ({error.reason})" if error.reason else ""
        raise ConfigError(f"http.certificate: expected a certificate and its key, in PEM{reason}") from None
    return context


def _read(certificate: str) -> tuple[bytes, list[str]]:
    """The certificate in DER, as a peer sees it, and the host names in it."""
    from cryptography import x509  # slow to load, and needed only with TLS
    from cryptography.hazmat.primitives.serialization import Encoding

    encoded = b""
    try:
        own = x509.load_pem_x509_certificates(Path(certificate).read_bytes())[0]
        encoded = own.public_bytes(Encoding.DER)
        names = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (x509.ExtensionNotFound, ValueError):
        return encoded, []
    hosts = (each for each in names if isinstance(each, x509.DNSName | x509.IPAddress))
    return encoded, [str(each.value).lower() for each in hosts]
