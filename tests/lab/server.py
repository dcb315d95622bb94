"""The witness, with a TCP port on which it says who it is.

Usage: server.py ADDRESS GATE FILE. It does not listen, and so does not come up, while the file GATE exists.
"""

import os
import signal
import socket
import sys
import threading
import time

sys.path.insert(0, os.path.dirname(__file__))
import service

PORT = 8000


def serve(address, gate):
    while os.path.exists(gate):
        time.sleep(0.05)
    with socket.create_server((address, PORT)) as listener:
        while True:
            with listener.accept()[0] as client:
                try:
                    while client.recv(1 << 16):
                        pass
                    client.sendall(f"{os.environ['HA_RESOURCE']} {os.environ['HA_NODE']}".encode())
                except OSError:
                    pass


if __name__ == "__main__":
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    threading.Thread(target=serve, args=sys.argv[1:3], daemon=True).start()
    sys.exit(service.main(sys.argv[3], 0.1))
