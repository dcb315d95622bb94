"""Lets a running process take up renewed certificates."""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from hacore.config.node import StoreConfig
from hacore.host.file_stamps import stamp_of
from hacore.store.base import StoreError


class FollowingContext(ssl.SSLContext):
    """Makes each new connection with the files as they are then.

    Open connections are kept: once the members' certificates have expired, those are the only ones that still work.
    """

    def __new__(cls, config: StoreConfig, load: Callable[[], ssl.SSLContext]) -> Self:
        return super().__new__(cls, ssl.PROTOCOL_TLS_CLIENT)

    def __init__(self, config: StoreConfig, load: Callable[[], ssl.SSLContext]) -> None:
        self._paths = config.ca, config.cert, config.key
        self._load = load
        self._stamp = stamp_of(*self._paths)
        self._loaded = load()

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        if (stamp := stamp_of(*self._paths)) != self._stamp:
            self._stamp = stamp
            with suppress(StoreError):  # Files that are half replaced must not cut the host off.
                self._loaded = self._load()
        if name := options.get("server_hostname"):
            options["server_hostname"] = name.encode()  # For text, Python would load the tables of IDNA.
        return self._loaded.wrap_bio(*arguments, **options)
