"""Checks `[mounts]`, at start and on a reload."""

import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

import msgspec

from computerd.config import Config, ConfigError
from computerd.logs import log
from computerd.store.files.nodes import MAX_NAME_BYTES, MAX_PATH_BYTES


def with_checked_mounts(config: Config, config_file: Path | None, state_dir: Path, socket: Path) -> Config:
    """In the result, each mount point is a plain absolute path, and each folder a real path of the host."""
    base = config_file.absolute().parent if config_file else Path.cwd()
    private = {"the state folder": state_dir, "the socket": socket, "the configuration": config_file}
    if config.http and (key := config.http.key or config.http.certificate):
        private["the TLS key"] = Path(key)
    if config.cluster:
        private["the cluster's storage"] = config.cluster.folder
    mounts: dict[str, str] = {}
    for given, source in config.mounts.items():
        try:
            point, folder = _point(given, mounts), _folder(base, source)
            for name, path in private.items():
                if path and _overlap(folder, Path(os.path.realpath(path))):
                    raise ValueError(f"{folder} would show {name}, {path}, to every workspace")
        except (ValueError, OSError) as error:
            raise ConfigError(f'mounts."{given}": {error}') from None
        mounts[point] = str(folder)
    return msgspec.structs.replace(config, mounts=mounts)


def warn_of_missing(config: Config) -> None:
    """Only a warning, since a lost disk must not keep sessions from coming back."""
    for point, folder in config.mounts.items():
        if not os.path.isdir(folder):
            log.warning("a mount's folder is missing", mount=point, folder=folder)


def _point(given: str, others: Iterable[str]) -> str:
    names = [name for name in given.split("/") if name]
    if not given.startswith("/") or not names or {".", ".."} & set(names) or "\0" in given:
        raise ValueError('the key must be an absolute path below "/", such as "/data", with no "." or ".."')
    point = "/" + "/".join(names)
    if len(point.encode()) > MAX_PATH_BYTES or any(len(name.encode()) > MAX_NAME_BYTES for name in names):
        raise ValueError("the path is too long")
    for other in others:
        if posixpath.commonpath([point, other]) in (point, other):
            raise ValueError(f'it overlaps the mount at "{other}": one mount cannot lie in another')
    return point


def _folder(base: Path, source: str) -> Path:
    if not source:
        raise ValueError("name a folder of the host")
    folder = Path(os.path.realpath(base / os.path.expanduser(source)))
    if folder.is_relative_to("/proc"):
        raise ValueError(f"{folder} would show the host's processes to every workspace")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    if folder.exists() and not os.access(folder, os.R_OK | os.X_OK):
        raise ValueError(f"the daemon's user may not read {folder}")
    return folder


def _overlap(one: Path, other: Path) -> bool:
    return _holds(one, other) or _holds(other, one)


def _holds(folder: Path, path: Path) -> bool:
    """Whether `path` lies in `folder`, even if a bind mount gives the folder another name."""
    if not os.path.exists(folder):
        return path.is_relative_to(folder)
    return any(os.path.exists(each) and folder.samefile(each) for each in (path, *path.parents))
