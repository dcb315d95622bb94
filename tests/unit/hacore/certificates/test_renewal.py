import errno
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from hacore.certificates import authority
from hacore.certificates.authority import YEAR
from hacore.certificates.files import write
from hacore.certificates.renewal import renew
from hacore.certificates.survey import tend
from hacore.cluster.status import status_of
from hacore.config.node import NodeConfig, StoreConfig
from hacore.records.nodes import Certificates
from hacore.store.base import StoreError
from hacore.store.etcd import EtcdStore
from hacrm.monitoring import metrics
from hactl.cli.failure import Failure
from hactl.commands.doctor.host import others_certificates
from hactl.setup import bundle
from hactl.setup.join import _has_later_certificate
from hactl.setup.layout import Layout
from hactl.setup.members import Members, NoMajority
from hactl.setup.preflight import present_setup
from tests.lab.certificates import Authority
from tests.unit.hacore.certificates.hosts import cluster, dying, expire, keys, reaches, until
from tests.unit.hacore.store.servers import PATIENCE, Etcd, persist
from tests.unit.hactl.commands.states import healthy
from tests.unit.hactl.setup.test_init import hactl

NOW = datetime.now(UTC)
DAY = 86400


@pytest.fixture
def hosts(tmp_path):
    return cluster(tmp_path).values()


def run(config, *words):
    return hactl(f"--config={config.directory}/node.toml", *words)


def test_nodes_expire_apart_and_a_witness_with_the_authority(hosts):
    a, _, w = hosts
    assert until(keys(w).cert) == until(keys(a).ca)
    ends = [authority.host_validity(NOW).last for _ in range(50)]
    assert NOW + 8 * YEAR <= min(ends) < max(ends) - YEAR <= NOW + 9 * YEAR


def test_only_what_is_due_is_renewed_and_a_clock_that_is_far_ahead_does_no_harm(hosts):
    a, b, w = hosts
    own, key = keys(a), keys(a).key.read_text()
    assert renew(own, NOW + 4 * YEAR) == renew(own, NOW - 40 * YEAR) == []
    assert renew(own, NOW + 7.5 * YEAR) == [own.cert]
    assert renew(own, NOW + 50 * YEAR) == [own.ca, own.cert]
    assert until(own.cert) > NOW + 57 * YEAR and own.key.read_text() == key
    assert all(reaches(a, other) and reaches(other, a) for other in (b, w))


def test_the_command_mends_hosts_on_which_everything_has_expired(hosts, tmp_path):
    a, b, w = hosts
    for host in (w, b, a):
        expire(host, a)
    assert not reaches(a, b)
    with pytest.raises(Failure, match="run `hactl cert renew` on every node"):
        run(a, "invite", "c=192.0.2.4", f"--output-dir={tmp_path}")
    for host in (a, b):
        assert run(host, "cert", "renew").files == [host.store.ca, host.store.cert]
    assert reaches(a, b) and reaches(b, a)
    with pytest.raises(Failure, match="hactl invite w=ADDRESS --witness"):
        run(w, "cert", "renew")


@pytest.mark.parametrize("writes", range(6))
def test_the_key_and_the_certificate_match_wherever_their_replacement_dies(hosts, writes):
    a, b, _ = hosts
    own = keys(a)
    pair = authority.issue(authority.Pair(own.ca.read_text(), own.authority_key.read_text()), "a", "192.0.2.1")
    with dying(after=writes):
        own.install(pair)
    assert reaches(a, b) and reaches(b, a)
    assert not own.cert.stat().st_mode & 0o077
    renew(own, NOW, early=True)
    assert reaches(a, b) and "KEY" not in own.cert.read_text() and not own.key.is_symlink()


@pytest.mark.parametrize("name", ["ca", "cert", "key", "authority_key"])
def test_a_damaged_file_is_named_and_nothing_is_written(hosts, name):
    a, *_ = hosts
    (path := getattr(keys(a), name)).write_bytes(b"\xff nonsense")
    before = [each.read_bytes() for each in keys(a)]
    with pytest.raises(Failure, match=f"{path} is damaged"):
        run(a, "cert", "renew")
    assert tend(replace(a, store=replace(a.store, endpoints=())), NOW)[1].problem.startswith(str(path))
    assert [each.read_bytes() for each in keys(a)] == before


