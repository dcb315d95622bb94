"""The life of one fork: it runs one command, as its client would have."""

import fcntl
import marshal
import os
import select
import signal
import socket
import struct
import sys
import time

from hactl.cli import program
from hactl.preload.client import LONGEST_MESSAGE, surroundings


def serve(channel: socket.socket) -> None:
    client, uid, _ = struct.unpack("iII", channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if uid != os.geteuid():
        return
    channel.send(b"%d %s" % (os.getpid(), surroundings()))
    command, outputs, _, _ = socket.recv_fds(channel, LONGEST_MESSAGE, 2)
    # A security module may withhold the descriptors.
    if len(outputs) != 2 or not _die_with_client(channel):
        return
    argv, environment, encoding = marshal.loads(command)
    os.environb.clear()
    os.environb.update(environment)
    time.tzset()
    for number, output in enumerate(outputs, 1):
        os.dup2(output, number)
        os.close(output)
    sys.stdout, sys.stderr = (open(each, "w", encoding=encoding, errors="backslashreplace") for each in (1, 2))  # noqa: SIM115
    channel.send(b"begun")
    try:
        status = program.run(argv, client)
    except SystemExit as exit:
        assert isinstance(exit.code, int)
        status = exit.code
    sys.stderr.flush()
    os.closerange(1, 3)  # Whoever reads the output waits for its end, and this process takes a while to go.
    channel.send(bytes([status]))


def _die_with_client(channel: socket.socket) -> bool:
    """Has the kernel kill this process when the channel closes, since a command that was killed must do no more.

    Returns False if it has closed already.
    """
    fcntl.fcntl(channel, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(channel, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(channel, fcntl.F_SETFL, os.O_ASYNC)
    return not select.select([channel], [], [], 0)[0]
