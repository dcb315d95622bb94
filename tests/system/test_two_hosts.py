"""Two hosts with no witness, from `hactl init` to the day on which they get one."""

from hacore.local.two_hosts import MemberRecord
from hacore.records.codec import decode
from tests.system import bmc
from tests.system.cluster import join, lab_cluster, main_pid, seat
from tests.system.nspawn import CLIENT, RESET_COMMAND, wait_for
from tests.system.test_membership import invite, members

JOB = '[resources.job]\ntype = "systemd"\nunit = "job.service"\n'
UNIT = """[Service]
ExecStart=/bin/sh -c 'while :; do now=$$(date +%%s%%N) && echo "%H $$now" >> /shared/job.beats; sleep 0.1; done'
"""
NO_FAILOVER = "Nothing would fail over"


def devices(hosts):
    return "".join(
        f"""
        [nodes.{host}.fence]
        agent = "fence_ipmilan"
        params = {{ ip = "{CLIENT}", ipport = {bmc.port_of(host)}, username = "{bmc.USER}", lanplus = 1, cipher = 3 }}
        secrets = {{ password = "/etc/hacrm/bmc.password" }}
        """
        for host in hosts
    )


def warnings(cluster):
    return " ".join(cluster.status()["warnings"])


def wait_whole(cluster):
    def whole():
        status = cluster.status()
        online = [node["state"] for node in status["nodes"].values()] == ["online", "online"]
        return online and not status["stale"] and NO_FAILOVER not in " ".join(status["warnings"])

    wait_for(whole, "either host to be able to take over")
    for host in cluster.nodes:
        assert decode(host.run("cat /var/lib/hacrm/two-hosts.json").stdout.encode(), MemberRecord).stage == "paired"


def prepare(host, **options):
    return host.run(["hactl", "prepare-third", "--reset-command", RESET_COMMAND, "--timeout=2m"], **options)


def set_up(cluster):
    first, second = cluster.nodes
    made = first.run(["hactl", "init", "--output-dir=/shared", seat(first), seat(second), "--two-hosts"])
    assert "Nothing fails over until both hosts have a fence device" in made.stderr
    assert f"waits for {second}" in first.out(f"hactl join /shared/{first}.bundle")
    wait_for(lambda: f"waiting for {second}" in first.run("hactl status", check=False).stderr, "status to say why")
    wait_for(lambda: first.ok("systemctl start hacrm-etcd"), "a start that the keeper's own stop does not cut short")
    assert first.out("systemctl show --value --property=ExecMainStartTimestampMonotonic hacrm-etcd") == "0"
    assert not first.ok("systemctl is-enabled hacrm-etcd")
    assert "the store is up" in second.out(f"hactl join /shared/{second}.bundle --timeout=2m")
    for host in cluster.nodes:
        host.write("/etc/systemd/system/job.service", UNIT)
        host.write("/etc/hacrm/bmc.password", f"{bmc.PASSWORD}\n", 0o600)
    cluster.wait_online()
    cluster.apply(JOB)
    wait_for(lambda: NO_FAILOVER in (said := warnings(cluster)) and "has no fence device" in said, "the warning")
    cluster.apply(JOB + devices(cluster.nodes))
    wait_whole(cluster)


def add_witness(cluster, owner, witness):
    other = next(host for host in cluster.nodes if host is not owner)
    job = main_pid(owner, "job")
    owner.run("echo '# mine' >> /etc/hacrm/node.toml")
    assert f"Now run this on {other}" in prepare(owner).stdout
    for host in cluster.nodes:
        refusal = host.run(["hactl", "invite", seat(witness), "--witness"], check=False)
        assert refusal.returncode == 1
        assert "hactl prepare-third" in refusal.stderr
    assert "A host can be added now" in prepare(other).stdout
    invite(other, witness, "--witness")
    join(witness)
    assert len(members(witness)) == 3
    wait_for(lambda: all(node["promise"] for node in cluster.status()["nodes"].values()), "both promises")
    assert NO_FAILOVER not in warnings(cluster)
    assert all(host.ok("systemctl is-enabled hacrm-etcd") for host in cluster.nodes)
    assert owner.ok("grep -x '# mine' /etc/hacrm/node.toml")
    assert main_pid(owner, "job") == job != 0


def test_two_hosts_fail_over_and_later_take_a_witness():
    with lab_cluster(["node1", "node2", "pi"]) as cluster, bmc.running_bmcs(cluster.lab.hosts[:2]):
        *cluster.nodes, witness = cluster.lab.hosts
        set_up(cluster)
        owner = cluster.wait_started("job")
        [heir] = set(cluster.nodes) - {owner}
        cluster.nodes = [heir, owner]
        cluster.wait_runs("job", [owner.name])

        owner.power_off()
        cluster.wait_started("job", on=heir)
        wait_whole(cluster)  # The BMC has switched it on again.
        cluster.wait_runs("job", [owner.name, heir.name])
        assert f"the power of {owner} is off" in heir.journal("--unit=hacrm")

        cluster.nodes = [owner, heir]
        heir.reboot()
        wait_whole(cluster)
        cluster.wait_started("job", on=heir)  # It returns after a planned absence.
        said = owner.journal("--unit=hacrm")
        assert f"{heir} is leaving" in said
        assert "powered off" not in said
        assert not any(host.journal("--unit=halrm-watchdog", "--priority=warning") for host in cluster.nodes)

        add_witness(cluster, heir, witness)
        cluster.wait_runs("job", [owner.name, heir.name] * 2)
        assert not cluster.resets()
