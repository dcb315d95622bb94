"""Opens the local socket and the network's port."""

import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hacore.config.node import ApiConfig, NodeConfig
from hacore.host.file_stamps import stamp_of
from hacore.host.pid_file import CannotStart
from hactl.api.contract.roles import SOCKET

BACKLOG = 512


@contextmanager
def local_socket(run_dir: str) -> Iterator[socket.socket]:
    """Everybody may connect, so that those who have no role are told how to get one."""
    path = f"{run_dir}/{SOCKET}"
    with socket.socket(socket.AF_UNIX) as channel:
        try:
            with suppress(FileNotFoundError):
                os.unlink(path)
            channel.bind(path)
            os.chmod(path, 0o666)
            channel.listen(BACKLOG)
        except OSError as error:
            raise CannotStart(f"Cannot listen on {path} ({error}). Check run_dir in node.toml.") from error
        yield channel


def network_socket(config: NodeConfig, api: ApiConfig) -> socket.socket:
    name, _, port = api.listen.rpartition(":")
    try:
        family, *_, address = socket.getaddrinfo(name.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family, backlog=BACKLOG)
    except OSError as error:
        raise CannotStart(
            f"Cannot listen on {api.listen} ({error.strerror}). Check api.listen in {config.directory}/node.toml."
        ) from error


class Certificate:
    """The service's certificate, which is read again when its files change. Half of a new pair is not used."""

    def __init__(self, config: NodeConfig, api: ApiConfig) -> None:
        cert, key = (api.cert, api.key) if api.cert else (config.store.cert, config.store.key)
        assert cert and key
        self._paths = cert, key
        self._stamp = stamp_of(*self._paths)
        try:
            self._context = self._load()
        except OSError as error:
            raise CannotStart(
                f"{cert} and {key} are not a certificate and its key ({error}). "
                f"Check api.cert and api.key in {config.directory}/node.toml."
            ) from error

    def context(self) -> ssl.SSLContext:
        if (stamp := stamp_of(*self._paths)) != self._stamp:
            self._stamp = stamp
            with suppress(OSError):
                self._context = self._load()
        return self._context

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self._paths, password="")  # Without this, OpenSSL would ask the terminal for one.
        return context
