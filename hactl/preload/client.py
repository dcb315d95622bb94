"""Has `hactl-preload` run a command. It imports only what is built into Python, to start fast.

The fork speaks first, with its pid and its `surroundings`, and is sent the command, this process's output, and a
pipe that closes when this process ends. It says "ready", is told "go", and answers with the exit status. Until "go",
it does nothing, and this process may still run the command itself.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import sys

FOLDER = "/run/hactl"
SOCKET = f"{FOLDER}/preload.sock"
LONGEST_MESSAGE = 1 << 16
PATIENCE = 0.1  # Loading takes about this long.
TIME_TO_WITHDRAW = 5  # After a signal, a fork that has not ended within this many seconds is killed.

# With these options, these commands end by themselves, start no program, and read no file that the user names.
COMMANDS = {"status", "start", "stop", "restart", "move", "promote", "ignore", "clear"}
OPTIONS = {"--json", "--timeout", "--no-wait", "--offline", "--accept-loss"}

_NAMESPACES = "/proc/self/ns"
LOST = "error: hactl-preload has lost this command. A change that it had begun may go on: see `hactl status`."


def surroundings() -> bytes:
    """Describes what must be the same in the fork for a command to mean the same there."""
    root = os.stat("/")
    spaces = [os.readlink(f"{_NAMESPACES}/{kind}") for kind in sorted(os.listdir(_NAMESPACES))]
    config = os.environ.get("HACRM_CONFIG") and os.path.abspath(os.environ["HACRM_CONFIG"])
    return ascii((__file__, sys.version, config, os.geteuid(), root.st_dev, root.st_ino, spaces)).encode()


def delegate(argv: list[str]) -> int | None:
    """Returns the command's exit status, or None if nothing has been done, and the caller has to run it."""
    words = [word for word in argv if not word.startswith("-")]
    options = {word.partition("=")[0] for word in argv if word.startswith("-")}
    if not (words and words[0] in COMMANDS and options <= OPTIONS and sys.stdout and sys.stderr):
        return None
    if "MAINPID" in os.environ:  # Only the process that systemd has started can tell who asked for a reload.
        return None
    command = marshal.dumps((argv, dict(os.environb), sys.stdout.encoding))
    if len(command) > LONGEST_MESSAGE:
        return None
    channel = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        fork = _hand_over(channel, command)
        return None if fork is None else _run(channel, fork)
    finally:
        channel.close()


def _hand_over(channel: _socket.socket, command: bytes) -> int | None:
    """Returns a pidfd of the fork, once that is ready."""
    try:
        channel.settimeout(PATIENCE)
        channel.connect(SOCKET)
        pid, _, theirs = channel.recv(LONGEST_MESSAGE).partition(b" ")
        if theirs != surroundings():
            return None
        fork = os.pidfd_open(int(pid))
        lifeline, _held_until_exit = os.pipe()
        descriptors = b"".join(number.to_bytes(4, sys.byteorder) for number in (1, 2, lifeline))
        channel.sendmsg([command], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
        return fork if channel.recv(LONGEST_MESSAGE) else None
    except OSError:
        return None


def _run(channel: _socket.socket, fork: int) -> int:
    """Returns the exit status. Ctrl-C and SIGTERM are passed on, so that the command withdraws its request."""
    passed_on: list[int] = []

    def pass_on(number: int, _: object) -> None:
        if not passed_on:
            _signal.signal(_signal.SIGALRM, lambda *_: os._exit(128 + number))
            _signal.alarm(TIME_TO_WITHDRAW)
        passed_on.append(number)
        try:  # noqa: SIM105  # contextlib is slow to import.
            _signal.pidfd_send_signal(fork, number)
        except ProcessLookupError:
            pass

    _signal.signal(_signal.SIGTERM, pass_on)
    if _signal.getsignal(_signal.SIGINT) != _signal.SIG_IGN:
        _signal.signal(_signal.SIGINT, pass_on)
    channel.settimeout(None)
    try:
        channel.send(b"go")  # Any earlier, a signal would kill the fork, which could then withdraw nothing.
        if status := channel.recv(1):
            return status[0]
    except ConnectionError:
        pass
    if passed_on:
        return 128 + passed_on[0]
    print(LOST, file=sys.stderr)
    return 1
