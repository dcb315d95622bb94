"""The `hactl-preload` daemon. It holds only code: each fork reads node.toml and connects to the store by itself."""

import errno
import gc
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module

import click

from hacore import __version__
from hacore.host.file_stamps import stamp_of
from hactl.cli import tree
from hactl.preload import fork
from hactl.preload.client import COMMANDS, FOLDER, SOCKET

START_NS = 1_000_000_000  # Python and the first modules have loaded within this long before `main` began.
# Commands import these only once they run.
LATE_IMPORTS = (
    "hacore.config.node_reader",
    "hacore.host.real",
    "hacore.store.etcd",
    "hactl.client.caller",
    "encodings.utf_8_sig",
)


@click.command(help="Keep hactl loaded, so that its most used commands start quickly.")
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.pass_obj
def run(began: int) -> None:
    try:
        _serve(_load(), began)
    except OSError as error:
        raise click.ClickException(f"{SOCKET} is not served, so hactl starts more slowly: {error}") from error
    print("The code on the disk has changed. hactl-preload ends, so that systemd starts it anew.", file=sys.stderr)


def _load() -> list[str]:
    """Returns the files that the code came from."""
    for name in COMMANDS:
        tree.load(name)
    for name in LATE_IMPORTS:
        import_module(name)
    gc.freeze()  # A fork's collections would copy every page.
    return [path for module in list(sys.modules.values()) if (path := getattr(module, "__file__", None))]


def _serve(files: list[str], began: int) -> None:
    """Returns at the first command after one of the files has changed. That command's client runs it itself."""
    loaded = stamp_of(*files)
    if any(began - START_NS < changed <= time.time_ns() for _, changed, _ in filter(None, loaded)):
        return  # An upgrade is under way, and this may be the code from before it.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the forks.
    with _listen() as listener:
        while True:
            with listener.accept()[0] as channel:
                if stamp_of(*files) != loaded:
                    return
                if os.fork() == 0:
                    try:
                        listener.close()
                        fork.serve(channel)
                    finally:
                        os._exit(0)


def _listen() -> socket.socket:
    os.makedirs(FOLDER, 0o700, exist_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK) as probe:
        if probe.connect_ex(SOCKET) in (0, errno.EAGAIN):
            raise click.ClickException("Another hactl-preload is running. See `systemctl status hactl-preload`.")
    with suppress(FileNotFoundError):
        os.unlink(SOCKET)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(SOCKET)
    listener.listen()
    return listener
