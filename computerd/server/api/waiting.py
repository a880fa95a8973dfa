"""The methods of `Workspace` that list and answer the calls which cells wait for."""

from computerd.server.api.service import WorkspaceBound


class AnsweringService(WorkspaceBound):
    pass
