"""The control socket of an isolate.

The daemon sends orders: one byte each, with descriptors attached. The isolate sends frames. A frame is
in the kernel once it is written, so output survives the SIGKILL that ends a timeout.
"""

import struct

HEADER = struct.Struct("<BI")  # kind, length
NUMBER = struct.Struct("<Q")
FORK = b"F"  # with the child's control socket, and its RPC socket unless it is to be a checkpoint
TAKE_IMAGE = b"T"  # with a file, open for reading, for the next `load`
SEND_IMAGE = b"S"  # with a socket: read a seal from it, write the image's size and then the image, and exit
SEAL_BYTES = 16

LEVELS = ("log", "info", "warn", "error", "debug")  # frame kinds 0 to 4 carry a line of UTF-8
HELLO = 5  # a child's first frame; the kernel attaches its pid
DROPPED = 6  # NUMBER: log entries cut so far
DISPLAY = 7  # a Display
TIMER = 8  # NUMBER: a timer from before this execution is about to fire
ABORT = 9  # a CellError; the isolate exits
READY = 10  # a Ready, from the zygote
PIECE = 11  # a Piece

MIN_ENTRY_BYTES = 16  # what a log entry counts for at least, so that empty lines are bounded too
MIN_DISPLAY_BYTES = 1024
MAX_DISPLAY_BYTES = 10 << 20  # with the value and the logs, an outcome stays below 64 MiB
MAX_VALUE_BYTES = 40 << 20
MAX_RENDERED_BYTES = MAX_VALUE_BYTES  # the description of a value that cannot be cloned takes its place
MAX_ERROR_CHARACTERS = 1 << 16


def frame(kind: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload
