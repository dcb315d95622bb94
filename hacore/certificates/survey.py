"""Finds when the certificates that a host depends on expire.

`halrm` runs this as a program, which also renews what is due. It takes the node's config as JSON on standard input.
"""

import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from hacore.certificates import authority
from hacore.certificates.files import KeyFiles, is_ours
from hacore.certificates.renewal import CannotRenew, renew
from hacore.config.node import NodeConfig, StoreConfig
from hacore.records.nodes import Certificates

ANSWER_TIME = 3.0


def tend(config: NodeConfig, now: datetime) -> tuple[list[str], Certificates]:
    """Returns the files that were renewed, and how things stand afterwards."""
    files, renewed, problem = KeyFiles.of(config), [], ""
    if files is not None and is_ours(config):
        try:
            renewed = [str(path) for path in renew(files, now)]
        except CannotRenew as error:
            problem = str(error)
    return renewed, msgspec.structs.replace(survey(config), problem=problem)


def survey(config: NodeConfig) -> Certificates:
    store, files = config.store, KeyFiles.of(config)
    urls = [url for url in store.endpoints if url.startswith("https:")]
    with ThreadPoolExecutor() as pool:
        served = dict(zip(urls, pool.map(lambda url: _served_until(url, store), urls), strict=True))
    renews = files is not None and is_ours(config)
    trusted = _expiries(store.ca)
    return Certificates(
        own=min(_expiries(store.cert), default=None),
        authority=max(trusted, default=None),  # An old authority may stay in the file after it has expired.
        members={url: until for url, until in served.items() if until is not None},
        renews=renews,
        rotating=files is not None and renews and (len(trusted) > 1 or files.restart_due.exists()),
    )


def _expiries(path: str | None) -> list[float]:
    with suppress(OSError, ValueError):
        if path is not None:
            return [authority.validity(each).last.timestamp() for each in authority.split(Path(path).read_text())]
    return []


def _served_until(url: str, store: StoreConfig) -> float | None:
    """Nothing is sent and nothing is trusted, so the certificate is not verified: an expired one has to be seen too."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with suppress(OSError, ValueError):
        if store.cert is not None:
            context.load_cert_chain(store.cert, store.key, password="")
        place = urlsplit(url)
        with (
            socket.create_connection((place.hostname, place.port or 443), ANSWER_TIME) as plain,
            context.wrap_socket(plain, server_hostname=place.hostname) as secured,
        ):
            shown = ssl.DER_cert_to_PEM_cert(secured.getpeercert(binary_form=True) or b"")
        return authority.validity(shown).last.timestamp()
    return None


if __name__ == "__main__":
    given = msgspec.json.decode(sys.stdin.buffer.read(), type=NodeConfig)
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as answer:  # halrm may have ended.
        answer.write(msgspec.json.encode(tend(given, datetime.now(UTC))))
