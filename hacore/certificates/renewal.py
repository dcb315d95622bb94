"""Renews a host's certificate, and its copy of the authority's.

A renewal keeps the key, so it replaces one file at a time. It only ever widens the time in which a certificate is
valid, so a renewal under a wrong clock does no harm.
"""

from datetime import datetime
from pathlib import Path

from hacore.certificates import authority
from hacore.certificates.authority import YEAR, Pair, Validity
from hacore.certificates.files import KeyFiles, write

HOST_NOTICE = 3 * YEAR
AUTHORITY_NOTICE = 10 * YEAR  # etcd reads the authority only at its start, and so has this long to be restarted.


class CannotRenew(Exception):
    """The message names the file, and is meant for the operator."""


def renew(files: KeyFiles, now: datetime, *, early: bool = False) -> list[Path]:
    """Renews what is due, and returns the files that it wrote. With `early`, the host's certificate is always due."""
    using, written = files.cert.parent, []
    try:
        with files.locked():
            using = files.ca
            trusted = authority.split(files.ca.read_text())
            using = files.authority_key
            signer = authority.signer("".join(trusted), files.authority_key.read_text())
            span = authority.validity(signer.cert)
            if span.last - now < AUTHORITY_NOTICE or (early and not span.covers(now)):
                extended = authority.extend(signer, _both(span, authority.authority_validity(now)))
                using = files.ca
                write(files.ca, "".join(extended if each == signer.cert else each for each in trusted))
                written.append(files.ca)
            using = files.cert
            span = authority.validity(cert := files.cert.read_text())
            using = files.key
            if not authority.belongs(Pair(cert, key := files.own_key())) or early or span.last - now < HOST_NOTICE:
                using = files.cert
                files.install(
                    Pair(authority.reissue(signer, cert, key, _both(span, authority.host_validity(now))), key)
                )
                written.append(files.cert)
    except OSError as error:
        raise CannotRenew(f"{using} cannot be used: {error.strerror}") from None
    except ValueError:
        raise CannotRenew(f"{using} is damaged, or does not belong to the other files there") from None
    return written


def _both(old: Validity, new: Validity) -> Validity:
    return Validity(min(old.first, new.first), max(old.last, new.last))