async def test_a_foreign_certificate_is_reported_and_its_replacement_needs_no_restart(tmp_path):
    with Etcd(tls=True) as etcd:
        good = etcd.config()
        cert, key = Authority(tmp_path / "stranger").issue("client", etcd.address)
        config = NodeConfig("a", StoreConfig(good.endpoints, good.ca, str(cert), str(key)), str(tmp_path))
        store = EtcdStore(config.store)
        try:
            await etcd.ready()
            with pytest.raises(StoreError):
                await store.read("", PATIENCE)
            cert.write_text(Path(good.cert).read_text())
            key.write_text(Path(good.key).read_text())
            await persist(store.read, "")
        finally:
            await store.close()
        renewed, found = tend(config, NOW + timedelta(days=360))
        served = until(etcd.folder / "tls/m0.pem").timestamp()
        assert found == Certificates(until(cert).timestamp(), until(Path(good.ca)).timestamp(), {etcd.urls[0]: served})
        assert renewed == []


def test_the_command_says_that_it_cannot_renew_for_an_existing_etcd(hosts, tmp_path):
    own = keys(next(iter(hosts)))
    given = [f"--etcd-ca={own.ca}", f"--etcd-cert={own.cert}", f"--etcd-key={own.key}"]
    foreign = cluster(tmp_path / "other", "x=192.0.2.8", "--etcd=https://192.0.2.1:2379", *given)["x"]
    for verb in ("renew", "rotate"):
        with pytest.raises(Failure, match="whoever runs that etcd"):
            found = run(foreign, "cert", verb)
            found.send(None)


def test_expiry_shows_in_the_status_the_metrics_and_the_doctor():
    state = healthy()
    for name, certificates in {
        "a": Certificates(100 * DAY, 900 * DAY, {"https://a": 100 * DAY, "https://w": 200 * DAY}, renews=True),
        "b": Certificates(300 * DAY, 900 * DAY, {"https://a": 50 * DAY}),
    }.items():
        state.enrolments[name] = replace(state.enrolments[name], certificates=certificates)

    def said(day):
        return status_of(state, now=day * DAY).warnings

    assert said(60) == []
    assert said(80) == ["The certificate of a expires on 1970-04-11. Run `hactl cert renew` on a."]
    assert "a expired on" in said(180)[0] and "member at https://w expires" in said(180)[1]
    assert "hacrm cannot renew it" in said(280)[1]
    assert "The authority on a expires" in said(880)[1]
    status = status_of(state, name="c")
    assert [node.certificate_expires for node in status.nodes.values()] == [100 * DAY, 300 * DAY, None]
    page = metrics.of_cluster(status).decode()
    assert 'node_certificate_expiry_timestamp_seconds{cluster="c",node="a"} 8.64e+06' in page
    assert 'member_certificate_expiry_timestamp_seconds{cluster="c",endpoint="https://a"} 8.64e+06' in page
    assert [each.severity for each in others_certificates(NodeConfig("b", StoreConfig()), state, 80 * DAY)] == [
        "problem"
    ]
    assert not list(others_certificates(NodeConfig("a", StoreConfig()), state, 80 * DAY))
    del state.locks["a"]
    assert status_of(state).cluster.member_certificates == {"https://a": 50 * DAY}


def test_join_keeps_a_renewed_certificate_but_not_one_that_is_near_its_end(hosts, tmp_path):
    a, *_ = hosts
    first, where = bundle.load(tmp_path / "bundles/a.bundle"), Layout(Path(a.directory))
    renew(keys(a), NOW + 25 * YEAR)
    assert _has_later_certificate(first, where)
    assert present_setup(first, where) == a  # Its authority has been renewed, and is still the bundle's.
    own = keys(a)
    short = authority.Validity(NOW, NOW + timedelta(days=5))
    signer = authority.Pair(own.ca.read_text(), own.authority_key.read_text())
    own.cert.write_text(authority.reissue(signer, own.cert.read_text(), own.key.read_text(), short))
    assert not _has_later_certificate(first, where)


def test_a_witness_is_invited_without_the_store_and_a_new_host_is_not(hosts, tmp_path, monkeypatch):
    def away(_):
        raise NoMajority("certificate has expired")

    a, *_ = hosts
    monkeypatch.setattr(Members, "current", away)
    run(a, "invite", "w=192.0.2.3", "--witness", f"--output-dir={tmp_path}")
    made = bundle.load(tmp_path / "w.bundle")
    assert ({*made.endpoints}, made.authority_key) == ({*a.store.endpoints}, None)
    with pytest.raises(Failure, match="hactl cert renew"):
        run(a, "invite", "x=192.0.2.9", "--witness", f"--output-dir={tmp_path}")


def test_a_full_disk_loses_no_file(hosts, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    a, *_ = hosts
    own = keys(a)
    before = {path: path.read_bytes() for path in own.cert.parent.iterdir()}
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(Failure, match=f"{own.cert} cannot be used: No space"):
        run(a, "cert", "renew")
    with pytest.raises(OSError, match=str(own.key)):
        write(own.key, "a new key")
    assert {path: path.read_bytes() for path in own.cert.parent.iterdir()} == before
