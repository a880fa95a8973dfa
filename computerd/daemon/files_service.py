"""The `Files` capability."""

from computerd.daemon.scope import Scope
from computerd.wire import rpc


class FilesService(rpc.Server):
    interface = "computer.Files"

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
