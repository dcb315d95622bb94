"""init, invite and join, with real etcd members. The tests of a cluster run in order, each on what the last left."""

import json

import pytest

from tests.system.cluster import BEATING, DAEMONS, Cluster, active, etcdctl, join, lab_cluster, main_pid, seat
from tests.system.nspawn import wait_for

CONFIG = f'[resources.job]\ntype = "process"\ncommand = {json.dumps(BEATING)}\n'


def members(host):
    return {member.get("name"): member["ID"] for member in etcdctl(host, "member list")["members"]}


def invite(by, host, *options):
    return by.run(["hactl", "invite", "--output-dir=/shared", seat(host), *options])


def reinstall(host):
    host.run("systemctl disable --now halrm hacrm halrm-watchdog hacrm-etcd")
    host.run("rm -rf /etc/hacrm /var/lib/hacrm /var/lib/hacrm-etcd /run/hacrm")


@pytest.fixture(scope="module")
def cluster():
    """Two nodes and a witness, and two spare hosts."""
    with lab_cluster(["node1", "node2", "pi", "node4", "node5"]) as made:
        made.nodes = made.lab.hosts[:2]
        made.found(made.lab.hosts[:3], "--witness=pi")
        made.apply(CONFIG)
        yield made


def test_a_witness_only_votes(cluster):
    witness = cluster.lab["pi"]
    assert set(members(witness)) == {"node1", "node2", "pi"}
    assert set(cluster.status()["nodes"]) == {"node1", "node2"}
    assert not any(active(witness, unit) for unit in DAEMONS)
    assert witness.out("find /etc/hacrm -name '*.key'") == "/etc/hacrm/tls/node.key"
    assert "run this on a node" in witness.run("hactl invite x=192.0.2.77", check=False).stderr


def test_the_store_takes_only_the_clusters_certificates(cluster):
    ask = "curl -sf --cacert /etc/hacrm/tls/ca.crt -d {} https://192.0.2.1:2379/v3/cluster/member/list"
    node = cluster.lab["node2"]
    assert node.ok(f"{ask} --cert /etc/hacrm/tls/node.crt --key /etc/hacrm/tls/node.key")
    assert not node.ok(ask)
    assert node.out("find /etc/hacrm -name '*.key' -printf '%m %u\\n' | sort -u") == "600 root"


def test_two_hosts_and_a_witness_fail_over(cluster):
    owner = cluster.wait_started("job")
    wait_for(lambda: cluster.runs("job"))
    owner.power_off()
    heir = cluster.wait_started("job", away_from=owner)
    owner.power_on()
    cluster.wait_online()
    assert cluster.runs("job") == [owner.name, heir.name]


def test_joining_again_changes_nothing(cluster):
    node = cluster.lab["node1"]
    node.run("echo '# mine' >> /etc/hacrm/node.toml")

    def facts():
        files = node.out("find /etc/hacrm -type f -exec sha256sum {} +")
        return files, members(node), [main_pid(node, unit) for unit in (*DAEMONS, "hacrm-etcd")]

    before = facts()
    join(node)
    assert facts() == before

    node.run("hactl init --output-dir=other node1=192.0.2.1")
    assert "belongs to another cluster" in join(node, "other/node1.bundle", check=False).stderr
    assert "has joined as node1" in join(node, "/shared/node2.bundle", check=False).stderr
    assert facts() == before


@pytest.mark.parametrize(
    ("prepare", "command", "complaint"),
    [
        (":", "hactl join /shared/node1.bundle", "this host does not have that address"),
        (":", "hactl join own/node4.bundle", "add --softdog"),
        (":", "hactl join own/node4.bundle --reset-command /no/such", "does not start with a program"),
        ("systemctl start nginx", "hactl join busy/node4.bundle", "Another program listens on 192.0.2.4:80"),
        (":", "hactl join away/node4.bundle --reset-command true", "The store cannot be reached"),
    ],
)
def test_a_refused_join_leaves_nothing_behind(cluster, prepare, command, complaint):
    spare = cluster.lab["node4"]
    options = {"busy": "--etcd-port=80", "away": "--etcd=http://192.0.2.4:9", "own": ""}
    folder = command.split()[2].split("/")[0] or "own"
    spare.run(f"hactl init --output-dir={folder} {options[folder]} {seat(spare)}; {prepare}")
    refusal = spare.run(command, check=False)
    assert refusal.returncode != 0
    assert complaint in refusal.stderr
    assert not spare.ok("test -e /etc/hacrm")


