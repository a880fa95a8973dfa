"""The configuration file: its keys, their defaults and how it is read."""

import re
import tomllib
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote, urlsplit

import msgspec

from computerd.source_text import encoding_problem

Positive = Annotated[int, msgspec.Meta(gt=0)]
MIB = 1 << 20
# Kept well below the 512 MiB that one Cap'n Proto field can hold.
Payload = Annotated[int, msgspec.Meta(gt=0, le=128 * MIB)]
HOST_MODULE_NAME = re.compile(r"ws:[A-Za-z0-9_][A-Za-z0-9_.\-/]{0,99}\Z")


class ConfigError(Exception):
    """The configuration cannot be used. The message names the key."""


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Limits(Section, frozen=True):
    timeout_ms: Positive = 30_000
    max_timeout_ms: Positive = 600_000
    max_source_bytes: Payload = MIB
    max_heap_bytes: Positive = 512 * MIB
    max_log_bytes: Annotated[int, msgspec.Meta(ge=0, le=8 * MIB)] = MIB
    max_payload_bytes: Payload = 32 * MIB
    max_request_bytes: Positive = 256 * MIB
    max_response_bytes: Positive = 256 * MIB
    max_calls: Positive = 100_000
    max_concurrent_calls: Positive = 64
    call_timeout_ms: Positive = 30_000
    max_effect_bytes: Payload = 64 * MIB
    max_queued_evals: Positive = 256
    max_connections: Positive = 1024
    max_waiting_bytes: Positive = 1024 * MIB
    max_workspace_bytes: Positive = 16 * 1024 * MIB
    max_session_cells: Positive = 10_000_000
    max_session_bytes: Positive = 4 * 1024 * MIB
    max_attempts: Positive = 1000
    max_history_bytes: Positive = 2 * 1024 * MIB


class Isolates(Section, frozen=True):
    idle_seconds: Annotated[float, msgspec.Meta(ge=0)] = 30
    spares: Annotated[int, msgspec.Meta(ge=0)] = 2
    max_memory_bytes: Positive = 4 * 1024 * MIB
    max_image_bytes: Annotated[int, msgspec.Meta(ge=0)] = 8 * 1024 * MIB
    max_descriptors: Positive = 16_384


class Sandbox(Section, frozen=True):
    allow_unconfined: bool = False


class Access(Section, frozen=True):
    """Who may connect besides the daemon's own user: names or numeric ids."""

    users: tuple[str | int, ...] = ()
    groups: tuple[str | int, ...] = ()


class Telemetry(Section, frozen=True):
    log_level: Annotated[str, msgspec.Meta(pattern="^(debug|info|warning|error)$")] = "info"
    metrics_listen: str | None = None  # "HOST:PORT"


class Container(Section, frozen=True):
    root: str | None = None  # a folder whose programs commands get, in place of the host's
    path: tuple[str, ...] = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
    user: str = "nobody"  # who runs commands, if the daemon is root
    timeout_ms: Positive = 120_000
    max_commands: Positive = 64  # at once, in all workspaces
    max_memory_bytes: Positive = 4 * 1024 * MIB
    max_processes: Positive = 1024
    max_write_bytes: Positive = 4 * 1024 * MIB
    max_output_bytes: Positive = 256 * MIB
    max_cache_bytes: Annotated[int, msgspec.Meta(ge=0)] = 16 * 1024 * MIB


class Http(Section, frozen=True):
    listen: str  # "HOST:PORT"
    certificate: str | None = None  # a PEM file with the chain, which turns TLS on
    key: str | None = None  # a PEM file, unless the key is in `certificate`
    behind_proxy: bool = False  # a proxy provides TLS
    hosts: tuple[str, ...] = ()  # names that `Host` may give, besides the address and the certificate's
    origins: tuple[str, ...] = ()  # of web pages that may call
    max_connections: Positive = 4096


class Cluster(Section, frozen=True):
    database: str  # "postgresql://…"
    storage: str  # "s3://bucket/prefix" or "file:///a/shared/folder"
    advertise: str  # where the other daemons reach this one's [http]
    lease_seconds: Annotated[float, msgspec.Meta(ge=0.5, le=3600)] = 4  # of silence, before others take over
    storage_endpoint: str | None = None  # of an S3 store other than Amazon's
    storage_region: str | None = None
    storage_access_key: str | None = None  # without these two, the AWS_ variables apply
    storage_secret_key: str | None = None
    max_database_connections: Annotated[int, msgspec.Meta(ge=2)] = 10
    max_cache_bytes: Annotated[int, msgspec.Meta(ge=0)] = 16 * 1024 * MIB  # files of closed workspaces
    max_image_bytes: Annotated[int, msgspec.Meta(ge=0)] = 64 * 1024 * MIB  # in the bucket

    def __post_init__(self) -> None:
        """No message quotes a value, since it may hold a password."""
        if not self.database.startswith(("postgresql://", "postgres://")):
            raise ValueError('`database` must be like "postgresql://USER:PASSWORD@HOST/NAME"')
        if not re.fullmatch(r"s3://[^/@:?#]+(/[^?#]*)?|file:///[^?#]+", self.storage):
            raise ValueError('`storage` must be like "s3://BUCKET/PREFIX" or "file:///a/shared/folder"')
        if not _is_origin(self.advertise):
            raise ValueError('`advertise` must be like "http://HOST:PORT", where others reach this daemon')
        if self.storage_endpoint is not None and not re.fullmatch(r"https?://[^@]+", self.storage_endpoint):
            raise ValueError('`storage_endpoint` must be like "https://HOST:PORT"')
        if (self.storage_access_key is None) != (self.storage_secret_key is None):
            raise ValueError("give both `storage_access_key` and `storage_secret_key`, or neither")

    @property
    def folder(self) -> Path | None:
        """The storage, if that is a folder."""
        return Path(unquote(urlsplit(self.storage).path)) if self.storage.startswith("file:") else None

    def __repr__(self) -> str:
        return f"Cluster(storage={self.storage!r}, advertise={self.advertise!r})"


