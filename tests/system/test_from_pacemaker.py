"""A live Pacemaker cluster is taken over, and given back, by following docs/from-pacemaker.md word for word.

The tests share one cluster and run in order.
"""

import re
from contextlib import contextmanager

import pytest

from tests.system import bmc, pacemaker
from tests.system.cluster import Cluster, lab_cluster, main_pid
from tests.system.manual import follow, hand_out_package, steps_in
from tests.system.nspawn import CLIENT, wait_for
from tests.system.pacemaker_image import pacemaker_image

PAGE = "docs/from-pacemaker.md"
SITE, KV = "192.0.2.10", "192.0.2.11"
CONFIG = f"""
rsc_defaults resource-stickiness=100

primitive files Filesystem params device=/shared/www directory=/var/www/html fstype=none options=bind \
    op monitor interval=20s timeout=40s
primitive job anything params binfile=/usr/bin/sleep cmdline_options=infinity op monitor interval=10s
primitive address IPaddr2 params ip={SITE} cidr_netmask=24 op monitor interval=10s
primitive web systemd:nginx op monitor interval=10s timeout=100s
group site files job address web

primitive cache systemd:memcached op monitor interval=10s timeout=100s
clone cache-clone cache meta interleave=true
colocation site-with-cache inf: site cache-clone
order cache-then-site Mandatory: cache-clone site

primitive uplink ocf:pacemaker:ping params host_list={CLIENT} op monitor interval=10s timeout=60s
clone uplink-clone uplink
location site-online site rule -inf: not_defined pingd or pingd lte 0

primitive kv redis \
    op monitor interval=10s timeout=60s role=Promoted op monitor interval=11s timeout=60s role=Unpromoted \
    op start timeout=120s op stop timeout=120s op promote timeout=120s op demote timeout=120s
clone kv-clone kv meta promotable=true notify=true
primitive kv-address IPaddr2 params ip={KV} cidr_netmask=24 op monitor interval=10s
colocation address-with-primary inf: kv-address kv-clone:Promoted
order promote-then-address Mandatory: kv-clone:promote kv-address:start

primitive state ocf:pacemaker:Stateful op monitor interval=10s role=Promoted op monitor interval=11s role=Unpromoted
clone state-clone state meta promotable=true
"""
GROUP = ("files", "job", "address", "web")
CLONES = ("cache", "uplink", "kv", "state")
# All of these change if a resource is stopped and started again, or if a role is.
MARKS = """
pgrep --list-full --exact 'nginx|memcached|redis-server' || true
pgrep --list-full --full '^/usr/bin/sleep infinity' || true
stat --format '%n %i %y' /run/ping-pingd /run/Stateful-state.state
cat /run/Stateful-state.state
grep /var/www/html /proc/self/mountinfo || true
redis-cli info replication | grep -E '^(role|master_host|master_replid):'
redis-cli info stats | grep ^sync_
ip -brief -4 address show eth0
"""


@pytest.fixture(scope="module")
def cluster():
    with lab_cluster(["node1", "node2", "node3"], checkout=False, root=pacemaker_image()) as made:
        lab = made.lab
        hand_out_package(lab)
        (lab.shared / "www").mkdir()
        (lab.shared / "www/index.html").write_text("the site")
        for host in lab.hosts:
            host.run("printf 'bind 0.0.0.0\\nprotected-mode no\\n' >> /etc/redis/redis.conf")
        with bmc.running_bmcs(lab.hosts):
            pacemaker.start_pacemaker(lab.hosts, CONFIG)
            wait_for_pacemaker(lab)
            assert redis(lab["node1"], "set", "written", "under Pacemaker") == "OK"
            yield made


def wait_for_pacemaker(lab):
    """Returns the hosts of the group and of Redis's primary."""
    node1 = lab.hosts[0]

    def all_up():
        found = pacemaker.roles(node1)
        promoted = sorted(name for name, role, _ in found if role == "Promoted")
        return len(found) == len(GROUP) + 1 + len(CLONES) * len(lab.hosts) and promoted == ["kv", "state"]

    wait_for(all_up, "Pacemaker to run everything", timeout=180)
    node1.run("crm_resource --wait")
    assert pacemaker.failures(node1) == []
    where = {name: lab[node] for name, role, node in pacemaker.roles(node1) if role != "Unpromoted"}
    wait_until_served(lab, where["kv"], lab.hosts)
    return where["web"], where["kv"]


def redis(host, *words):
    """Asks from this host, at the address that follows the primary."""
    return host.out(["timeout", "5", "redis-cli", "-h", KV, *words], check=False)


def wait_until_served(lab, primary, hosts):
    def follows(host):
        info = host.out("redis-cli info replication", check=False).split()
        return {f"master_host:{primary}", "master_link_status:up"} <= set(info)

    wait_for(lambda: all(follows(host) for host in hosts if host is not primary), f"the replicas to follow {primary}")
    wait_for(lambda: "role:master" in redis(primary, "info", "replication"), "Redis to answer at its address")
    curl = ["curl", "-s", "--noproxy", "*", "--max-time", "2", f"http://{SITE}/"]
    wait_for(lambda: lab.out(curl, check=False) == "the site", "the site to answer")


