"""Passes one call of a tool to `halrm`, and its answer back. It runs by itself, and imports little, to start fast.

A request is the count of variables, those, the tool, its arguments, and the count again. An answer is the exit status,
the output and the errors. Both have NUL between their parts.
"""

import _socket
import posix
import sys
import time

PATIENCE = 30.0  # An action may outlive halrm, and the next one has this long to start.
PASSED_ON = (b"HA_RESOURCE", b"OCF_RESOURCE_", b"OCF_RESKEY_CRM_meta_")
NOT_CONNECTED = 102


def main() -> int:
    folder, _, tool = sys.argv[1].rpartition("/")
    variables = [name + b"=" + value for name, value in posix.environ.items() if name.startswith(PASSED_ON)]
    words = [word.encode(errors="surrogateescape") for word in (tool, *sys.argv[2:])]
    count = b"%d" % len(variables)
    request = b"\0".join((count, *variables, *words, count))
    give_up = time.monotonic() + PATIENCE
    while True:
        try:
            status, out, errors = exchange(folder, request)
        except OSError as error:
            # Every call can be made twice. The socket stays while halrm restarts, so none means that it never ran.
            if isinstance(error, FileNotFoundError | PermissionError) or time.monotonic() > give_up:
                print(f"{tool}: not connected to halrm: {error}", file=sys.stderr)
                return NOT_CONNECTED
            time.sleep(0.05)
        else:
            sys.stdout.buffer.write(out)
            sys.stderr.buffer.write(errors)
            return int(status)


def exchange(folder: str, request: bytes) -> list[bytes]:
    channel = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    descriptor = posix.open(f"{folder}/..", posix.O_PATH)
    try:
        channel.settimeout(PATIENCE)
        channel.connect(f"/proc/self/fd/{descriptor}/socket")  # The true path may be too long for a socket.
        channel.sendall(request)
        channel.shutdown(_socket.SHUT_WR)
        answer = b"".join(iter(lambda: channel.recv(65536), b"")).split(b"\0")
    finally:
        channel.close()
        posix.close(descriptor)
    if len(answer) != 3:
        raise ConnectionResetError("halrm gave no answer")
    return answer


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    sys.stderr.flush()
    posix._exit(status)  # Taking the interpreter down in order would cost the agent time.
