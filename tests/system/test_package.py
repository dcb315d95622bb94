"""The Debian package on three hosts with real systemd, from the README's walk-through to its removal.

The tests share one cluster and run in order.
"""

import json
import re
import subprocess

import pytest

from tests.system.cluster import BEATING, DAEMONS, active, lab_cluster, main_pid
from tests.system.manual import follow, hand_out_package, steps_in
from tests.system.nspawn import wait_for

FLOATING = "192.0.2.10"
JOB = f"""
[resources.job]
type = "process"
command = {json.dumps(BEATING)}

[rules.with-site]
type = "resource-affinity"
affinity = "positive"
strict = true
resources = ["job", "web"]
"""


@pytest.fixture(scope="module")
def cluster():
    with lab_cluster(["node1", "node2", "node3"], checkout=False) as made:
        lab = made.lab
        hand_out_package(lab)
        for host in lab.hosts:
            # As Debian leaves them when apt fetches them, which it cannot do in the lab.
            host.run("systemctl enable --now nginx etcd; hostname > /var/www/html/index.html")
        follow(lab, steps_in("README.md", "## A first cluster"))
        yield made


def answering(cluster, seconds=1):
    return cluster.lab.out(["curl", "-s", "--noproxy", "*", "--max-time", seconds, f"http://{FLOATING}/"], check=False)


def site(cluster, **where):
    owner = cluster.wait_started("web", "vip", **where)
    wait_for(lambda: answering(cluster) == owner.name, f"{owner} to answer the client")
    return owner


def what_runs(cluster):
    owner = cluster.wait_started("web", "vip", "job")
    return owner, main_pid(owner, "nginx"), owner.out("pgrep -of HA_RESOURCE[.]beats")


def settle(cluster, host):
    """Wait until the host's present halrm has carried out an order."""
    cluster.wait_online()
    cluster.hactl("start", "ping", "--timeout=2m")
    cluster.hactl("move", "ping", host.name, "--timeout=2m")
    cluster.hactl("stop", "ping", "--timeout=2m")


def test_the_walk_through_gives_a_working_site(cluster):
    assert answering(cluster, 30) in ("node1", "node2", "node3")  # `hactl apply` has waited for it
    cluster.wait_online()
    owner = site(cluster)
    assert [host for host in cluster.nodes if active(host, "nginx")] == [owner]
    assert len(owner.out("cat /etc/hacrm/cluster.toml").splitlines()) <= 15
    assert all(active(host, "etcd") and active(host, "hacrm-etcd") for host in cluster.nodes)
    assert not owner.out(
        "systemd-analyze verify --man=no {halrm,hacrm,halrm-watchdog,hacrm-etcd,hacrm-api,hactl-preload}.service 2>&1"
    )