def _is_origin(url: str) -> bool:
    found = re.fullmatch(r"https?://(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::([0-9]{1,5}))?/?", url)
    return bool(found and found[1] not in ("0.0.0.0", "[::]") and 0 < int(found[2] or 80) < 1 << 16)


class Module(Section, frozen=True):
    python: str | None = None  # "package.module:mapping"
    mcp: tuple[str, ...] | None = None  # an MCP server's command
    url: str | None = None  # of an MCP server over HTTP
    source: str | None = None  # JavaScript
    file: str | None = None  # of JavaScript
    workspaces: tuple[str, ...] | None = None  # who gets it; `*` stands for any text
    approve: tuple[str, ...] = ()  # functions whose calls wait for a person
    call_timeout_ms: Positive | None = None  # in place of the one under [limits]
    env: dict[str, str] = {}
    headers: dict[str, str] = {}
    per_workspace: bool = False  # one MCP server, or one session over HTTP, for each workspace
    max_servers: Positive = 64  # with `per_workspace`: how many at once
    idle_seconds: Annotated[float, msgspec.Meta(gt=0)] = 300  # after which an unused one is stopped

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.python, self.mcp, self.url, self.source, self.file)) != 1:
            raise ValueError("give exactly one of `python`, `mcp`, `url`, `source` and `file`")


class WorkspaceSettings(Section, frozen=True):
    egress: tuple[str, ...] = ()  # origins that `fetch` may reach
    container: bool = False  # grants ws:container


class Config(Section, frozen=True):
    limits: Limits = Limits()
    isolates: Isolates = Isolates()
    sandbox: Sandbox = Sandbox()
    access: Access = Access()
    telemetry: Telemetry = Telemetry()
    container: Container = Container()
    http: Http | None = None
    cluster: Cluster | None = None
    mounts: dict[str, str] = {}  # a path in every workspace, and the host's folder that is shown there
    modules: dict[str, Module] = {}
    workspaces: dict[str, WorkspaceSettings] = {}  # by name, in which `*` stands for any text

    def __post_init__(self) -> None:
        if self.cluster and not self.http:
            raise ValueError("[cluster] needs [http] with `listen`, since daemons reach each other there")
        if self.cluster and self.http and not self.http.behind_proxy:
            scheme = "https" if self.http.certificate else "http"
            if not self.cluster.advertise.startswith(f"{scheme}:"):
                raise ValueError(
                    f"cluster.advertise must begin with {scheme}://, which is what [http] serves"
                )
        for name, module in self.modules.items():
            if (module.python or module.mcp or module.url) and not HOST_MODULE_NAME.match(name):
                raise ValueError(f"the host module `{name}` needs a name like `ws:NAME`")
            if self.http and module.workspaces is None:
                raise ValueError(
                    f"modules.{name}: with [http] on, say who gets it: "
                    'workspaces = ["acme-*"], or workspaces = ["*"] for everyone'
                )


def load(path: Path | None) -> Config:
    """Read the file. A module's `file`, relative to it, is read too and becomes its `source`."""
    if path is None:
        return Config()
    try:
        config = msgspec.convert(tomllib.loads(_read(path)), Config)
        for name, module in config.modules.items():
            if module.file is not None:
                source = _read(path.parent / module.file)
                config.modules[name] = msgspec.structs.replace(module, file=None, source=source)
        if root := config.container.root:
            container = msgspec.structs.replace(config.container, root=str(path.absolute().parent / root))
            config = msgspec.structs.replace(config, container=container)
        if http := config.http:
            files = {"certificate": http.certificate, "key": http.key}
            found = {key: str(path.absolute().parent / file) for key, file in files.items() if file}
            config = msgspec.structs.replace(config, http=msgspec.structs.replace(http, **found))
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path}: {error}") from None
    return config


def _read(path: Path) -> str:
    data = path.read_bytes()
    if problem := encoding_problem(data):
        raise ConfigError(f"{path} {problem}")
    return data.decode("utf-8-sig")
