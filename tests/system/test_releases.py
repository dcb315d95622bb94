"""One package on each Debian release that the README names, and through an upgrade from one to the next.

Run it on Debian 12, with `make test-releases`: a package is for its builder's release and later ones.
PACKAGE names one that is built already.
"""

import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager

import pytest

from tests.lab.release import RELEASE
from tests.system.cluster import BEATING, DAEMONS, active, lab_cluster, main_pid
from tests.system.image import FEW_PACKAGES, downloaded_upgrade, image
from tests.system.manual import build_package, follow, hand_out_package, steps_in
from tests.system.nspawn import CHECKOUT, wait_for

RELEASES = {"bookworm": ("/usr/bin/python3.11", "3.4"), "trixie": ("/usr/bin/python3.13", "3.5")}
APT = "DEBIAN_FRONTEND=noninteractive apt -y -o Dpkg::Options::=--force-confold"
JOB = f"""
[resources.job]
type = "process"
command = {json.dumps(BEATING)}
requires = ["vip"]

[rules.with-site]
type = "resource-affinity"
affinity = "positive"
resources = ["job", "vip"]
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return os.environ.get("PACKAGE") or build_package(tmp_path_factory.mktemp("package"))


@contextmanager
def first_cluster(release, package):
    with lab_cluster(["node1", "node2", "node3"], checkout=False, root=image(release, FEW_PACKAGES)) as cluster:
        hand_out_package(cluster.lab, package)
        for host in cluster.nodes:
            # As Debian leaves them when apt fetches them, which it cannot do in the lab.
            host.run("systemctl enable --now nginx etcd; hostname > /var/www/html/index.html")
        follow(cluster.lab, steps_in("README.md", "## A first cluster"))
        cluster.wait_online()
        yield cluster


def answering(cluster, seconds):
    return cluster.lab.out(["curl", "-s", "--noproxy", "*", "--max-time", seconds, "http://192.0.2.10/"], check=False)


def site(cluster, *more, **where):
    owner = cluster.wait_started("web", "vip", *more, **where)
    wait_for(lambda: answering(cluster, 1) == owner.name, f"{owner} to answer the client")
    return owner


@contextmanager
def visitor(cluster):
    """Gives the list of all the answers that a client gets meanwhile. A failure is an empty one."""
    answers, done = [], threading.Event()

    def visit():
        while not done.wait(0.2):
            answers.append(answering(cluster, 60))

    thread = threading.Thread(target=visit)
    thread.start()
    try:
        yield answers
    finally:
        done.set()
        thread.join()


def pythons(host):
    return {host.out(["readlink", f"/proc/{main_pid(host, unit)}/exe"]) for unit in DAEMONS}


def versions(host):
    """The Python and the etcd that really run."""
    (python,) = pythons(host)
    etcd = host.out([f"/proc/{main_pid(host, 'hacrm-etcd')}/exe", "--version"]).split()[2]
    return python, etcd.rpartition(".")[0]


def processes(host):
    return main_pid(host, "nginx"), host.out("pgrep -of HA_RESOURCE[.]beats")


def wait_healthy(cluster):
    cluster.wait_online()
    wait_for(lambda: cluster.hactl("doctor", check=False).returncode == 0, "`hactl doctor` to pass")


def assert_no_mishap(cluster):
    assert not cluster.resets()
    for host in cluster.nodes:
        journal = host.journal(*(f"--unit={unit}" for unit in DAEMONS))
        assert [word for word in ("Traceback", "Internal error", "Scheduled restart") if word in journal] == []


@pytest.mark.parametrize("release", RELEASES)
def test_the_walk_through(release, package):
    with first_cluster(release, package) as cluster:
        owner = site(cluster)
        assert {versions(host) for host in cluster.nodes} == {RELEASES[release]}
        wait_healthy(cluster)
        owner.power_off()
        heir = site(cluster, away_from=owner)
        owner.power_on()
        wait_healthy(cluster)
        assert [host for host in cluster.nodes if active(host, "nginx")] == [heir]
        assert_no_mishap(cluster)

        assert not heir.out("dpkg --verify hacrm")
        heir.run(f"{APT} purge hacrm; test ! -e /usr/lib/hacrm")


def test_the_first_releases_package_is_replaced_with_no_moment_that_lacks_a_python(package, tmp_path):
    archive = subprocess.check_output(["git", "-c", "safe.directory=*", "-C", CHECKOUT, "archive", RELEASE])
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True)
    with first_cluster("bookworm", build_package(tmp_path / "dist", tmp_path)) as cluster:
        shutil.copy(package, cluster.lab.shared / "next.deb")
        owner = site(cluster)
        nginx = main_pid(owner, "nginx")
        owner.run("dpkg --unpack /shared/next.deb; systemctl restart halrm-watchdog; dpkg --configure hacrm")
        assert site(cluster) is owner
        assert (main_pid(owner, "nginx"), pythons(owner)) == (nginx, {RELEASES["bookworm"][0]})
        assert not owner.out("dpkg --verify hacrm")
        assert_no_mishap(cluster)


def upgrade(cluster, host):
    """The files that are copied stand in for an edit of the sources, `apt update`, and the download."""
    etcd = main_pid(host, "hacrm-etcd")
    host.run("""
        cp /shared/upgrade/sources.list /etc/apt/
        cp -r /shared/upgrade/lists /var/lib/apt/
        cp -r /shared/upgrade/archives /var/cache/apt/
    """)
    with visitor(cluster) as answers:
        print(host.out(f"{APT} full-upgrade 2>&1", timeout=1800))
        assert pythons(host) == {RELEASES["trixie"][0]}
        print(host.out(f"{APT} purge --autoremove '~npython3[.]11' 2>&1; apt clean", timeout=900))
    host.run("grep -q trixie /etc/os-release; test ! -e /usr/bin/python3.11; test ! -e /usr/lib/python3.11/os.py")
    assert host.out(["dpkg-query", "--show", "--showformat=${Status}", "hacrm"]) == "install ok installed"
    assert main_pid(host, "hacrm-etcd") == etcd
    return answers


def test_a_cluster_goes_from_debian_12_to_13_with_its_service_up(package):
    download = downloaded_upgrade(image("bookworm", FEW_PACKAGES), "trixie")
    with first_cluster("bookworm", package) as cluster:
        shutil.copytree(download, cluster.lab.shared / "upgrade")
        cluster.apply(cluster.nodes[0].run("cat /etc/hacrm/cluster.toml").stdout + JOB)
        owner = site(cluster, "job")
        second, third = (host for host in cluster.nodes if host is not owner)

        def by_the_manual(host, serving):
            cluster.hactl("node", "maintenance", host.name, "on", "--timeout=2m")
            site(cluster, "job", on=serving)
            assert set(upgrade(cluster, host)) == {serving.name}
            assert not active(host, "nginx")
            with visitor(cluster) as answers:
                host.reboot()
                cluster.hactl("node", "maintenance", host.name, "off", "--timeout=2m")
                wait_healthy(cluster)
            assert set(answers) == {serving.name}

        by_the_manual(second, serving=owner)

        # This host is not drained first. Its daemons change their Python under a running service.
        owner.run("apt-mark hold nginx nginx-common")  # Their own scripts would replace its processes.
        before = processes(owner)
        assert set(upgrade(cluster, owner)) == {owner.name}
        assert site(cluster, "job") is owner
        assert processes(owner) == before
        owner.run("systemctl restart hacrm-etcd")
        wait_healthy(cluster)

        by_the_manual(third, serving=owner)

        assert {versions(host) for host in cluster.nodes} == {RELEASES["trixie"]}
        assert cluster.runs("job") == [owner.name]
        assert processes(owner) == before
        owner.power_off()
        heir = site(cluster, "job", away_from=owner)
        cluster.wait_runs("job", [owner.name, heir.name])
        assert_no_mishap(cluster)