@contextmanager
def undisturbed(lab):
    """No process, mount or role is another afterwards, and no address has gone even for a moment."""
    before = {host: host.out(MARKS) for host in lab.hosts}
    for host in lab.hosts:
        host.run(
            "systemd-run --unit=addresses --property=StandardOutput=truncate:/root/addresses ip -4 monitor address"
        )
    yield
    assert {host: host.out(MARKS) for host in lab.hosts} == before
    assert [host.out("systemctl stop addresses; cat addresses") for host in lab.hosts] == [""] * len(lab.hosts)


def output_of(lab, step):
    where, script = step
    return lab[where].out(script)


def do_as_noted(lab):
    """The comments in the imported file have a command for each fence device, which puts its password in place."""
    text = lab["node1"].out("cat cluster.toml").replace("\n# ", " ")
    commands = re.findall(r"`(crm_resource [^`]*)`", text)
    assert len(commands) == len(lab.hosts)
    follow(lab, [("every host", command) for command in commands])


def test_everything_is_adopted_as_it_runs(cluster):
    lab = cluster.lab
    running = pacemaker.roles(lab["node1"])
    expected = {(f"{name}@{node}" if name in CLONES else name, node) for name, _, node in running}
    expected |= {(f"{name}/primary", node) for name, role, node in running if role == "Promoted"}
    with undisturbed(lab):
        plans = 0
        for step in steps_in(PAGE, "## Moving over without downtime"):
            if "hactl plan" in step[1]:
                table = output_of(lab, step).partition("REASON\n")[2]
                assert {tuple(row.split()[:3]) for row in table.splitlines()} == {("adopt", *each) for each in expected}
                plans += 1
            else:
                follow(lab, [step])
            if "hactl import" in step[1]:
                do_as_noted(lab)
            if "hactl arm" in step[1]:
                for name, node in expected:
                    cluster.wait_started(name, on=lab[node])
        assert plans == 2
    assert not any(host.ok("pgrep 'pacemaker|corosync'") for host in lab.hosts)


def test_an_adopted_process_is_restarted_when_it_dies(cluster):
    owner = cluster.wait_started(*GROUP)
    old = main_pid(owner, "nginx")
    owner.run(["kill", "-KILL", old])
    wait_for(lambda: main_pid(owner, "nginx") not in (0, old), "a new nginx")
    cluster.wait_started(*GROUP, on=owner)


def test_a_dead_host_is_failed_over(cluster):
    lab = cluster.lab
    old = cluster.wait_started("kv/primary", "kv-address")
    if cluster.wait_started(*GROUP) is not old:
        cluster.hactl("move", "web", old.name, "--timeout=2m")
    if cluster.wait_started("state/primary") is not old:
        cluster.hactl("move", "state/primary", old.name, "--timeout=2m")
    survivors = Cluster(lab, [host for host in lab.hosts if host is not old])
    old.power_off()
    new = survivors.wait_started("kv/primary", "kv-address")
    survivors.wait_started(*GROUP)
    survivors.wait_started("state/primary")
    wait_until_served(lab, new, survivors.nodes)
    assert redis(new, "get", "written") == "under Pacemaker"

    lab.switch.write_text(f"power_on {old}\n")  # Its fence device may be doing the same.
    wait_for(lambda: old.powered, f"{old} to be switched on")
    old.wait_booted()
    for name in CLONES:
        cluster.wait_started(f"{name}@{old}")
    wait_until_served(lab, new, lab.hosts)
    assert not old.ok("pgrep 'pacemaker|corosync'")
    assert cluster.resets() == []


def test_going_back_disturbs_nothing(cluster):
    lab = cluster.lab
    places = cluster.wait_started(*GROUP), cluster.wait_started("kv/primary")

    def would_do_nothing(step):
        try:
            shown = output_of(lab, step)
        except AssertionError:  # Pacemaker does not answer yet.
            return False
        actions = re.findall(r"\* (\w+) +(\S+)", shown.partition("Transition Summary:")[2])
        only_fences = all(verb == "Start" and name.startswith("fence-") for verb, name in actions)
        return "Online: [ node1 node2 node3 ]" in shown and only_fences

    with undisturbed(lab):
        for step in steps_in(PAGE, "## Going back"):
            if "crm_simulate" in step[1]:
                wait_for(lambda step=step: would_do_nothing(step), "Pacemaker to have found everything")
            else:
                follow(lab, [step])
        assert wait_for_pacemaker(lab) == places
    assert not any(host.ok("pgrep 'halrm|hacrm|etcd'") for host in lab.hosts)


def test_pacemaker_moves_what_hacrm_has_started(cluster):
    lab = cluster.lab
    old, _ = wait_for_pacemaker(lab)
    lab["node1"].run(f"crm_resource --resource site --ban --node {old} && crm_resource --wait")
    assert wait_for_pacemaker(lab)[0] is not old
    assert not old.ok("pgrep nginx || pgrep --full '^/usr/bin/sleep infinity'")
    assert redis(old, "get", "written") == "under Pacemaker"
