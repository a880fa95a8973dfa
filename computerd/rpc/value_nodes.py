"""A packed value as the schema's `Value`, for a client that wants nodes."""

import functools
from typing import Any

from computerd import rpc
from computerd.errors import ComputerdError
from computerd.protocol import node_table
from computerd.rpc.structs import Deferred


def as_nodes(packed: bytes) -> Deferred:
    """A value with too many nodes stays packed."""
    return Deferred(len(packed), functools.partial(_laid_out, packed), functools.partial(_as_struct, packed))


def _laid_out(packed: bytes) -> list[bytes] | None:
    try:
        return node_table.segments(packed)
    except ValueError as problem:
        raise ComputerdError("storage", f"the stored value is unreadable: {problem}") from None


def _as_struct(packed: bytes, segments: list[bytes] | None) -> Any:
    if segments is None:
        return {"packed": packed}
    return rpc.schema("computer").Value.from_segments(
        segments, traversal_limit_in_words=node_table.MAX_NODE_BYTES
    )
