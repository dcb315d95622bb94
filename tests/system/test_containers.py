"""The manual's wrappers on Debian's docker and podman, in two emulated machines. The tests share them.

The witness is the container itself, which notes its start, its SIGTERM and its end in a file that both machines share.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.system.cluster import lab_cluster, seat
from tests.system.manual import block_in, hand_out_package
from tests.system.nspawn import wait_for
from tests.system.virtual import VirtualLab

SHOP = """#!/bin/busybox sh
note() { echo "$1 $(/bin/busybox cat /node)" >> /shared/shop.log; }
trap '[ "$asked" ] || note term; asked=yes' TERM
note up
until [ "$asked" ]; do /bin/busybox sleep 1; done
/bin/busybox sleep 3
note down
exit 143
"""
VOLUMES = ["/shared:/shared", "/etc/hostname:/node"]
RUN = f"--name shop {' '.join(f'-v {each}' for each in VOLUMES)}"
COMPOSE = json.dumps({"services": {"shop": {"image": "shop", "volumes": VOLUMES}}})
UNIT = """[Service]
Type=oneshot
RemainAfterExit=yes
WorkingDirectory=/srv/shop
ExecStart=docker compose up -d
ExecStop=docker compose down
"""
PODMAN_UNIT = f"""[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=podman run -d --rm --cgroup-parent=system.slice {RUN} shop
ExecStop=podman stop shop
"""
DATA = """[Mount]
What=/root/docker.img
Where=/var/lib/docker
Options=loop
"""
STACK = """
[resources.data]
type = "systemd"
unit = "var-lib-docker.mount"

[resources.docker]
type = "systemd"
unit = "docker.service"

[rules.site]
type = "stack"
resources = ["data", "docker", "shop"]
"""
RELAY = """[Unit]
After=docker.service
[Service]
ExecStart=systemd-socket-activate --listen=/run/relay.sock /usr/lib/systemd/systemd-socket-proxyd /run/docker.sock
"""
CLUSTER = """
[cluster]
lock_timeout = "20s"
"""
WRAPPERS = "docs/resources.md", "### Wrappers"


def process(*command):
    return f'[resources.shop]\ntype = "process"\ncommand = {json.dumps(command)}\nforce = false\n'


KINDS = {
    "compose": block_in(*WRAPPERS, "toml"),
    "unit": block_in("docs/systemd.md", "## Wrappers", "toml"),
    "docker-run": process(*f"docker run --rm {RUN} shop".split()),
    "podman-run": process(*f"podman run --rm --cgroup-parent=system.slice {RUN} shop".split()),
    "podman-unit": block_in("docs/systemd.md", "## Wrappers", "toml").replace("shop.service", "pod.service"),
    "ocf": f"""
[resources.shop]
type = "ocf"
agent = "heartbeat:docker"
params = {{ image = "shop", name = "shop", run_opts = "{RUN.removeprefix("--name shop ")}" }}
""",
}


@pytest.fixture(scope="module")
def cluster():
    with lab_cluster(["node1", "node2", "witness"], VirtualLab, virtual=["node1", "node2"]) as made:
        hand_out_package(made.lab)
        witness, made.nodes = made.lab["witness"], made.lab.hosts[:2]
        witness.run("dpkg --install hacrm_*.deb")
        witness.run(["hactl", "init", "--output-dir=/shared", *map(seat, made.lab.hosts), "--witness=witness"])
        witness.run("hactl join /shared/witness.bundle")
        with ThreadPoolExecutor() as pool:
            list(pool.map(set_up, made.nodes))
        made.wait_online()
        yield made


def set_up(host):
    host.write("/root/image/shop", SHOP, 0o755)
    host.write("/srv/shop/compose.yaml", COMPOSE)
    host.write("/etc/systemd/system/shop.service", UNIT)
    host.write("/etc/systemd/system/pod.service", PODMAN_UNIT)
    host.run(f"""
        install -D -t image/bin /bin/busybox
        tar -C image -cf image.tar .
        for engine in docker podman; do $engine import --change 'CMD ["/shop"]' image.tar shop; done
        dpkg --install hacrm_*.deb
        hactl join /shared/{host}.bundle --timeout=5m
    """)


@pytest.fixture
def start(cluster):
    """Gives the host on which the container runs, and the other one."""

    def apply(kind, more=""):
        (cluster.lab.shared / "shop.log").write_text("")
        cluster.apply(CLUSTER + KINDS[kind] + more)
        owner = cluster.wait_started("shop")
        assert_notes(cluster, [f"up {owner}"])
        return owner, next(host for host in cluster.nodes if host is not owner)

    yield apply
    for host in cluster.nodes:
        host.power_on()
    cluster.wait_online()
    cluster.apply(CLUSTER)
    assert not any(map(has_container, cluster.nodes))


def has_container(host):
    return host.ok(["pgrep", "--exact", "shop"])


def assert_notes(cluster, expected):
    log = cluster.lab.shared / "shop.log"
    with suppress(AssertionError):  # The comparison tells more.
        wait_for(lambda: log.read_text().count("\n") >= len(expected))
    assert log.read_text().splitlines() == expected


def move(source, target):
    return [f"term {source}", f"down {source}", f"up {target}"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_move_and_a_reboot_each_stop_the_container_cleanly_before_it_starts_elsewhere(cluster, start, kind):
    move_and_reboot(cluster, *start(kind))


def test_so_they_do_if_the_stop_needs_a_service_that_is_ordered_before_halrm(cluster, start):
    for host in cluster.nodes:
        host.write("/run/systemd/system/relay.service", RELAY)
        host.run(r"printf '[Unit]\nAfter=relay.service\n' | systemctl edit --stdin halrm; systemctl start relay")
    move_and_reboot(cluster, *start("compose", 'env = { DOCKER_HOST = "unix:///run/relay.sock" }\n'))


@pytest.fixture
def engines_on_a_mount(cluster):
    for host in cluster.nodes:
        host.write("/etc/systemd/system/var-lib-docker.mount", DATA)
        host.write("/etc/systemd/system/docker.service.d/data.conf", "[Unit]\nRequiresMountsFor=/var/lib/docker\n")
        host.run("systemctl disable --now docker.socket docker; mkfs.ext4 -q -d /var/lib/docker docker.img 200M")
    yield
    for host in cluster.nodes:
        host.run("cd /etc/systemd/system; rm var-lib-docker.mount docker.service.d/data.conf")
        host.run("systemctl enable --now docker.socket docker")


def test_so_they_do_if_the_engine_is_a_resource_on_a_mount(cluster, engines_on_a_mount, start):
    first, second = start("compose", STACK)
    move_and_reboot(cluster, first, second)
    assert first.ok("mountpoint /var/lib/docker")
    assert "kept up at shutdown" not in first.journal("--unit=halrm")


def move_and_reboot(cluster, first, second):
    cluster.hactl("move", "shop", second.name, "--timeout=5m")
    notes = [f"up {first}", *move(first, second)]
    assert_notes(cluster, notes)
    second.shut_down("reboot")
    assert "reboot: Restarting system" in second.console, "the watchdog has reset it"
    assert_notes(cluster, notes + move(second, first))
    assert "error" not in cluster.hactl("events", "--resource=shop", "-n", "6").stdout
    cluster.hactl("stop", "shop", "--timeout=5m")


def test_compose_never_kills_its_container(cluster, start):
    """Without `-d`, `up` does at about one stop in three."""
    source, target = start("compose")
    notes = [f"up {source}"]
    for _ in range(5):
        cluster.hactl("move", "shop", target.name, "--timeout=5m")
        notes += move(source, target)
        assert_notes(cluster, notes)
        source, target = target, source


def test_compose_is_restarted_in_place_after_a_restart_of_the_engine(cluster, start):
    owner, _ = start("compose")
    owner.run("systemctl restart docker")
    assert_notes(cluster, [f"up {owner}", *move(owner, owner)])


def test_a_container_whose_engine_has_died_starts_nowhere_else_until_it_is_stopped_by_hand(cluster, start):
    owner, other = start("compose")
    owner.write("/run/systemd/system/docker.service.d/stay-dead.conf", "[Service]\nRestart=no\n")
    owner.run("systemctl daemon-reload; rm /run/docker.sock; systemctl kill --kill-whom=main --signal=KILL docker")
    cluster.hactl("move", "shop", other.name, "--no-wait", check=False)
    wait_for(lambda: "touch /run/hacrm/agents/stopped/shop" in cluster.status()["resources"]["shop"]["reason"])
    assert has_container(owner)
    assert_notes(cluster, [f"up {owner}"])

    owner.run("systemctl restart docker.socket docker")
    owner.run(block_in(*WRAPPERS, "sh"))
    new = cluster.wait_started("shop")
    assert_notes(cluster, [f"up {owner}", *move(owner, new)])
