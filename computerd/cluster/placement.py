"""Which daemon gets a free workspace. A daemon's load is the number that it owns, which are those in use."""

from computerd.ownership import Daemon


def choose(candidates: list[Daemon], cached_at: Daemon | None) -> Daemon:
    """The daemon that has the workspace cached, unless it is clearly busier than the least loaded."""
    lightest = min(candidates, key=lambda each: each.workspaces)
    if cached_at and cached_at.workspaces <= _tolerated(lightest.workspaces):
        return cached_at
    return lightest


def surplus(me: Daemon, candidates: list[Daemon]) -> int:
    """How many of its unused workspaces a daemon should let go, so that they are placed anew."""
    fair_share = sum(each.workspaces for each in candidates) // len(candidates)
    return me.workspaces - fair_share - 1 if me.workspaces > _tolerated(fair_share) else 0


def _tolerated(load: int) -> int:
    return load + load // 4 + 2
