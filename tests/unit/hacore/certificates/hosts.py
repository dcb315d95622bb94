"""Hosts' keys on disk, as `hactl join` leaves them."""

import ssl
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cache

import pytest

from hacore.certificates import authority, files
from hacore.certificates.authority import Validity
from hacore.config.node_reader import load_node
from tests.unit.hactl.setup.test_init import init, set_up, shake_hands

HOSTS = ["a=192.0.2.1", "b=192.0.2.2", "w=192.0.2.3", "--witness=w"]


def cluster(folder, *hosts):
    made = init(*(hosts or HOSTS), f"--output-dir={folder}/bundles")
    configs = {}
    for name, bundle in made.items():
        where = set_up(bundle, folder / name)
        if bundle.etcd_port:
            where.etcd_settings.touch()
        configs[name] = load_node(str(where.node_config))
    return configs


def keys(config):
    return files.KeyFiles.of(config)


def until(path):
    return authority.validity(path.read_text()).last


def expire(config, signing, days=-1):
    own, now = keys(config), datetime.now(UTC)
    signer = authority.signer(keys(signing).ca.read_text(), keys(signing).authority_key.read_text())
    span = Validity(now - timedelta(days=9), now + timedelta(days=days))
    own.cert.write_text(authority.reissue(signer, own.cert.read_text(), own.key.read_text(), span))
    own.ca.write_text(authority.extend(signer, span))


def context(config, side):
    return _context(config, side, *(path.read_bytes() for path in keys(config)[:3]))


@cache
def _context(config, side, *_contents):
    made = ssl.SSLContext(side)
    made.load_verify_locations(config.store.ca)
    made.load_cert_chain(config.store.cert, config.store.key)
    made.verify_mode = ssl.CERT_REQUIRED
    made.verify_flags |= ssl.VERIFY_X509_STRICT
    return made


def reaches(client, server):
    address = server.store.endpoints[0].removeprefix("https://").rpartition(":")[0]
    try:
        shake_hands(context(client, ssl.PROTOCOL_TLS_CLIENT), context(server, ssl.PROTOCOL_TLS_SERVER), address)
    except ssl.SSLError:
        return False
    return True


class Death(BaseException):
    pass


@contextmanager
def dying(after):
    """The process dies in place of a replacement of a file, once it has made so many."""
    put, left = files._put, iter(range(after))

    def counted(draft, path):
        if next(left, None) is None:
            raise Death
        put(draft, path)

    with pytest.MonkeyPatch.context() as patch, suppress(Death):
        patch.setattr(files, "_put", counted)
        yield
