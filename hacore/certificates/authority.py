"""The cluster's certificate authority. Certificates and keys are PEM text, and damaged text raises ValueError."""

import random
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

YEAR = timedelta(days=365)
AUTHORITY_LIFE = 30 * YEAR
HOST_LIFE = 10 * YEAR
SPREAD = 2 * YEAR  # A host's life is shorter by a random part of this, so that the hosts do not expire together.
CLOCK_SKEW = timedelta(days=2)
_PEM = serialization.Encoding.PEM


class Pair(NamedTuple):
    """A certificate and its private key."""

    cert: str
    key: str


class Validity(NamedTuple):
    first: datetime
    last: datetime

    def covers(self, moment: datetime) -> bool:
        return self.first <= moment <= self.last


def new_key() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()


def new_authority(cluster: str) -> Pair:
    key, now = new_key(), datetime.now(UTC)
    return Pair(_self_signed(_subject("hacrm authority", cluster), key, _from(now, AUTHORITY_LIFE)), key)


def issue(authority: Pair, name: str, address: str, *, witness: bool = False) -> Pair:
    """A witness cannot renew its own certificate, so that one lasts as long as the authority."""
    key, span = new_key(), host_validity(datetime.now(UTC))
    if witness:
        span = span._replace(last=validity(authority.cert).last)
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
    return Pair(_for_host(authority, _subject("hacrm host", name), names, key, span), key)


def reissue(authority: Pair, like: str, key: str, span: Validity) -> str:
    """Returns a certificate for the key, with the name and the address of the certificate `like`."""
    model = _certificate(like)
    try:
        names = model.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        raise ValueError("the certificate names no address") from None
    return _for_host(authority, model.subject, names, key, span)


def extend(authority: Pair, span: Validity) -> str:
    """The name and the key stay, so the old and the new certificate vouch for the same hosts."""
    return _self_signed(_certificate(authority.cert).subject, authority.key, span)


def host_validity(now: datetime) -> Validity:
    return _from(now, HOST_LIFE - SPREAD * random.random())


def authority_validity(now: datetime) -> Validity:
    return _from(now, AUTHORITY_LIFE)


def validity(cert: str) -> Validity:
    parsed = _certificate(cert)
    return Validity(parsed.not_valid_before_utc, parsed.not_valid_after_utc)


def split(text: str) -> list[str]:
    """Returns each certificate of a file."""
    return [each.public_bytes(_PEM).decode() for each in x509.load_pem_x509_certificates(text.encode())]


def identity(cert: str) -> str:
    """Names a certificate by its public key, which a renewal leaves as it is."""
    return x509.SubjectKeyIdentifier.from_public_key(_certificate(cert).public_key()).digest.hex()


def identities(text: str) -> set[str]:
    return {identity(each) for each in split(text)}


def belongs(pair: Pair) -> bool:
    return _private(pair.key).public_key() == _certificate(pair.cert).public_key()


def signer(trusted: str, key: str) -> Pair:
    """Returns the trusted authority that has this key. During a rotation, several are trusted."""
    for cert in split(trusted):
        if belongs(Pair(cert, key)):
            return Pair(cert, key)
    raise ValueError("the key does not belong to the certificate")


def _certificate(text: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(text.encode())


def _private(text: str) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_pem_private_key(text.encode(), password=None)
    except (TypeError, ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("the key is damaged, or was not made by hacrm")
    return key


def _from(now: datetime, life: timedelta) -> Validity:
    return Validity(now - CLOCK_SKEW, now + life)


def _self_signed(subject: x509.Name, key: str, span: Validity) -> str:
    builder = (
        _builder(subject, subject, key, span)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_usage(signs_certificates=True), critical=True)
    )
    return builder.sign(_private(key), hashes.SHA256()).public_bytes(_PEM).decode()


def _for_host(authority: Pair, subject: x509.Name, names: x509.SubjectAlternativeName, key: str, span: Validity) -> str:
    """One certificate serves as server, peer and client: etcd's JSON gateway uses it as all three."""
    issuer, signing = _certificate(signer(*authority).cert), _private(authority.key)
    purposes = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    builder = (
        _builder(subject, issuer.subject, key, span)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        .add_extension(names, critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signing.public_key()), critical=False)
    )
    return builder.sign(signing, hashes.SHA256()).public_bytes(_PEM).decode()


def _subject(kind: str, name: str) -> x509.Name:
    # No CommonName: the gateway refuses a client that has one if etcd's own authentication is ever switched on.
    return x509.Name(
        [
            x509.NameAttribute(NameOID.ORGANIZATION_NAME, kind),
            x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, name),
        ]
    )


def _builder(subject: x509.Name, issuer: x509.Name, key: str, span: Validity) -> x509.CertificateBuilder:
    public = _private(key).public_key()
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(public)
        .serial_number(x509.random_serial_number())
        .not_valid_before(span.first)
        .not_valid_after(span.last)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
    )


def _usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
