"""The witness: a service that appends its own timestamps to a file that all lab hosts share.

Usage: service.py FILE INTERVAL [stubborn] [crash-on=NODE]. It knows nothing of the cluster but its environment.
SIGUSR1 tells it that it goes on elsewhere, as a guest does.
"""

import os
import signal
import sys
import time


def main(path, interval, *habits):
    file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    resource, node, token = (os.environ[name] for name in ("HA_RESOURCE", "HA_NODE", "HA_TOKEN"))
    began = time.time()

    def write(word):
        os.write(file, f"{resource} {node} {os.getpid()} {token} {began:.6f} {time.time():.6f} {word}\n".encode())

    # Python's sigtimedwait makes up a signal if its time runs out while the process is frozen.
    signals = [signal.SIGALRM, signal.SIGTERM, signal.SIGUSR1]
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    signal.setitimer(signal.ITIMER_REAL, float(interval), float(interval))
    while True:
        write("alive")
        told = signal.sigwait(signals)
        if told != signal.SIGALRM and "stubborn" not in habits:
            write("stopped" if told == signal.SIGTERM else "migrated")
            return 0
        if f"crash-on={node}" in habits and time.time() > began + 0.5:
            write("crashed")
            return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
