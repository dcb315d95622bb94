"""Renewal and rotation, with real etcd members and real systemd. No clock is changed: certificates are made short."""

import json
import time
from datetime import UTC, datetime, timedelta

from hacore.certificates import authority
from hacore.certificates.authority import Pair, Validity
from tests.system import bmc, test_two_hosts
from tests.system.cluster import join, lab_cluster, main_pid
from tests.system.nspawn import wait_for
from tests.system.test_membership import CONFIG, invite

TLS = "/etc/hacrm/tls"
UNDER_WAY = 4
PROMISE = 17
PING = """
import asyncio, sys
from hacore.config.node import PeersConfig
from hacore.host.files import DiskFiles
from hacore.host.peers import UdpPeers
from hacore.records.locks import PING
peers = UdpPeers("default", PeersConfig(sys.argv[1], "/etc/hacrm/peers.key"), DiskFiles(), print)
sys.exit(not asyncio.run(peers.ask(sys.argv[1], PING, float(sys.argv[2]))))
"""
# The server is not verified, so that only the server can be the one to refuse.
CURL = ["curl", "-sSfNk", "--http1.1", "--cert", f"{TLS}/node.crt", "--key", f"{TLS}/node.key"]


def job_of(cluster):
    owner = cluster.wait_started("job")
    wait_for(lambda: cluster.runs("job"))
    return owner, owner.out("pgrep -of HA_RESOURCE[.]beats")


def assert_undisturbed(cluster, job):
    cluster.wait_online()
    assert job_of(cluster) == job
    assert cluster.runs("job") == [job[0].name]
    assert not cluster.resets()
    assert not any("lost its lock" in host.journal("--unit=halrm") for host in cluster.nodes)


def warnings(cluster):
    return " ".join(cluster.status()["warnings"])


def pem(host, name):
    return host.run(["cat", f"{TLS}/{name}"]).stdout


def replace(host, name, text):
    host.write(f"{TLS}/draft", text, 0o600)
    host.run(["mv", f"{TLS}/draft", f"{TLS}/{name}"])


def shorten(host, signer, last):
    span = Validity(datetime.now(UTC) - timedelta(days=1), last)
    replace(host, "node.crt", authority.reissue(signer, pem(host, "node.crt"), pem(host, "node.key"), span))
    return span


def rotate(host):
    done = host.run(["hactl", "cert", "rotate", f"/shared/{host}.keys", "--timeout=2m", "--json"], check=False)
    assert done.returncode in (0, UNDER_WAY) and "steps" in done.stdout, done.stdout
    return json.loads(done.stdout)


def pings(host, manager, patience=30):
    return host.ok(["python3", "-c", PING, f"{manager.address}:7946", patience])


def ports_of(member):
    client = ["-d", "{}", f"https://{member.address}:2379/v3/cluster/member/list"]
    return [client, [f"https://{member.address}:2380/members"]]


