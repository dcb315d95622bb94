"""Debian's DRBD module and agent, with a file system and an address, in two guests. The tests run in order."""

import pytest

from tests.system.drbd import drbd_pair
from tests.system.nspawn import wait_for
from tests.system.qemu import PATIENCE, SHARE

ADDRESS = "192.0.2.10"
# The times are long because an emulated guest is slow.
CONFIG = f"""
[cluster]
lock_timeout = "20s"
join_wait = "1s"

[resources.disk]
type = "ocf"
agent = "linbit:drbd"
params = {{ drbd_resource = "r0" }}
replicas = 2
primary = true
start_timeout = "4m"
stop_timeout = "100s"
check = {{ interval = "60s", timeout = "2m" }}

[resources.files]
type = "ocf"
agent = "heartbeat:Filesystem"
params = {{ device = "/dev/drbd0", directory = "/srv/data", fstype = "ext4" }}
check = {{ interval = "60s", timeout = "2m" }}

[resources.address]
type = "ip"
address = "{ADDRESS}/24"

[rules.storage]
type = "stack"
resources = ["disk/primary", "files", "address"]
"""
STACK = ("disk/primary", "files", "address")
CHECKSUMS = "find /srv/data -type f | sort | xargs md5sum"
# A number is noted outside the guest only once the disk has confirmed it.
WRITER = f"for n in $(seq 100000); do echo $n >> log; sync -d log; echo $n >> {SHARE}/confirmed; sleep 0.1; done"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with drbd_pair(tmp_path_factory.mktemp("drbd")) as pair:
        for host in pair.hosts:
            host.start_daemons()
        until(lambda: [node["state"] for node in pair.status()["nodes"].values()] == ["online"] * 2, "both nodes")
        pair.apply(CONFIG)
        yield pair


def until(condition, what):
    return wait_for(condition, what, PATIENCE)


def wait_serving(cluster, host=None):
    def owner():
        found = cluster.status()["resources"]
        places = {(found[name]["state"], found[name]["node"]) for name in STACK}
        return next((each for each in ([host] if host else cluster.hosts) if places == {("started", each.name)}), None)

    return until(owner, f"the stack to run on {host or 'a host'}")


def wait_mirrored(cluster, primary):
    """The other guest is an equal secondary with nothing mounted, and finds the address on the primary."""
    secondary = cluster.other(primary)
    until(lambda: secondary.drbd() == "Connected Secondary/Primary UpToDate/UpToDate", "the disks to be equal")
    until(lambda: cluster.status()["resources"][f"disk@{secondary}"]["state"] == "started", "the secondary")
    assert "/srv/data" not in secondary.run("cat /proc/mounts")
    assert ADDRESS not in secondary.run("ip address")
    assert f"02:00:00:00:00:0{primary.number}" in secondary.run(f"ping -c1 {ADDRESS} && ip neigh show {ADDRESS}")


def test_a_power_cut_loses_no_confirmed_write_and_the_old_primary_catches_up(cluster):
    old = wait_serving(cluster)
    heir = cluster.other(old)
    wait_mirrored(cluster, old)
    confirmed = old.share / "confirmed"
    old.bash(f"cd /srv/data; sync; ({WRITER}) &")
    until(lambda: confirmed.exists() and len(confirmed.read_text().split()) >= 20, "some writes")
    old.power_off()
    wait_serving(cluster, heir)
    numbers = confirmed.read_text().split()
    assert heir.run("cat /srv/data/log").split()[: len(numbers)] == numbers
    assert ADDRESS in heir.run("ip address")
    heir.run("head -c 2000000 /dev/urandom > /srv/data/missed; sync")

    old.power_on()
    old.set_up()
    old.start_daemons()
    wait_mirrored(cluster, heir)
    assert "SyncTarget" in old.run("dmesg | grep drbd")


def test_a_planned_move_takes_all_the_data_along(cluster):
    old = wait_serving(cluster)
    target = cluster.other(old)
    checksums = old.run("head -c 2000000 /dev/urandom > /srv/data/cached; " + CHECKSUMS)
    cluster.hactl("move", "disk/primary", target.name, "--timeout=10m")
    wait_mirrored(cluster, wait_serving(cluster, target))
    assert target.run(CHECKSUMS) == checksums
    assert not any("WATCHDOG" in host.events() for host in cluster.hosts)
