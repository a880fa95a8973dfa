"""Takes connections from a listening socket, one in each turn of the loop."""

import asyncio
import socket
from collections.abc import Callable

from computerd.logs import log

RETRY_SECONDS = 0.1


class Acceptor:
    def __init__(
        self,
        sock: socket.socket,
        welcome: Callable[[socket.socket], None],
        has_room: Callable[[], bool] = lambda: True,
    ) -> None:
        """Without room, or without descriptors, connections wait in the kernel's backlog."""
        self._sock = sock
        self._welcome = welcome
        self._has_room = has_room
        self._failing = False
        self._loop = asyncio.get_running_loop()

    def start(self) -> None:
        self._sock.listen(socket.SOMAXCONN)
        self._sock.setblocking(False)
        self._resume()

    def stop(self) -> None:
        self._loop.remove_reader(self._sock.fileno())
        self._sock.close()

    def _resume(self) -> None:
        if self._sock.fileno() >= 0:
            self._loop.add_reader(self._sock.fileno(), self._accept)

    def _pause(self) -> None:
        self._loop.remove_reader(self._sock.fileno())
        self._loop.call_later(RETRY_SECONDS, self._resume)

    def _accept(self) -> None:
        if not self._has_room():
            return self._pause()
        try:
            sock, _ = self._sock.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError as error:
            if not self._failing:
                log.warning("cannot accept", reason=error.strerror)
            self._failing = True
            return self._pause()
        self._failing = False
        self._welcome(sock)