def test_certificates_renew_themselves_and_an_expired_cluster_is_mended():
    with lab_cluster(["node1", "node2", "pi"]) as cluster:
        node1, node2, witness = hosts = cluster.lab.hosts
        cluster.nodes = nodes = [node1, node2]
        cluster.found(hosts, "--witness=pi")
        cluster.apply(CONFIG)
        job = job_of(cluster)
        signer = Pair(pem(node1, "ca.crt"), pem(node1, "ca.key"))

        def pids():
            return [main_pid(host, unit) for host in nodes for unit in ("hacrm", "halrm", "hacrm-etcd")]

        before, soon = pids(), datetime.now(UTC) + timedelta(days=5)
        for host in (witness, node1):
            shorten(host, signer, soon)
        wait_for(lambda: f"renewed {TLS}/node.crt" in node1.journal("--unit=halrm"), "the renewal")
        shorten(node2, signer, soon)  # That makes node2 look at the witness too.
        wait_for(lambda: f"member at https://{witness.address}:2379 expires on" in warnings(cluster), "the warning")
        assert "invite --witness" in node1.run("hactl doctor", check=False).stdout
        until = authority.validity(pem(node1, "node.crt")).last
        assert until - soon > timedelta(days=7 * 365)
        wait_for(lambda: cluster.status()["nodes"]["node1"]["certificate_expires"] == until.timestamp())
        own = f"https://{node1.address}:2379"
        wait_for(lambda: cluster.status()["cluster"]["member_certificates"][own] == until.timestamp(), "node2's look")
        assert pids() == before
        assert "hactl invite pi=ADDRESS --witness" in witness.run("hactl cert renew", check=False).stderr

        # Without the authority's key nothing is renewed. Behind a link, it can come back unnoticed by halrm.
        for host in nodes:
            host.run(f"mv {TLS}/ca.key /root/away; ln -s /root/ca.key {TLS}/ca.key")
        wait_for(lambda: warnings(cluster).count("cannot renew its certificate") == 2, "both nodes to say so")
        end = datetime.now(UTC) + timedelta(seconds=75)
        for host in hosts:
            replace(host, "ca.crt", authority.extend(signer, shorten(host, signer, end)))
            host.run("systemctl restart hacrm-etcd")
            wait_for(lambda host=host: host.ok([*CURL, *ports_of(host)[0]]), "the member")
        wait_for(lambda: "The authority on node2 expires on" in warnings(cluster), "the warning")
        wait_for(lambda: "hactl cert renew" in node1.run("hactl events", check=False).stderr, "the end", timeout=180)

        for host in nodes:
            host.run("mv /root/away /root/ca.key")
        assert (
            "run `hactl cert renew` on every node" in node1.run(["hactl", "invite", "x=192.0.2.9"], check=False).stderr
        )
        for host in nodes:
            renewal = host.run("hactl cert renew", check=False)
            assert (renewal.returncode, "--restart-etcd" in renewal.stderr) == (UNDER_WAY, True)
        invite(node1, witness, "--witness")
        together = [host.spawn("hactl cert renew --restart-etcd") for host in nodes]
        assert [each.wait(120) for each in together] == [0, 0]
        join(witness)
        assert_undisturbed(cluster, job)
        for host in nodes:
            host.run("hactl cert renew")
        wait_for(lambda: "certificate" not in (said := warnings(cluster)) and "authority" not in said, "no warning")
        assert_undisturbed(cluster, job)


def test_after_a_rotation_a_removed_hosts_keys_open_nothing():
    with lab_cluster(["node1", "node2", "gone", "client", "pi"]) as cluster:
        node1, node2, gone, client, witness = cluster.lab.hosts
        cluster.nodes = [node1, node2, gone, client]
        cluster.found(cluster.nodes)
        assert "hactl cert rotate" in node1.run("hactl node remove gone --timeout=2m").stderr
        gone.run("systemctl stop halrm hacrm")
        cluster.nodes = nodes = [node1, node2, client]
        members, hosts = [node1, node2, witness], [witness, *nodes]
        cluster.apply(CONFIG)
        job = job_of(cluster)
        assert "First add a node or a witness" in node1.run("hactl cert rotate", check=False).stderr
        invite(node1, witness, "--witness")
        join(witness)
        node1.run("systemctl start hacrm-api && useradd -G hacrm-viewer alice")

        for port in (port for member in members for port in ports_of(member)):
            gone.run([*CURL, *port])
        assert all(pings(gone, node) for node in nodes)
        made = json.loads(node1.out("hactl cert rotate --output-dir=/shared --json"))
        assert set(made["files"]) == {host.name for host in hosts}
        assert "is for node2" in node1.run("hactl cert rotate /shared/node2.keys", check=False).stderr

        node2.run("systemctl stop hacrm-etcd")
        before = main_pid(witness, "hacrm-etcd")
        refusal = witness.run("hactl cert rotate /shared/pi.keys --timeout=3s", check=False)
        assert "until node2 is back" in refusal.stderr and main_pid(witness, "hacrm-etcd") == before
        node2.run("systemctl start hacrm-etcd")
        wait_for(lambda: gone.ok([*CURL, *ports_of(node2)[0]]), "the member")

        # The command dies once it has written its files, and before it has restarted anything.
        dying = '#!/bin/sh\ncase "$1" in *restart) kill -9 $PPID;; *) exec /usr/bin/systemctl "$@";; esac\n'
        witness.write("/root/bin/systemctl", dying, 0o755)
        assert not witness.ok("PATH=/root/bin:$PATH hactl cert rotate /shared/pi.keys")
        assert len(authority.split(pem(witness, "ca.crt"))) == 2
        blocked = node1.run("hactl cert rotate /shared/node1.keys --timeout=3s", check=False)
        assert "pi is in the middle of a step" in blocked.stderr

        steps = [rotate(host) for host in hosts][-1]["steps"]
        assert steps == {"pi": 1, "node1": 1, "node2": 1, "client": 2}
        wait_for(lambda: "rotation of the keys is unfinished" in warnings(cluster), "the warning")
        rotate(job[0])
        assert_rides_out_an_outage(cluster, members)

        everything = json.dumps({"create_request": {"key": "AA==", "range_end": "AA=="}})
        watches = [
            gone.spawn([*CURL, "-o", "/dev/null", "-d", everything, f"https://{each.address}:2379/v3/watch"])
            for each in members
        ]
        wait_for(lambda: int(gone.out("ss -Htn state established dport = :2379 | wc -l")) == 3, "the watches")
        assert [rotate(host) for _ in range(2) for host in hosts][-1]["finished"]

        for member in members:
            for port in ports_of(member):
                assert node1.ok([*CURL, *port])
                assert not gone.ok([*CURL, *port])
        assert all(pings(node1, node) and not pings(gone, node, 2) for node in nodes)
        wait_for(lambda: None not in [watch.poll() for watch in watches], "the removed host's connections to end")
        assert_no_secret_leaked(cluster, hosts)
        assert "hactl cert rotate" in join(node1, check=False).stderr  # Its first bundle has the old keys.
        assert witness.out("find /etc/hacrm -name '*.key*'") == f"{TLS}/node.key"
        wait_for(lambda: "rotation" not in warnings(cluster), "no warning")
        wait_for(lambda: node1.ok("setpriv --reuid=alice hactl plan"), "hacrm-api to reach the store")
        assert_undisturbed(cluster, job)


