import json
import ssl
import stat
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from hacore.certificates import authority
from hacore.config.node import WatchdogConfig
from hacore.config.node_reader import load_node
from hactl.cli import tree
from hactl.cli.call import Call
from hactl.cli.failure import Failure
from hactl.cli.output import Output
from hactl.setup import bundle, disk, layout, preflight, roster
from hactl.setup.invite import choose_role
from hactl.setup.members import ListedMember, tls_context
from hactl.setup.roster import HostEntry, Role

THREE = ["a=192.0.2.1", "b=192.0.2.2", "c=192.0.2.3"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hactl(*argv):
    job = tree.parse(argv)
    return job.begin(Call(Output(sys.stdout, sys.stderr), job.config_path))


def init(*argv):
    return {each.name: bundle.load(Path(each.file)) for each in hactl("init", *argv).bundles}


def set_up(made, folder):
    """The files that `join` would write."""
    where = layout.Layout(folder, folder / "data")
    for path, text in layout.secret_files(made, where).items():
        disk.write(path, text, disk.SECRET)
    disk.write(where.node_config, layout.node_toml(made, where, WatchdogConfig()), disk.PUBLIC)
    return where


@pytest.mark.parametrize(
    ("count", "options", "roles"),
    [
        (1, [], "m"),
        (3, [], "mmm"),
        (4, [], "mmmc"),
        (5, [], "mmmmm"),
        (7, [], "mmmmmcc"),
        (5, ["--members=3"], "mmmcc"),
        (3, ["--witness=n1"], "wmm"),
        (4, ["--witness=n4"], "mmcw"),
    ],
)
def test_who_gets_an_etcd_member(count, options, roles):
    made = init(*(f"n{number}=192.0.2.{number}" for number in range(1, count + 1)), *options).values()
    assert "".join(each.entry.role[0] for each in made) == roles
    for each in made:
        assert len(each.endpoints) == count - roles.count("c")
        assert not each.votes or each.endpoints[0] == each.client_url
        assert (each.authority_key is None) == (each.peers_key is None) == (each.entry.role is Role.WITNESS)


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        (["a"], "Write NAME=ADDRESS"),
        (["a=node1.example.org"], "not an IP address"),
        (["a=192.0.2.1/24"], "no port or prefix length"),
        (["a=0.0.0.0"], "cannot be a host's address"),
        (["a=fe80::1"], "cannot be a host's address"),
        (["../a=192.0.2.1"], "not a valid name"),
        (["a\n=192.0.2.1"], "not a valid name"),
        ([*THREE, "a=192.0.2.4"], "named twice"),
        ([*THREE, "d=192.0.2.1"], "both have the address"),
        ([*THREE, "d=2001:db8::1"], "the same kind"),
        ([*THREE, "d=127.0.0.1"], "the same kind"),
        (THREE[:2], "--witness"),
        ([*THREE[:2], "--witness=a"], "two other hosts"),
        ([*THREE, "--witness=d"], "not among the hosts"),
        ([*THREE, "--members=5"], "need 5 hosts"),
        ([*THREE, "--cluster=a/b"], "not a valid name"),
        ([*THREE, "--peers-port=2380"], "another --peers-port"),
        ([*THREE, "--etcd=192.0.2.9:2379"], "not an etcd endpoint"),
        ([*THREE, "--etcd=https://192.0.2.9:port"], "not an etcd endpoint"),
        ([*THREE, "--etcd=https://192.0.2.9:1", "--etcd=http://192.0.2.8:1"], "https:// for all"),
        ([*THREE, "--etcd=https://192.0.2.9:2379", "--witness=a"], "no host gets an etcd member"),
        ([*THREE, "--etcd=https://192.0.2.9:2379", "--etcd-ca", __file__], "must be PEM"),
        ([*THREE, "--etcd=https://192.0.2.9:2379", "--etcd-cert", __file__], "both"),
        ([*THREE, "--etcd-ca", __file__], "only for an existing etcd"),
    ],
)
def test_bad_arguments_write_nothing(argv, complaint, tmp_path):
    with pytest.raises(Failure, match=complaint) as refusal:
        init(*argv)
    assert refusal.value.status == 2
    assert not list(tmp_path.iterdir())


def test_bundles_are_secret_and_never_overwritten(tmp_path):
    first = init(*THREE)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}
    assert init(*THREE) == first
    for other in ([*THREE, "d=192.0.2.4"], [*THREE, "--cluster=other"], ["a=192.0.2.9"]):
        with pytest.raises(Failure, match="left from another"):
            init(*other)
    assert init(*THREE) == first


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-20],
        lambda data: b"\xff" + data,
        lambda data: data.replace(b"192.0.2.1", b"192.0.2.7"),
        lambda data: b'{"content":' + b"[" * 100_000,
    ],
)
def test_a_damaged_bundle_is_refused(damage):
    init(*THREE)
    path = Path("a.bundle")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(Failure, match="is damaged"):
        bundle.load(path)


