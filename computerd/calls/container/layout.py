"""What a command sees besides the workspace's files: programs, a little of /etc, mounts and variables."""

import glob
import os
import pwd
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from computerd.calls.container import syscalls
from computerd.calls.container.launcher import FILES, SCRATCH, STAGE, Plan
from computerd.config import Config
from computerd.store.files.paths import CWD

HOME = "/home/agent"
USER_ID = "1000"
PROXY = "127.0.0.1", 3128
LONG_COMMAND = "/run/command"
_WRITABLE = CWD, HOME, "/home", "/tmp"
_HOST_PROGRAMS = "usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"
_NEVER_FROM_ROOT = {"dev", "home", "proc", "root", "run", "sys", "tmp", "workspace"}
# All that is shown of the host's /etc, whose other files can hold secrets.
_HOST_ETC = (
    *("alternatives", "ld.so.cache", "os-release", "fonts", "mime.types", "protocols", "services", "java-*"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted"),
    *("pki/ca-trust", "pki/tls/certs", "crypto-policies"),
)
# Where people keep settings and applications among the programs.
_NOT_PROGRAMS = "/usr/etc", "/usr/src", "/usr/local/etc", "/usr/local/src", "/usr/local/var"
_OWN_ETC = {
    "passwd": f"agent:x:{USER_ID}:{USER_ID}:agent:{HOME}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "group": f"agent:x:{USER_ID}:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost computer\n",
    "gitconfig": "[user]\nname = agent\nemail = agent@localhost\n[init]\ndefaultBranch = main\n",
}


class Layout:
    """Folders reach bubblewrap through the launcher's stage, since its user may be unable to reach them."""

    def __init__(self, config: Config, private: Iterable[Path]) -> None:
        """The `private` paths are hidden wherever they lie within a folder that is shown.

        Raises ValueError and OSError.
        """
        settings = config.container
        self.user = _user(settings.user)
        self._binds: dict[str, str] = {}
        self._overlays: dict[str, str] = {}
        self.options = ["--bind", FILES, "/"]
        # What the checkout must hold whatever the workspace has: a folder, or a link with this target.
        self.fixed: dict[str, str | None] = {}
        for folder in CWD, HOME, "/tmp", "/dev", "/proc", "/run":
            self._fix(folder)
        if settings.root:
            self._show_root(Path(settings.root))
        else:
            self._show_host()
        self.options += ["--proc", "/proc", "--dev", "/dev", "--bind", SCRATCH, "/dev/shm"]
        self.options += ["--remount-ro", "/dev"]
        self._system = self.fixed.keys() - _WRITABLE
        self.mounts: dict[str, str] = {}
        for path, source in config.mounts.items():
            self._mount(path, source)
        hidden = [
            f"{staged}/{path.relative_to(source)}"
            for path in map(Path.resolve, (*private, *map(Path, _NOT_PROGRAMS)))
            for staged, source in (self._binds | self._overlays).items()
            if Path(source) in path.parents
        ]
        self.plan = Plan(
            files={f"{STAGE}/etc/{name}": text for name, text in _OWN_ETC.items()},
            binds=self._binds,
            overlays=self._overlays,
            hidden=hidden,
            pinned=sorted(self.fixed.keys() - self._system, reverse=True),
            scratch_bytes=settings.max_memory_bytes // 2,
            user=self.user,
            clone=syscalls.number_of("clone"),
        )
        proxy = "http://{}:{}".format(*PROXY)
        proxies = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "localhost,127.0.0.1,::1"}
        self.environment = {
            "PATH": ":".join((f"{HOME}/.local/bin", *settings.path)),
            "HOME": HOME,
            "USER": "agent",
            "LANG": "C.UTF-8",
            "LC_COLLATE": "C",  # the same order, sooner
            "TERM": "dumb",
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
            "NODE_USE_ENV_PROXY": "1",
            # Packages are installed in the home. Copies of their downloads would only fill the workspace.
            "npm_config_prefix": f"{HOME}/.local",
            "npm_config_cache": "/run/npm",
            "npm_config_update_notifier": "false",
            "PIP_BREAK_SYSTEM_PACKAGES": "1",
            "PIP_NO_CACHE_DIR": "1",
        }

    def _fix(self, path: str, target: str | None = None) -> None:
        self.fixed |= dict.fromkeys(map(str, PurePosixPath(path).parents[:-1]))
        self.fixed[path] = target

    def _mount(self, path: str, source: str) -> None:
        top = "/" + path.split("/")[1]
        if top in self._system:
            raise ValueError(f'the mount at "{path}" lies in the container\'s own {top}: put it elsewhere')
        staged = f"{STAGE}/mount{len(self.mounts)}"
        self.mounts[staged] = source
        self.options += ["--ro-bind", staged, path]
        self._fix(path)

    def _show_top(self, entry: Path, staged: dict[str, str]) -> None:
        if entry.is_symlink():
            self._fix(f"/{entry.name}", os.readlink(entry))
        elif entry.is_dir():
            staged[f"{STAGE}/top/{entry.name}"] = str(entry.resolve())
            self.options += ["--ro-bind", f"{STAGE}/top/{entry.name}", f"/{entry.name}"]
            self._fix(f"/{entry.name}")

    def _show_host(self) -> None:
        for name in _HOST_PROGRAMS:
            self._show_top(Path("/", name), self._binds)
        found = (path for pattern in _HOST_ETC for path in glob.glob(f"/etc/{pattern}"))
        self._binds |= {STAGE + path: os.path.realpath(path) for path in found}
        self._show_own_etc()

    def _show_own_etc(self) -> None:
        self.options += ["--ro-bind", f"{STAGE}/etc", "/etc"]
        self._fix("/etc")

    def _show_root(self, root: Path) -> None:
        for entry in sorted(root.iterdir()):
            if entry.name not in _NEVER_FROM_ROOT and not (entry.is_dir() and _is_empty(entry)):
                self._show_top(entry, self._overlays)
        if "/etc" not in self.fixed:
            self._show_own_etc()
        for name in _OWN_ETC:
            if _is_plain_file(root / "etc" / name):
                self.options += ["--ro-bind", f"{STAGE}/etc/{name}", f"/etc/{name}"]


def _is_empty(folder: Path) -> bool:
    """Such as /opt or /mnt, which would only cover the workspace's own."""
    return next(folder.iterdir(), None) is None


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _user(name: str) -> tuple[int, int]:
    if os.geteuid():
        return os.geteuid(), os.getegid()
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        raise ValueError(f"there is no user {name!r}") from None
    if not (account.pw_uid and account.pw_gid):
        raise ValueError("commands never run as root")
    return account.pw_uid, account.pw_gid
