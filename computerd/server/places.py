"""Where the daemon's files are, and the checks of a configuration that need nothing to be running."""

from dataclasses import dataclass
from pathlib import Path

from computerd import config, paths
from computerd.calls import egress
from computerd.config import Config, ConfigError, Container
from computerd.server import mounts


@dataclass(frozen=True)
class Places:
    config_file: Path | None  # None for the user's own, if there is one
    state_dir: Path
    socket_path: Path

    def checked(self, settings: Config) -> Config:
        """The same settings, with the mounts' paths resolved. Raises ConfigError."""
        for name, section in settings.workspaces.items():
            for origin in section.egress:
                try:
                    egress.check_grant(origin)
                except ValueError as error:
                    raise ConfigError(f"workspaces.{name}.egress: {error}") from None
        file = self.config_file or paths.config_file()
        settings = mounts.with_checked_mounts(settings, file, self.state_dir, self.socket_path)
        if settings.container != Container() or any(each.container for each in settings.workspaces.values()):
            from computerd.calls.container.layout import Layout  # most starts can do without it

            try:
                Layout(settings, [])
            except (ValueError, OSError) as error:
                raise ConfigError(f"container: {error}") from None
        return settings

    def read(self) -> Config:
        return self.checked(config.load(self.config_file or paths.config_file()))


def storage_folders(settings: Config) -> list[Path]:
    """The cluster's storage, if that is a folder of this machine."""
    return [settings.cluster.folder] if settings.cluster and settings.cluster.folder else []
