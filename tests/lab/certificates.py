"""A throw-away certificate authority."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

DAY = datetime.timedelta(days=1)


class Authority:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.path = folder / "ca.pem"
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"test authority {folder.name}")])
        builder = self._builder(self._name, self._key).add_extension(x509.BasicConstraints(True, None), critical=True)
        signs = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self._sign(builder.add_extension(signs, critical=True), self.path)

    def issue(self, name, address, common_name=False):
        """Returns the certificate's and the key's paths. etcd's gateway is its own client, so each serves as both."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.NameAttribute(NameOID.COMMON_NAME if common_name else NameOID.ORGANIZATION_NAME, name)
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
        uses = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
        builder = self._builder(x509.Name([subject]), key).add_extension(names, False).add_extension(uses, False)
        cert_path, key_path = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        self._sign(builder, cert_path)
        plain = serialization.NoEncryption()
        key_path.write_bytes(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, plain))
        key_path.chmod(0o600)
        return cert_path, key_path

    def _builder(self, subject, key):
        now = datetime.datetime.now(datetime.UTC)
        serial = x509.random_serial_number()
        return (
            x509.CertificateBuilder(self._name, subject, key.public_key(), serial, now - DAY, now + 365 * DAY)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
        )

    def _sign(self, builder, path):
        path.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
