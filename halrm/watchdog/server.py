"""The private socket on which halrm sets deadlines."""

import os
import queue
import select
import socket
import struct
from contextlib import suppress

from halrm.watchdog import wire
from halrm.watchdog.feeder import Feeder
from halrm.watchdog.seams import NoWatchdog

MAX_CONNECTIONS = 8
MAX_REQUEST = 1024
_CREDENTIALS = struct.Struct("iII")


class _Connection:
    """A client's socket, with the part of its next request that has arrived so far."""

    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.unread = b""


class Server:
    """Passes requests from the socket to the feeder. Only root and the daemon's own user may connect.

    Once a connection has made a request, all older ones are dropped unread. So a release that a dead halrm left in a
    buffer cannot undo its successor's deadline.
    """

    def __init__(self, run_dir: str, feeder: Feeder) -> None:
        """The caller holds the daemon's lock file, so any socket that is in the way is stale."""
        self._run_dir = run_dir
        self._feeder = feeder
        self._connections: list[_Connection] = []  # The oldest comes first.
        self._speaker: _Connection | None = None
        self._listener = _listen(run_dir)
        self._replacements: queue.SimpleQueue[socket.socket] = queue.SimpleQueue()

    def restore(self) -> bool:
        """Makes the socket again if it was deleted. It is called from another thread, since it may wait for a disk."""
        if os.path.exists(os.path.join(self._run_dir, wire.SOCKET)):
            return False
        self._replacements.put(_listen(self._run_dir))
        return True

    def serve(self, timeout: float, wake: int) -> None:
        """Waits for something to arrive, here or on `wake`. It reads once at most, so that pings get their turn."""
        while not self._replacements.empty():
            self._listener.close()
            self._listener = self._replacements.get()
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

    def _answer(self, connection: _Connection, request: wire.DeadlineRequest) -> bytes:
        self._speaker = connection
        while self._connections[0] is not connection:
            self._drop(self._connections[0])
        try:
            if request.unless_set:
                return wire.encode_answer(self._feeder.expect_released())
            return wire.encode_answer(self._feeder.set_deadline(request.deadline))
        except NoWatchdog as refusal:
            return wire.encode_answer(refusal)

    def _drop(self, connection: _Connection) -> None:
        self._connections.remove(connection)
        connection.channel.close()


def _listen(run_dir: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        with wire.address(run_dir) as address:
            with suppress(FileNotFoundError):
                os.unlink(address)
            listener.bind(address)
            os.chmod(address, 0o600)
        listener.listen()
    except OSError:
        listener.close()
        raise
    return listener
