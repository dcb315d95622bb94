"""Debian's OCF agents, a libvirt guest and IPMI fencing, in a whole cluster. The tests share it and run in order."""

import json

import pytest

from tests.system import bmc, guests
from tests.system.cluster import BEATING, lab_cluster
from tests.system.nspawn import CLIENT, wait_for

ADDRESS = "192.0.2.11"
RESOURCES = f"""
[resources.data]
type = "ocf"
agent = "heartbeat:Filesystem"
params = {{ device = "/shared/data", directory = "/srv/data", fstype = "none", options = "bind" }}

[resources.address]
type = "ocf"
agent = "heartbeat:IPaddr2"
params = {{ ip = "{ADDRESS}", cidr_netmask = 24 }}

[resources.job]
type = "process"
command = {json.dumps(BEATING)}

[rules.site]
type = "stack"
resources = ["data", "job", "address"]

[resources.guest]
type = "vm"
domain = "guest"
destination_uri = "{guests.DESTINATION_URI}"
stop_timeout = "10s"
"""
SITE = ("data", "job", "address")


def with_devices(cluster, timings):
    tables = [
        f"""
        [nodes.{host}.fence]
        agent = "fence_ipmilan"
        params = {{ ip = "{CLIENT}", ipport = {bmc.port_of(host)}, username = "{bmc.USER}", lanplus = 1, cipher = 3 }}
        secrets = {{ password = "/etc/hacrm/bmc.password" }}
        """
        for host in cluster.nodes
    ]
    return f"[cluster]\n{timings}\n{RESOURCES}{''.join(tables)}"


@pytest.fixture(scope="module")
def cluster():
    with lab_cluster(["node1", "node2", "node3"]) as made:
        (made.lab.shared / "data").mkdir()
        (made.lab.shared / "data/proof").touch()
        made.found(made.nodes)
        for host in made.nodes:
            guests.enable_libvirt(host)
            guests.define_guest(host, "guest")
            host.run("mkdir /srv/data")
            host.write("/etc/hacrm/bmc.password", f"{bmc.PASSWORD}\n", 0o600)
        made.apply(RESOURCES)
        yield made


def site_is_only_on(cluster, owner):
    up = [host for host in cluster.nodes if host.powered]
    mounted = [host for host in up if host.ok("test -e /srv/data/proof")]
    return mounted == [host for host in up if f"{ADDRESS}/24" in host.out("ip address")] == [owner]


def guest_is_only_on(cluster, owner):
    return [host for host in cluster.nodes if host.powered and guests.running_guests(host)] == [owner]


def came_live(host):
    return "-incoming" in host.out("pgrep -a qemu-system")


def another(cluster, host):
    return next(each for each in cluster.nodes if each is not host)


def test_ocf_agents_mount_and_move(cluster):
    owner = cluster.wait_started(*SITE)
    assert site_is_only_on(cluster, owner)
    target = another(cluster, owner)
    cluster.hactl("move", "data", target.name, "--timeout=2m")
    assert site_is_only_on(cluster, cluster.wait_started(*SITE, on=target))


@pytest.mark.parametrize(
    ("right", "wrong"), [("cidr_netmask", "cidr_netmaks"), ("heartbeat:IPaddr2", "heartbeat:IPadr2")]
)
def test_a_typo_is_caught_before_anything_stops(cluster, right, wrong):
    owner = cluster.wait_started(*SITE)
    wait_for(lambda: cluster.in_step(owner))
    owner.write("/etc/hacrm/cluster.toml", RESOURCES.replace(right, wrong))
    refusal = owner.run("hactl apply", check=False)
    owner.write("/etc/hacrm/cluster.toml", RESOURCES)
    if refusal.returncode == 0:
        owner.run("hactl apply")  # for the tests that follow
    assert refusal.returncode == 2
    assert wrong.split(":")[-1] in refusal.stderr
    assert site_is_only_on(cluster, owner)


def test_a_guest_migrates_live(cluster):
    target = another(cluster, cluster.wait_started("guest"))
    cluster.hactl("move", "guest", target.name, "--timeout=2m")
    assert guest_is_only_on(cluster, target)
    assert came_live(target)


def test_a_reboot_migrates_the_guest_before_libvirt_goes(cluster):
    owner = cluster.wait_started("guest")
    owner.shut_down("reboot")
    heir = cluster.wait_started("guest", away_from=owner)
    assert came_live(heir)
    assert guest_is_only_on(cluster, heir)
    owner.power_on()
    assert came_live(cluster.wait_started("guest", on=owner))
    cluster.wait_online()


def test_a_dead_bmc_delays_nothing_beyond_the_promise(cluster):
    cluster.apply(with_devices(cluster, ""))
    owner = cluster.wait_started(*SITE)
    cluster.hactl("move", "guest", owner.name, "--timeout=2m")
    owner.power_off()
    assert site_is_only_on(cluster, cluster.wait_started(*SITE, away_from=owner))
    assert guest_is_only_on(cluster, cluster.wait_started("guest", away_from=owner))
    assert "promise has run out" in cluster.status()["nodes"][owner.name]["reason"]
    owner.power_on()
    cluster.wait_online()


def test_a_bmc_cuts_off_a_hung_host(cluster):
    # The promise outlasts the test's patience, so only the device can free the resources.
    with bmc.running_bmcs(cluster.nodes):
        cluster.apply(with_devices(cluster, 'stop_grace = "5m"'))
        owner = cluster.wait_started(*SITE)
        wait_for(lambda: cluster.runs("job")[-1] == owner.name)
        before, boot = cluster.runs("job"), owner.out("cat /proc/sys/kernel/random/boot_id")
        owner.run("systemctl kill --kill-who=main --signal=STOP halrm halrm-watchdog hacrm")
        cluster.nodes = [*(host for host in cluster.nodes if host is not owner), owner]
        heir = cluster.wait_started(*SITE, away_from=owner)
        cluster.wait_online()  # the BMC has switched it on again
        assert owner.out("cat /proc/sys/kernel/random/boot_id") != boot
        cluster.wait_runs("job", [*before, heir.name])
        assert site_is_only_on(cluster, heir)

        boot = owner.out("cat /proc/sys/kernel/random/boot_id")
        cluster.hactl("node", "fence", owner.name, "--timeout=2m")
        cluster.wait_online()
        assert owner.out("cat /proc/sys/kernel/random/boot_id") != boot
    assert not cluster.resets()
    assert not any(bmc.PASSWORD in host.journal() for host in cluster.nodes)
