"""An existing etcd whose certificates were made by hand, as most guides to OpenSSL show."""

import ssl
import subprocess

import pytest

from hacore.config.node import StoreConfig
from hacore.store.etcd import EtcdStore
from hactl.setup.bundle import Credentials
from hactl.setup.members import Members, NoMajority
from tests.unit.hacore.store.servers import Etcd, persist

NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"


@pytest.fixture(autouse=True)
def as_strict_as_python_3_13(monkeypatch):
    def strict(usual=ssl.create_default_context, **options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)


@pytest.fixture(scope="module")
def etcd():
    server = Etcd(tls=True)
    script = f"""
        openssl req -x509 {NEW_KEY} -subj /CN=ca -keyout ca.key -out ca.crt
        openssl req -x509 {NEW_KEY} -subj /CN=ca -keyout other.key -out other.crt
        openssl req {NEW_KEY} -subj /O=etcd -keyout etcd.key -addext subjectAltName=IP:{server.address} |
            openssl x509 -req -CA ca.crt -CAkey ca.key -copy_extensions copy -out etcd.crt
    """
    subprocess.run(["sh", "-ec", script], cwd=server.folder, check=True, capture_output=True)
    files = {"cert-file": str(server.folder / "etcd.crt"), "key-file": str(server.folder / "etcd.key")}
    server.settings["client-transport-security"] = files
    with server:
        yield server


@pytest.mark.parametrize("trusted_by", ["node.toml", "the system"])
async def test_a_plain_authority_is_trusted(etcd, monkeypatch, trusted_by):
    ca = str(etcd.folder / "ca.crt")
    if trusted_by == "the system":
        monkeypatch.setenv("SSL_CERT_FILE", ca)
    store = EtcdStore(StoreConfig(tuple(etcd.urls), ca if trusted_by == "node.toml" else None))
    try:
        assert not (await persist(store.read, "")).entries
    finally:
        await store.close()

    def members(authority):
        return Members(etcd.urls, Credentials(ca=(etcd.folder / authority).read_text())).current()

    assert [member.name for member in members("ca.crt")] == ["m0"]
    with pytest.raises(NoMajority, match="certificate verify failed"):
        members("other.crt")