def test_a_certificate_is_renewed_under_a_running_resource(cluster):
    owner = cluster.wait_started("job")
    before, job = owner.out("cat /etc/hacrm/tls/node.crt"), owner.out("pgrep -of HA_RESOURCE[.]beats")
    owner.run(f"cp /shared/{owner.name}.bundle old.bundle")
    invite(owner, owner)
    join(owner)
    renewed = owner.out("cat /etc/hacrm/tls/node.crt")
    join(owner, "old.bundle")
    assert owner.out("cat /etc/hacrm/tls/node.crt") == renewed != before
    cluster.wait_online()
    assert owner.out("pgrep -of HA_RESOURCE[.]beats") == job


def test_a_reinstalled_member_comes_back_as_a_new_one(cluster):
    node, witness = cluster.lab["node1"], cluster.lab["pi"]
    before = members(node)
    reinstall(witness)
    assert "Removed the etcd member of the former pi" in join(witness).stdout  # even with its first bundle
    after = members(node)
    assert after.pop("pi") != before.pop("pi")
    assert after == before


def test_hosts_are_added_as_clients_or_members(cluster):
    node1, node4, node5 = (cluster.lab[name] for name in ("node1", "node4", "node5"))
    invite(node1, node4)
    join(node4)
    assert not active(node4, "hacrm-etcd")
    assert "4 etcd members survive no more failures than 3" in invite(node4, node5, "--member").stderr
    assert len(members(node1)) == 3
    join(node5)
    invite(node5, node4)  # a fifth is now wanted
    join(node4)
    assert set(members(node4)) == {"node1", "node2", "pi", "node4", "node5"}
    cluster.wait_online([*cluster.nodes, node4, node5])
    assert not cluster.resets()


def test_a_removed_host_stays_out_until_it_joins_again(cluster):
    node1, node5 = cluster.lab["node1"], cluster.lab["node5"]
    node1.run("hactl node remove node5 --timeout=2m")
    wait_for(lambda: not active(node5, "hacrm-etcd"))
    assert "node5" not in {*members(node1), *cluster.status()["nodes"]}
    invite(node1, node5)
    assert "Its old data is now in" in join(node5).stdout
    cluster.wait_online([node5])
    assert "node5" in members(node1)


def test_a_dead_node_is_replaced(cluster):
    node1, node2 = cluster.nodes
    node2.power_off()
    cluster.lab.run(f"cd {node2.root}; rm -r etc/hacrm var/lib/hacrm* etc/systemd/system/{{,*/}}ha*.service")
    node2.power_on()
    node1.run("hactl node remove node2 --force --timeout=2m")
    invite(node1, node2)
    join(node2)
    cluster.wait_online()
    cluster.wait_started("job")
    assert len(members(node2)) == 5
    wait_for(lambda: cluster.in_step(node2))


def test_an_existing_etcd():
    with lab_cluster(["node1", "node2", "store"]) as cluster:
        node1, node2, store = cluster.lab.hosts
        # Any etcd with mutual TLS will do; this is the quickest way to one.
        Cluster(cluster.lab, [store]).found([store], "--cluster=other")
        store.run("cp /etc/hacrm/tls/{ca.crt,node.crt,node.key} /shared")
        cluster.nodes = [node1]
        tls = ["--etcd-ca=/shared/ca.crt", "--etcd-cert=/shared/node.crt", "--etcd-key=/shared/node.key"]
        cluster.found([node1], f"--etcd=https://{store.address}:2379", *tls)
        invite(node1, node2)
        join(node2)
        cluster.wait_online([node1, node2])
        assert set(cluster.status()["nodes"]) == {"node1", "node2"}
        assert list(members(store)) == ["store"]