def test_roots_commands_run_in_hactl_preload_and_outlast_its_restart(cluster):
    host, commands = cluster.nodes[0], []

    def handed_over():
        """On a busy machine, hactl may not wait for the daemon."""
        commands.append(host.spawn("hactl clear web", stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        assert "Waiting up to" in commands[-1].stderr.readline()
        return len(host.out("cat /sys/fs/cgroup/system.slice/hactl-preload.service/cgroup.procs").split()) == 2

    for each in cluster.nodes:
        each.run("systemctl kill --kill-who=main --signal=STOP hacrm")
    try:
        wait_for(handed_over, "a command in hactl-preload")
        host.run("systemctl restart hactl-preload")
    finally:
        for each in cluster.nodes:
            each.run("systemctl kill --kill-who=main --signal=CONT hacrm")
    for command in commands:
        assert command.communicate(timeout=120)[0].endswith("Done.\n") and command.returncode == 0


def test_every_thread_of_etcd_has_the_units_timer_slack(cluster):
    host = cluster.nodes[0]
    threads = host.out(f"ls /proc/{main_pid(host, 'hacrm-etcd')}/task").split()
    assert set(host.out(["cat", *(f"/proc/{each}/timerslack_ns" for each in threads)]).split()) == {"1000000"}


def test_the_package_has_manuals_and_completion(cluster):
    host = cluster.nodes[0]
    assert "hactl node fence" in host.out("zcat /usr/share/man/man1/hactl.1.gz")
    host.run("ls /usr/share/man/man8/{hacrm,hacrm-api,hactl-preload,halrm,halrm-watchdog}.8.gz")
    host.run("ls /usr/share/doc/hacrm/examples/node.toml")
    host.run("ls /usr/share/man/man5/hacrm-{cluster,node}.toml.5.gz /usr/share/doc/hacrm/etc/node.toml")
    assert not host.out("dpkg --verify hacrm")  # so no daemon has had to compile its code again either
    host.run("test -x /usr/lib/hacrm/lib/python3*/site-packages/halrm/tools/stand-in")
    host.run("hactl install-units --output-dir=units; ls units/halrm.service")  # the wheel carries them, for pip
    complete = "COMP_WORDS=(hactl inv); COMP_CWORD=1; _hactl_completion hactl; echo $COMPREPLY"
    assert host.out(["bash", "-c", f". /usr/share/bash-completion/completions/hactl; {complete}"]) == "invite"


def test_the_journal_tells_the_story(cluster):
    owner = site(cluster)

    def story():
        journals = [host.out("journalctl --quiet --output=json HA_RESOURCE=web") for host in cluster.nodes]
        found = [json.loads(line) for journal in journals for line in journal.splitlines()]
        return {entry["_SYSTEMD_UNIT"] for entry in found} == {"hacrm.service", "halrm.service"} and found

    entries = wait_for(story, "both daemons to tell of web")
    assert all(entry["HA_EVENT"] and entry["PRIORITY"] and "web" in entry["MESSAGE"] for entry in entries)
    assert any(entry.get("HA_NODE") == owner.name and "feasible" in entry["MESSAGE"] for entry in entries)


def test_systemctl_status_says_what_each_daemon_does(cluster):
    owner = site(cluster)
    idle = next(host for host in cluster.nodes if host is not owner)

    def line(host, unit):
        return re.search(r'Status: "(.+)"', host.out(["systemctl", "status", unit]))[1]

    # A daemon renews its line from time to time, and not at each change.
    wait_for(lambda: "owns 2 resources" in line(owner, "halrm"), "the owner's line")
    wait_for(lambda: "owns 0 resources" in line(idle, "halrm"), "an idle host's line")
    wait_for(lambda: line(owner, "halrm-watchdog") != line(idle, "halrm-watchdog"), "the watchdogs' lines to differ")
    wait_for(lambda: len({line(host, "hacrm") for host in cluster.nodes}) > 1, "the managers' lines to differ")


def test_the_manager_can_tell_from_its_sandbox_what_runs_on_its_host(cluster):
    """It must read the same boot id as halrm. A container has one of its own, which a fresh /proc would hide."""
    owner = site(cluster)
    owner.run("cat >> /etc/hacrm/node.toml", input='[http]\nlisten = "127.0.0.1:9410"\n')
    ask = "curl -s http://127.0.0.1:9410/v1/resources/web/local"
    for operators_own in ("ProtectKernelTunables=yes", ""):
        owner.write("/run/systemd/system/hacrm.service.d/more.conf", f"[Service]\n{operators_own}\n")
        owner.run("systemctl daemon-reload; systemctl restart hacrm")
        assert wait_for(lambda: owner.out(ask, check=False), "an answer") == "it runs here"


def test_reload_applies_the_config_and_fails_if_it_is_invalid(cluster):
    host = cluster.lab["node1"]
    config = host.run("cat /etc/hacrm/cluster.toml").stdout + JOB
    config += '\n[resources.ping]\ntype = "process"\ncommand = ["sleep", "inf"]\nstate = "stopped"\n'
    host.write("/etc/hacrm/cluster.toml", config.replace("command", "comand"))
    assert not host.ok("systemctl reload hacrm")
    wait_for(lambda: "comand" in host.journal("--unit=hacrm"))
    assert active(host, "hacrm")
    assert "job" not in cluster.status()["resources"]

    host.write("/etc/hacrm/cluster.toml", config)
    host.run("systemctl reload hacrm")
    cluster.wait_started("web", "vip", "job")
    wait_for(lambda: cluster.lab["node3"].run("cat /etc/hacrm/cluster.toml").stdout == config)


def test_restarts_and_crashes_of_the_daemons_disturb_nothing(cluster):
    before = what_runs(cluster)
    owner = before[0]
    for unit in DAEMONS:
        for command in (f"systemctl restart {unit}", f"systemctl kill --kill-who=main --signal=KILL {unit}"):
            old = main_pid(owner, unit)
            owner.run(command)
            wait_for(lambda: main_pid(owner, unit) not in (0, old) and active(owner, unit))  # noqa: B023
    owner.run(["systemctl", "restart", *DAEMONS, "hacrm-etcd"])
    settle(cluster, owner)
    assert what_runs(cluster) == before
    assert not cluster.resets()


def test_an_upgrade_disturbs_nothing(cluster):
    cluster.lab.run(f"""
        cd {cluster.lab.shared} && dpkg-deb --raw-extract hacrm_*.deb /run/next
        sed -i '/^Version/s/$/+1/' /run/next/DEBIAN/control && dpkg-deb -Znone --build /run/next next.deb
    """)
    before = what_runs(cluster)
    owner = before[0]
    daemons, etcd = {main_pid(owner, unit) for unit in DAEMONS}, main_pid(owner, "hacrm-etcd")
    owner.run("apt install -y /shared/next.deb")
    assert not {main_pid(owner, unit) for unit in DAEMONS} & {0, *daemons}
    assert main_pid(owner, "hacrm-etcd") == etcd
    settle(cluster, owner)
    assert what_runs(cluster) == before
    assert not cluster.resets()


def test_the_daemons_stay_on_their_python_until_the_new_one_is_whole(cluster):
    """As in the middle of an upgrade of the system. The new Python is the old one under another name."""
    before = what_runs(cluster)
    owner = before[0]
    daemons = [main_pid(owner, unit) for unit in DAEMONS]
    old = owner.out("readlink -f /usr/bin/python3")
    changed = "dpkg-trigger --no-await /usr/bin/python3; dpkg --triggers-only hacrm"
    owner.write("/usr/bin/python3.15", "#!/bin/sh\nexit 1\n", 0o755)
    owner.run(f"ln -sf python3.15 /usr/bin/python3; {changed}")
    assert [main_pid(owner, unit) for unit in DAEMONS] == daemons
    owner.run(f"cp {old} /usr/bin/python3.15; {changed}")
    assert {owner.out(f"readlink /proc/{main_pid(owner, unit)}/exe") for unit in DAEMONS} == {"/usr/bin/python3.15"}
    settle(cluster, owner)
    assert what_runs(cluster) == before
    assert not cluster.resets()


def test_a_typo_in_node_toml_disturbs_nothing(cluster):
    before = what_runs(cluster)
    owner = before[0]
    owner.run("cp /etc/hacrm/node.toml /run/good.toml; echo '[stor' >> /etc/hacrm/node.toml")
    for unit in DAEMONS:
        owner.run(["systemctl", "restart", unit])
        show = ["systemctl", "show", "--property=StatusText", unit]
        wait_for(lambda show=show: "last good" in owner.out(show), f"{unit} to say what it runs on")
    # As after version 0.1.0, which kept no copies.
    daemons = [main_pid(owner, unit) for unit in DAEMONS]
    assert "the old daemons stay" in owner.out("rm -r /etc/hacrm/.last-good; dpkg -i /shared/next.deb 2>&1")
    assert [main_pid(owner, unit) for unit in DAEMONS] == daemons
    owner.run("cp /run/good.toml /etc/hacrm/node.toml")
    owner.run(["systemctl", "restart", *DAEMONS])
    settle(cluster, owner)
    assert what_runs(cluster) == before
    assert not cluster.resets()


def test_stopping_halrm_moves_everything_away_and_starting_it_brings_it_back(cluster):
    owner = site(cluster)
    owner.run("systemctl stop halrm")
    assert not active(owner, "nginx")
    assert FLOATING not in owner.out("ip address")
    owner.run("systemctl stop halrm-watchdog hacrm")
    site(cluster, away_from=owner)
    wait_for(lambda: cluster.status()["nodes"][owner.name]["state"] == "offline", f"{owner} to be offline")
    owner.run("systemctl start halrm hacrm")
    site(cluster, on=owner)
    assert not cluster.resets()


def test_a_reboot_drains_the_node_before_anything_else_stops(cluster):
    owner = cluster.wait_started("web", "vip", "job")
    # halrm is held back for a moment, so that systemd would get to anything that is not ordered after it.
    halrm = main_pid(owner, "halrm")
    owner.run(f"systemd-run -p DefaultDependencies=no sh -c 'kill -STOP {halrm}; sleep 2; kill -CONT {halrm}'")
    owner.shut_down("reboot")
    site(cluster, away_from=owner)
    lines = owner.journal("--boot=0").splitlines()
    drained = max(number for number, line in enumerate(lines) if "Stopped halrm.service" in line)
    shutdown = "\n".join(
        lines[max(number for number, line in enumerate(lines) if "kill -STOP" in line and "Started" in line) :]
    )
    assert shutdown.index("vip is stopped on this node") < shutdown.index("Stopping nginx.service")
    afterwards = "\n".join(lines[drained:])
    for unit in ("halrm-watchdog", "hacrm", "hacrm-etcd", "dbus"):
        assert f"Stopping {unit}.service" in afterwards
    for target in ("network-online", "remote-fs", "local-fs"):
        assert f"Stopped target {target}.target" in afterwards
    assert not owner.journal("--boot=0", "--priority=warning", "HA_RESOURCE=web", "HA_RESOURCE=job")
    owner.power_on()
    site(cluster, on=owner)
    assert not cluster.resets()


def test_a_client_carries_on_after_the_owner_loses_power(cluster):
    owner = cluster.wait_started("web", "vip", "job")
    wait_for(lambda: answering(cluster) == owner.name and cluster.runs("job")[-1] == owner.name)
    before = cluster.runs("job")
    owner.power_off()
    heir = site(cluster, away_from=owner)
    owner.power_on()
    cluster.wait_online()
    assert not active(owner, "nginx")
    cluster.wait_runs("job", [*before, heir.name])


def test_removal_drains_the_node_and_keeps_the_store(cluster):
    owner = site(cluster)
    cluster.nodes = [host for host in cluster.nodes if host is not owner]
    owner.run("apt purge -y hacrm")
    assert not any(active(owner, unit) for unit in (*DAEMONS, "hacrm-etcd", "nginx"))
    assert not owner.out("find /etc/systemd/system /usr/lib /usr/bin -maxdepth 2 -name 'halrm*' -o -name 'hacrm*'")
    owner.run("test -d /var/lib/hacrm-etcd/member -a -f /etc/hacrm/cluster.toml")
    site(cluster, away_from=owner)
    assert not cluster.resets()