@pytest.mark.parametrize("addresses", ["192.0.2.{}", "2001:db8::{}"])
def test_the_files_are_a_valid_config_with_working_mutual_tls(addresses, tmp_path):
    made = init(*(f"n:{number}={addresses.format(number)}" for number in (1, 2, 3)), "--cluster=shop")
    where = set_up(made["n:1"], tmp_path / "etc")
    config = load_node(str(where.node_config))
    assert (config.name, config.cluster, config.store.endpoints) == ("n:1", "shop", made["n:1"].endpoints)
    assert config.peers.listen.endswith(":7946")

    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=config.store.ca)
    server.load_cert_chain(config.store.cert, config.store.key)
    server.verify_mode = ssl.CERT_REQUIRED
    client = tls_context(made["n:2"].credentials)
    for context in (server, client):
        context.verify_flags |= ssl.VERIFY_X509_STRICT
    shake_hands(client, server, addresses.format(1))
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(client, server, addresses.format(3))


def shake_hands(client, server, address):
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    waiting = [client.wrap_bio(down, up, server_hostname=address), server.wrap_bio(up, down, server_side=True)]
    for _ in range(10):
        try:
            waiting[0].do_handshake()
            waiting.pop(0)
        except ssl.SSLWantReadError:
            waiting.reverse()
        if not waiting:
            return
    raise AssertionError("the handshake never ended")


def test_a_key_of_another_authority_signs_nothing():
    mixed = authority.Pair(authority.new_authority("a").cert, authority.new_authority("a").key)
    with pytest.raises(ValueError, match="does not belong"):
        authority.issue(mixed, "a", "192.0.2.1")


def test_an_existing_etcd_without_tls_is_warned_about_beyond_loopback():
    assert "as root" in hactl("init", *THREE[:2], "--etcd=http://192.0.2.9:2379").warnings[0]
    assert not hactl("init", "x=127.0.0.1", "--etcd=http://127.0.0.1:2379").warnings


def test_an_invitation_to_an_existing_etcd_carries_the_clusters_keys(tmp_path):
    first = init("a=192.0.2.1", "--etcd=https://192.0.2.9:2379")["a"]
    config = f"--config={set_up(first, tmp_path / 'etc').node_config}"
    hactl(config, "invite", "b=192.0.2.2")
    assert bundle.load(Path("b.bundle")) == msgspec.structs.replace(first, entry=HostEntry("b", "192.0.2.2"))
    with pytest.raises(Failure, match="with its own tools"):
        hactl(config, "invite", "c=192.0.2.3", "--member")


@pytest.mark.parametrize(
    ("count", "host", "wanted", "outcome"),
    [
        (3, "n9=192.0.2.9", None, Role.CLIENT),
        (3, "n9=192.0.2.9", True, Role.MEMBER),
        (2, "n9=192.0.2.9", None, Role.MEMBER),
        (4, "n9=192.0.2.9", False, Role.CLIENT),
        (3, "n1=192.0.2.1", None, Role.MEMBER),
        (3, "n1=192.0.2.9", None, Role.MEMBER),
        (3, "n1=192.0.2.1", False, "hactl node remove n1"),
        (3, "n9=192.0.2.2", None, "hactl node remove n2"),
    ],
)
def test_the_role_of_an_invited_host(count, host, wanted, outcome):
    members = [ListedMember(str(n), f"n{n}", (f"https://192.0.2.{n}:2380",)) for n in range(1, count + 1)]
    try:
        assert choose_role(roster.parse_entry(host), members, wanted) is outcome
    except Failure as refusal:
        assert outcome in refusal.message


def test_only_the_same_host_of_the_same_cluster_may_join_over_a_set_up(tmp_path):
    ours, theirs = init(*THREE), init(*THREE, "--output-dir=other")
    where = set_up(ours["a"], tmp_path / "etc")
    disk.write(where.etcd_settings, layout.etcd_settings(ours["a"], where, {}, founding=True), disk.PUBLIC)
    assert preflight.present_setup(ours["a"], where).name == "a"
    moved = msgspec.structs.replace(ours["a"], entry=HostEntry("a", "192.0.2.9", Role.MEMBER))
    demoted = msgspec.structs.replace(ours["a"], peers_key=None)
    for other, complaint in [
        (theirs["a"], "another cluster"),
        (ours["b"], "joined as a,"),
        (moved, "joined at 192.0.2.1"),
        (demoted, "joined as a node"),
    ]:
        with pytest.raises(Failure, match=complaint):
            preflight.present_setup(other, where)

    where.node_config.unlink()
    (where.etcd_data / "member").mkdir(parents=True)
    with pytest.raises(Failure, match="earlier etcd member"):
        preflight.present_setup(theirs["a"], where)


def test_the_json_names_the_bundles_and_holds_no_secret():
    printed = subprocess.check_output([sys.executable, "-m", "hactl.main", "init", *THREE, "--json"], text=True)
    assert json.loads(printed)["bundles"][0] == {
        "name": "a",
        "address": "192.0.2.1",
        "role": "member",
        "file": "a.bundle",
    }
    assert "KEY" not in printed
