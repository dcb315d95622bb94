"""Units that stand for more than themselves, in a whole cluster. The tests share it and run in order.

The witness is each service's own clock: PostgreSQL's log, and the beats of the others. All are slow to stop.
"""

import re
import time
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from tests.system.cluster import lab_cluster, main_pid
from tests.system.nspawn import wait_for
from tests.system.units import BEAT, install, states

SERVER = "postgresql@15-main.service"
UNITS = {
    "postgresql@.service.d/slow.conf": "[Service] | ExecStop= | ExecStop=sleep 1"
    " | ExecStop=/usr/bin/pg_ctlcluster --skip-systemctl-redirect -m fast %i stop",
    "app.target": "[Unit] | Wants=member.service network-online.target",
    "member.service": f"[Unit] | PartOf=app.target | [Service] | ExecStart={BEAT}",
    "job.timer": "[Timer] | OnActiveSec=10ms | AccuracySec=10ms",
    "job.service": f"[Service] | Type=oneshot | ExecStart={BEAT}",
    "door.socket": "[Socket] | ListenStream=/run/door",
    "door.service": f"[Service] | ExecStart={BEAT}",
    "compose.service": "[Service] | Type=oneshot | RemainAfterExit=yes"
    f" | ExecStart=systemd-run --unit=outside --collect -E HA_NODE -E HA_RESOURCE {BEAT}"
    " | ExecStop=test ! -e /run/engine-is-down | ExecStop=systemctl stop outside",
    "report.service": "[Unit] | Wants=postgresql.service | [Service] | ExecStart=sleep 300",
}
BEATING = ("app", "job", "door", "compose")
ALL = ("db", *BEATING)


def table(name, unit):
    return f'[resources.{name}]\ntype = "systemd"\nunit = "{unit}"\n'


def config(db="db", unit="postgresql.service"):
    return f"""
[cluster]
stop_grace = "12s"
{table(db, unit)}
{table("app", "app.target")}
{table("job", "job.timer")}
{table("door", "door.socket")}
{table("compose", "compose.service")}force = false
[rules.together]
type = "resource-affinity"
affinity = "positive"
resources = ["app", "job", "door", "compose"{', "db"' if db == "db" else ""}]
"""


@pytest.fixture(scope="module")
def cluster():
    with lab_cluster(["node1", "node2", "node3"]) as made:
        for host in made.nodes:
            install(host, UNITS)
        made.found(made.nodes)
        made.apply(config())
        made.owners, made.died = [], {}
        yield made


def server_spells(cluster):
    """When each run of the server began and ended, and where."""
    spells = []
    for host in cluster.lab.hosts:
        log = cluster.lab.out(["cat", f"{host.root}/var/log/postgresql/postgresql-15-main.log"], check=False)
        for when, what in re.findall(r"^(.{23}) UTC .*(starting PostgreSQL|database system is shut down)", log, re.M):
            at = datetime.fromisoformat(when).replace(tzinfo=UTC).timestamp()
            if what.startswith("starting"):
                spells.append([at, min((t for t in cluster.died.get(host, ()) if t > at), default=float("inf")), host])
            else:
                spells[-1][1] = at
    return sorted(spells, key=lambda spell: spell[0])


def assert_one_server(cluster, host):
    spells = server_spells(cluster)
    assert spells[-1][1:] == [float("inf"), host]
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spells)), spells


def settle(cluster, **where):
    """Wait for all five to be at work on one host, and see that no two copies ever were."""
    owner = cluster.wait_started(*ALL, **where)
    cluster.owners.append(owner.name)
    owner.run("pg_isready; nc -zU /run/door")
    for name in BEATING:
        wait_for(lambda name=name: owner.name in cluster.runs(name)[len(cluster.owners) - 1 :], f"{name} to beat")
    assert {name: cluster.runs(name) for name in BEATING} == dict.fromkeys(BEATING, cluster.owners)
    assert_one_server(cluster, owner)
    return owner


def ask_others_first(cluster, host):
    cluster.nodes = [*(each for each in cluster.nodes if each is not host), host]
    return cluster.nodes[0]


def test_a_move(cluster):
    target = ask_others_first(cluster, settle(cluster))
    cluster.hactl("move", "db", target.name, "--timeout=2m")
    settle(cluster, on=target)


def test_a_cut_cable(cluster):
    owner = cluster.wait_started(*ALL)
    ask_others_first(cluster, owner)
    owner.cable(False)
    settle(cluster, away_from=owner)
    owner.cable(True)
    cluster.wait_online()
    assert not cluster.resets()


def test_a_crash_of_a_part_is_mended_and_that_of_a_job_is_no_failure(cluster):
    owner = cluster.wait_started(*ALL)
    before = {unit: main_pid(owner, unit) for unit in (SERVER, "member.service")}
    cluster.died.setdefault(owner, []).append(time.time())
    owner.run(f"systemctl kill --signal=KILL job.service {SERVER} member.service")
    wait_for(lambda: all(main_pid(owner, unit) not in (0, pid) for unit, pid in before.items()), "the restarts")
    cluster.wait_started(*ALL, on=owner)
    assert states(owner, "job.timer", "job.service") == ["active", "failed"]
    owner.run("systemctl start --no-block job.service")


def test_a_crash_of_the_host(cluster):
    owner = cluster.wait_started(*ALL)
    ask_others_first(cluster, owner)
    owner.power_off()
    cluster.died.setdefault(owner, []).append(time.time())
    settle(cluster, away_from=owner)


def test_a_wrapper_whose_stop_fails_stays_until_a_stop_succeeds(cluster):
    owner = cluster.wait_started(*ALL)
    target = next(host for host in cluster.nodes if host.powered and host is not owner)
    owner.run("touch /run/engine-is-down")
    cluster.hactl("move", "compose", target.name, "--no-wait")
    wait_for(lambda: "reset-failed compose.service" in cluster.status()["resources"]["compose"]["reason"], "the block")
    assert cluster.runs("compose") == cluster.owners
    owner.run("rm /run/engine-is-down")
    cluster.wait_started(*ALL)
    assert cluster.runs("compose") in (cluster.owners, [*cluster.owners, target.name])


def test_apply_tells_of_clashes(cluster):
    host = next(host for host in cluster.nodes if host.powered)
    wait_for(lambda: cluster.in_step(host))
    host.write("/etc/hacrm/cluster.toml", config() + table("main", SERVER))
    refusal = host.run("hactl apply", check=False)
    assert refusal.returncode == 2
    assert f"{SERVER} belongs to both" in refusal.stderr

    cluster.applied = config() + table("report", "report.service") + 'state = "stopped"\n'
    host.write("/etc/hacrm/cluster.toml", cluster.applied)
    for command in ("hactl apply", "hactl doctor"):
        assert "report.service pulls in postgresql.service" in host.out(f"{command} 2>&1", check=False)


def test_a_successor_that_overlaps_waits_for_the_stop(cluster):
    owner = cluster.wait_started(*ALL)
    other = next(host for host in cluster.nodes if host.powered and host is not owner)
    there = f'[rules.there]\ntype = "node-affinity"\nresources = ["main"]\nnodes = ["{other}"]\nstrict = true\n'
    cluster.apply(config("main", SERVER) + there)
    assert_one_server(cluster, cluster.wait_started("main", on=other))
