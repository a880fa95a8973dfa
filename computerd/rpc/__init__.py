"""Only this package imports pycapnp, because pycapnp can kill a process in three ways.

1. Its objects must be freed on the loop's thread, so they stay out of reference cycles wherever the
   collector may run on another thread.
2. A server method must not outlive its cancellation: `method` runs the work elsewhere.
3. A call's parameters are freed when it ends: `method` copies them on entry.
"""

from computerd.rpc.calling import (
    Capability,
    RpcError,
    ask,
    filled,
    is_capability,
    is_disconnection,
    results_of,
    send,
    send_long,
    uncopied_results_of,
)
from computerd.rpc.connection import Connection, running
from computerd.rpc.loading import SCHEMAS, schema
from computerd.rpc.serving import (
    IncomingCall,
    Request,
    Results,
    Server,
    log_fault,
    method,
    on_loop_error,
    to_its_end,
)
from computerd.rpc.structs import Fields

__all__ = [
    "SCHEMAS",
    "Capability",
    "Connection",
    "Fields",
    "IncomingCall",
    "Request",
    "Results",
    "RpcError",
    "Server",
    "ask",
    "filled",
    "is_capability",
    "is_disconnection",
    "log_fault",
    "method",
    "on_loop_error",
    "results_of",
    "running",
    "schema",
    "send",
    "send_long",
    "to_its_end",
    "uncopied_results_of",
]
