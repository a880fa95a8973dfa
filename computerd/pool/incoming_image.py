"""An image on its way from an isolate, which may write no file, to the disk."""

import asyncio
import os
import socket
from typing import BinaryIO

from computerd.pool.isolate import Isolate
from computerd.protocol import control

PIECE_BYTES = 1 << 20
SYNC_BYTES = 8 << 20  # a commit on the same disk may have to wait for all that is unsynced


class IncomingImage:
    """Its methods raise OSError."""

    def __init__(self, isolate: Isolate, seal: bytes) -> None:
        self._isolate = isolate
        self._seal = seal
        self._socket, self._theirs = socket.socketpair()

    async def size(self) -> int:
        """Ask the isolate for the image. 0 if the isolate has ended."""
        with self._theirs:
            self._socket.sendall(self._seal)
            self._isolate.order(control.SEND_IMAGE, [self._theirs.fileno()])
        self._socket.setblocking(False)
        announced = await asyncio.get_running_loop().sock_recv(self._socket, control.NUMBER.size)
        return int.from_bytes(announced, "little")

    async def write_to(self, file: BinaryIO, size: int) -> None:
        """Copy the image into the file, and close the file."""
        await asyncio.to_thread(_copy, self._socket.dup(), file, size)

    def close(self) -> None:
        self._socket.close()
        self._theirs.close()


def _copy(source: socket.socket, file: BinaryIO, size: int) -> None:
    """A thread cannot be cancelled, but this one ends as soon as the isolate is killed."""
    with source, file:
        source.setblocking(True)
        piece, unsynced = memoryview(bytearray(min(size, PIECE_BYTES))), 0
        while size:
            received = source.recv_into(piece, min(size, len(piece)), socket.MSG_WAITALL)
            if not received:
                raise ConnectionError("the isolate ended before its image did")
            file.write(piece[:received])
            size, unsynced = size - received, unsynced + received
            if unsynced >= SYNC_BYTES:
                os.fdatasync(file.fileno())
                unsynced = 0
