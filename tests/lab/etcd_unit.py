"""Stands in for systemd on a lab host, as far as hacrm-etcd.service goes.

`etcd_unit.py serve FILE...` runs etcd with those environment files when it is told to, as the unit would: with
Type=exec, Restart=on-failure and RestartSec=1s. `etcd_unit.py systemctl ARGUMENT...` tells it.
"""

import os
import sys
import time
from _socket import AF_UNIX, SOCK_SEQPACKET, socket  # `socket` takes longer to load than the real systemctl to run

UNIT = "hacrm-etcd.service"
SOCKET = "/run/lab/systemd.socket"
PID = "/run/lab/etcd.pid"  # where Host.pid looks
JOBS = "/run/lab/jobs"  # what `systemctl list-jobs` prints
RESTART_SEC = 1.0


class Unit:
    def __init__(self, files):
        self.files = files
        self.pid = self.exited = self.restart_at = None

    def serve(self):
        import select

        listener = socket(AF_UNIX, SOCK_SEQPACKET)
        listener.bind(SOCKET)
        listener.listen(16)
        while True:
            timeout = None if self.restart_at is None else max(self.restart_at - time.monotonic(), 0)
            ready = select.select([listener, *([self.exited] if self.pid else [])], [], [], timeout)[0]
            if self.pid and self.exited in ready:
                self.restart_at = time.monotonic() + RESTART_SEC if self._reap() else None
            elif ready:
                self._answer(socket(fileno=listener._accept()[0]))
            else:
                self._start()

    def _answer(self, client):
        try:
            client.send(self._carry_out(*client.recv(4096).decode().split() or [""]).encode())
        except OSError:
            pass  # The caller was killed.
        finally:
            client.close()

    def _carry_out(self, verb, *options):
        """Returns the exit status, and what to print."""
        import signal

        if verb == "is-active":
            return "0 active" if self.pid else "3 activating" if self.restart_at else "3 inactive"
        if verb == "kill" and options == ("--signal=SIGKILL",):
            return (os.kill(self.pid, signal.SIGKILL) or "0 ") if self.pid else "1 No main process to kill"
        if verb not in ("start", "stop", "restart") or options:
            return f"1 The lab's systemctl does not know: {verb} {' '.join(options)}"
        if verb != "start":
            self.restart_at = None
            if self.pid:
                os.kill(self.pid, signal.SIGTERM)
                self._reap()
        return "0 " if verb == "stop" or self.pid else self._start()

    def _start(self):
        import shlex

        self.restart_at, environment = None, dict(os.environ)
        try:
            for path in self.files:
                with open(path) as file:
                    environment |= dict(word.split("=", 1) for word in shlex.split(file.read(), comments=True))
            self.pid = os.posix_spawnp("etcd", ["etcd"], environment)
        except OSError as error:
            self.restart_at = time.monotonic() + RESTART_SEC
            return f"1 Job for {UNIT} failed: {error}"
        print(f"{time.strftime('%F %T')} etcd started", flush=True)
        self.exited = os.pidfd_open(self.pid)
        with open(PID, "w") as file:
            file.write(str(self.pid))
        return "0 "

    def _reap(self):
        """Returns whether systemd would call its end a failure."""
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        os.close(self.exited)
        os.unlink(PID)
        self.pid = None
        print(f"{time.strftime('%F %T')} etcd exited with status {status}", flush=True)
        return status not in (0, -15)


def systemctl(arguments):
    if arguments[:1] == ["list-jobs"]:
        if os.path.exists(JOBS):
            with open(JOBS) as jobs:
                print(jobs.read())
        return 0
    if arguments[-1:] not in ([UNIT], [UNIT.removesuffix(".service")]):
        print(f"The lab's systemctl knows only {UNIT}.", file=sys.stderr)
        return 5
    client = socket(AF_UNIX, SOCK_SEQPACKET)
    while client.connect_ex(SOCKET):  # The host is still booting.
        time.sleep(0.01)
    client.send(" ".join(word for word in arguments[:-1] if not word.startswith("--job-mode=")).encode())
    status, _, text = client.recv(4096).decode().partition(" ")
    if text:
        print(text, file=sys.stderr if status == "1" else sys.stdout)
    return int(status)


if __name__ == "__main__":
    sys.exit(Unit(sys.argv[2:]).serve() if sys.argv[1] == "serve" else systemctl(sys.argv[2:]))
