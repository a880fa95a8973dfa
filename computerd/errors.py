"""Exceptions that cross a layer: into the guest, or out to a client."""


class GuestError(Exception):
    """Rebuilt in the guest as an Error of class `name`, with `code` and `path` if given."""

    def __init__(
        self, message: str, *, name: str = "Error", code: str | None = None, path: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.name = name
        self.code = code
        self.path = path


class ComputerdError(Exception):
    """A request that the daemon refused. `code` says why: see `Failure` in the schema."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class Disconnected(ConnectionError):
    """No daemon answers, or it went away before it did. The request's outcome is unknown."""