def assert_rides_out_an_outage(cluster, members):
    """Some nodes ask for time with the new peers key, and some with the old."""
    assert len({host.out("cat /etc/hacrm/peers.key") for host in cluster.nodes}) == 2

    def peers_are_fine():
        findings = json.loads(cluster.hactl("doctor", "--json", check=False).stdout)["findings"]
        return {each["severity"] for each in findings if each["check"] == "peers"} == {"ok"}

    wait_for(peers_are_fine, "every manager to be listed")
    for host in members:
        host.run("systemctl kill --signal=SIGSTOP hacrm-etcd")
    enough = time.time_ns() + PROMISE * 10**9
    wait_for(lambda: int(cluster._beats("job")[-1].split()[1]) > enough, "the job to outlast its node's promise", 60)
    for host in members:
        host.run("systemctl kill --signal=SIGCONT hacrm-etcd")
    cluster.wait_online()


def assert_no_secret_leaked(cluster, hosts):
    """Every write to the store is in a member's log, whoever watched."""
    node1 = cluster.lab["node1"]
    secrets = [pem(host, "node.key").splitlines()[2] for host in hosts]
    secrets += [pem(node1, "ca.key").splitlines()[2], node1.out("cat /etc/hacrm/peers.key")]
    search = ["grep", "-rqaFf", "-", "/var/lib/hacrm-etcd"]
    assert node1.run(search, input="default+rotation/stages/pi", check=False).returncode == 0
    assert node1.run(search, input="\n".join(secrets), check=False).returncode == 1
    journals = "".join(host.journal() for host in hosts)
    assert not [secret for secret in secrets if secret in journals]


def test_two_hosts_with_no_witness_rotate():
    with lab_cluster(["node1", "node2"]) as cluster, bmc.running_bmcs(cluster.lab.hosts):
        node1, node2 = hosts = cluster.nodes
        test_two_hosts.set_up(cluster)
        owner = cluster.wait_started("job")
        job, old = main_pid(owner, "job"), authority.identities(pem(node1, "ca.crt"))
        node1.run(f"cp -a {TLS} /root/old; hactl cert rotate --output-dir=/shared")
        with_old_keys = [word.replace(TLS, "/root/old") for word in CURL]
        assert all(node1.ok([*with_old_keys, *port]) for host in hosts for port in ports_of(host))

        assert [rotate(host) for _ in range(3) for host in hosts][-1]["finished"]

        assert not old & authority.identities(pem(node2, "ca.crt"))
        assert not any(node1.ok([*with_old_keys, *port]) for host in hosts for port in ports_of(host))
        test_two_hosts.wait_whole(cluster)
        assert main_pid(owner, "job") == job != 0
        assert not any("the power of" in host.journal("--unit=hacrm") for host in hosts)
        node2.run("hactl cert renew")

        owner.power_off()
        cluster.nodes = [host for host in hosts if host is not owner]
        cluster.wait_started("job", away_from=owner)
