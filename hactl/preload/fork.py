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
    command, descriptors, _, _ = socket.recv_fds(channel, LONGEST_MESSAGE, 3)
    # A security module may withhold the descriptors.
    if len(descriptors) != 3 or not _die_with_client(descriptors.pop()):
        return
    argv, environment, encoding = marshal.loads(command)
    os.environb.clear()
    os.environb.update(environment)
    time.tzset()
    for number, output in enumerate(descriptors, 1):
        os.dup2(output, number)
        os.close(output)
    sys.stdout, sys.stderr = (os.fdopen(each, "w", 1, encoding, "backslashreplace", closefd=False) for each in (1, 2))
    channel.send(b"ready")
    if not channel.recv(2):
        return
    try:
        status = program.run(argv, client)
    except SystemExit as exit:
        assert isinstance(exit.code, int)
        status = exit.code
    os.closerange(1, 3)  # Whoever reads the output waits for its end, and this process takes a while to go.
    channel.send(bytes([status]))


def _die_with_client(lifeline: int) -> bool:
    """Has the kernel kill this process when the pipe closes, since a command that was killed must do no more.

    Returns False if it has closed already.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    return not select.select([lifeline], [], [], 0)[0]
