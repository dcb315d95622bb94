"""docs/recipes.md, word for word, on three hosts with the Debian package. The tests share them and run in order.

Each recipe leaves its work on node2. One power cut is then the failover of them all.
"""

import json
import re

import pytest

from tests.system import guests
from tests.system.cluster import active, lab_cluster, main_pid
from tests.system.image import add_packages
from tests.system.manual import follow, hand_out_package, start_postgres, steps_in
from tests.system.nspawn import CHECKOUT, wait_for

SERVERS = {"app1": "192.0.2.51", "app2": "192.0.2.52"}
PSQL = "PGPASSWORD=change-me PGCONNECT_TIMEOUT=2 psql -XAtq -h 192.0.2.20 -U app"
SITE, DATABASE = ("web", "vip"), ("db/primary", "db-address")
LABS_OWN = {"watchdog", "virtual-host"}  # doctor warns of these in containers.


@pytest.fixture(scope="module")
def cluster():
    with lab_cluster(["node1", "node2", "node3"], checkout=False) as made:
        hand_out_package(made.lab)
        follow(made.lab, steps_in("README.md", "## A first cluster")[:3])
        yield made


def follow_recipe(cluster, heading):
    follow(cluster.lab, steps_in("docs/recipes.md", f"## {heading}"))


def fetch(cluster, address):
    return cluster.lab.out(["curl", "-fs", "--noproxy", "*", "--max-time", "2", f"http://{address}/"], check=False)


def only(cluster, condition):
    (host,) = [host for host in cluster.nodes if host.powered and condition(host)]
    return host


def serving(cluster, **where):
    owner = cluster.wait_started(*SITE, **where)
    wait_for(lambda: fetch(cluster, "192.0.2.10") == owner.name, f"{owner} to answer the client")
    assert only(cluster, lambda host: active(host, "nginx")) is owner


def balancing(cluster, **where):
    owner = cluster.wait_started("proxy-address", **where)
    for name in SERVERS:
        wait_for(lambda name=name: fetch(cluster, "192.0.2.11:8080") == name, f"{name} to answer the client")
    assert only(cluster, lambda host: " 192.0.2.11/" in host.out("ip address")) is owner


def hosting(cluster, **where):
    """Returns the command line of the guest's QEMU."""
    owner = cluster.wait_started("mail", **where)
    assert only(cluster, guests.running_guests) is owner
    return owner.out("pgrep -a qemu-system")


def reports(cluster):
    """Each run of the job, as its ten seconds of the clock and its host."""
    journals = "\n".join(host.journal("--unit=report", "--output=short-unix") for host in cluster.lab.hosts)
    return sorted((int(at) // 10, name) for at, name in re.findall(r"(?m)^(\d+)\..* Reporting from (\w+)$", journals))


def reporting(cluster, **where):
    owner = cluster.wait_started("report", **where)
    before = reports(cluster)
    wait_for(lambda: owner.name in dict(reports(cluster)[len(before) :]).values(), f"a run on {owner}")
    assert only(cluster, lambda host: active(host, "report.timer")) is owner


def wait_standbys(cluster):
    wait_for(lambda: len(cluster.status()["replicated"]["db"]["primary"]["could_take_over"]) == 2, "two standbys")


def test_a_service_and_an_address(cluster):
    for host in cluster.nodes:
        host.run("systemctl enable --now nginx; hostname > /var/www/html/index.html")  # As Debian leaves it.
    follow_recipe(cluster, "A service and an address")
    serving(cluster, on=cluster.lab["node2"])


def test_a_load_balancer(cluster):
    lab = cluster.lab
    for name, address in SERVERS.items():
        lab.write(f"/run/{name}/index.html", name)
        lab.run(f"ip address add {address}/24 dev br0")
        lab.run(f"setsid -f python3 -m http.server --bind {address} --directory /run/{name} 80 &> /dev/null")
        wait_for(lambda address=address: fetch(cluster, address), f"{name} to listen")
    add_packages(cluster.nodes, "haproxy")  # apt can fetch nothing in the lab.
    follow_recipe(cluster, "A load balancer")
    balancing(cluster, on=lab["node2"])
    before = {main_pid(host, "haproxy") for host in cluster.nodes}
    cluster.hactl("restart", "proxy")
    assert not {main_pid(host, "haproxy") for host in cluster.nodes} & {0, *before}
    cluster.hactl("move", "proxy-address", "node2")


def test_a_database(cluster):
    start_postgres(cluster.nodes)
    follow_recipe(cluster, "A database")
    cluster.wait_started(*DATABASE, on=cluster.lab["node2"])
    wait_standbys(cluster)
    cluster.lab["node3"].run(f"{PSQL} -c \"INSERT INTO notes VALUES ('last')\"")
    assert cluster.lab["node3"].out(f"{PSQL} -c 'SELECT * FROM notes'").split() == ["hello", "last"]


def test_a_guest(cluster):
    first = cluster.lab["node1"]
    for host in cluster.nodes:
        guests.enable_libvirt(host)
    guests.define_guest(first, "mail")
    first.run("virsh autostart mail; virsh start mail")
    follow_recipe(cluster, "A guest")
    assert "-incoming" in hosting(cluster, on=cluster.lab["node2"])
    assert first.out("grep -c 'starting up libvirt' /var/log/libvirt/qemu/mail.log") == "1"


def test_a_job_on_one_host(cluster):
    follow_recipe(cluster, "A job on one host")
    reporting(cluster, on=cluster.lab["node2"])


def test_doctor_finds_only_what_the_page_and_the_lab_explain(cluster):
    findings = json.loads(cluster.hactl("doctor", "--json").stdout)["findings"]
    assert {each["check"] for each in findings if each["severity"] != "ok"} - LABS_OWN == {"timings"}


def test_pull_the_plug(cluster):
    dead = cluster.lab["node2"]
    dead.power_off()
    serving(cluster, away_from=dead)
    balancing(cluster, away_from=dead)
    primary = cluster.wait_started(*DATABASE, away_from=dead)
    primary.run(f"{PSQL} -c \"INSERT INTO notes VALUES ('later')\"")
    assert primary.out(f"{PSQL} -c 'SELECT * FROM notes'").split() == ["hello", "last", "later"]
    assert "-incoming" not in hosting(cluster, away_from=dead)
    reporting(cluster, away_from=dead)
    follow_recipe(cluster, "Pull the plug")


def test_the_readme_shows_what_the_cluster_says(cluster):
    def wording(lines):
        return set(re.sub(r"\d", "0", lines).splitlines())

    command, shown = re.search(r"(?s)```console\n\$ (.*?)\n(.*?)```", (CHECKOUT / "README.md").read_text()).groups()
    first = cluster.lab["node1"]
    first.run(command)
    wait_for(lambda: wording(shown) <= wording(first.out("hactl events -n 1000")), "the README's events")


def test_the_dead_host_rejoins_and_starts_nothing_twice(cluster):
    back = cluster.lab["node2"]
    back.power_on()
    cluster.wait_started("proxy@node2", "db@node2", on=back)
    wait_standbys(cluster)
    for check in (serving, balancing, hosting, reporting):
        check(cluster, away_from=back)
    cluster.wait_started(*DATABASE, away_from=back)
    runs = reports(cluster)
    assert len(dict(runs)) == len(runs)
    assert not cluster.resets()
