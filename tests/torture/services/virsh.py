"""Stands in for virsh: hands its words to this host's `libvirtd.py`, and prints the answer."""

import _socket  # It runs for every probe, and `socket` takes milliseconds to load.
import sys
import time

SOCKET = "/run/libvirt/socket"


def main(words):
    connection = _socket.socket(_socket.AF_UNIX)
    while connection.connect_ex(SOCKET):  # The host is booting.
        time.sleep(0.05)
    connection.sendall("\0".join(words).encode())
    connection.shutdown(_socket.SHUT_WR)
    answer = b"".join(iter(lambda: connection.recv(1 << 16), b"")).decode() or "error: libvirtd has gone"
    failed = answer.startswith("error: ")
    print(answer, file=sys.stderr if failed else sys.stdout)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[4:]))  # They follow `--quiet --connect URI`.
