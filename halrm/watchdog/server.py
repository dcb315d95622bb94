"""The private socket on which halrm sets deadlines."""

import os
import select
import socket
import struct
from collections.abc import Callable
from contextlib import suppress

from halrm.watchdog import wire
from halrm.watchdog.seams import Receipt, Refusal

MAX_CONNECTIONS = 8
MAX_REQUEST = 1024
_CREDENTIALS = struct.Struct("iII")


class _Connection:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.unread = b""


class Server:
    """Once a connection has made a request, all older ones are dropped unread.

    So a release that a dead halrm left in a buffer cannot undo its successor's deadline.
    """

    def __init__(self, run_dir: str, set_deadline: Callable[[float | None], Receipt]) -> None:
        """The caller holds the daemon's lock file, so any socket that is in the way is stale."""
        self._set_deadline = set_deadline
        self._connections: list[_Connection] = []  # oldest first
        self._speaker: _Connection | None = None
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        with wire.address(run_dir) as address:
            with suppress(FileNotFoundError):
                os.unlink(address)
            self._listener.bind(address)
            os.chmod(address, 0o600)
        self._listener.listen()

    def serve(self, timeout: float, wake: int) -> None:
        """Wait for something to arrive, here or on `wake`. One read at most, so that pings get their turn."""
        channels: list[socket.socket | int] = [connection.channel for connection in self._connections]
        channels += [wake, self._listener]
        ready, _, _ = select.select(channels, [], [], timeout)
        if self._listener in ready:
            self._accept()
        for connection in reversed(self._connections):
            if connection.channel in ready:
                self._read(connection)
                return

    def _accept(self) -> None:
        try:
            channel, _ = self._listener.accept()
        except OSError:
            return
        _, uid, _ = _CREDENTIALS.unpack(channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
        if uid not in (0, os.geteuid()):
            channel.close()
            return
        channel.setblocking(False)
        self._connections.append(_Connection(channel))
        if len(self._connections) > MAX_CONNECTIONS:
            self._drop(next(idle for idle in self._connections if idle is not self._speaker))

    def _read(self, connection: _Connection) -> None:
        try:
            data = connection.channel.recv(MAX_REQUEST)
            *lines, connection.unread = (connection.unread + data).split(b"\n")
            if not data or len(connection.unread) > MAX_REQUEST:
                raise ConnectionAbortedError
            for line in lines:
                connection.channel.sendall(self._answer(connection, wire.decode_request(line)))
        except (OSError, ValueError, RecursionError):
            self._drop(connection)

    def _answer(self, connection: _Connection, deadline: float | None) -> bytes:
        self._speaker = connection
        while self._connections[0] is not connection:
            self._drop(self._connections[0])
        try:
            return wire.encode_answer(self._set_deadline(deadline))
        except Refusal as refusal:
            return wire.encode_answer(refusal)

    def _drop(self, connection: _Connection) -> None:
        self._connections.remove(connection)
        connection.channel.close()
