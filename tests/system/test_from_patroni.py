"""Debian's Patroni is taken over by following docs/postgres.md word for word, under a writing client."""

import json

import pytest

from tests.system.cluster import lab_cluster
from tests.system.image import add_packages
from tests.system.manual import follow, hand_out_package, steps_in
from tests.system.nspawn import CLIENT, wait_for
from tests.system.postgres import local, role, wait_for_standbys, writing

PATRONICTL = "patronictl -c /etc/patroni/15-main.yml"
ETCD = f"http://{CLIENT}:2379"
SET_UP = f"""
pg_dropcluster 15 main
printf 'etcd3:\\n  host: {CLIENT}:2379\\n' > /etc/patroni/dcs.yml
sed -i '/@NETWORK@/s/^#//' /etc/patroni/config.yml.in
pg_createconfig_patroni --hostip=$(hostname -i) --network=192.0.2.0/24 15 main
systemctl enable --now patroni@15-main
"""


def roles_in_patroni(host):
    members = json.loads(host.out(f"{PATRONICTL} list --format=json", check=False) or "[]")
    return sorted(member["Role"] for member in members if member["State"] in ("running", "streaming"))


def started(hosts):
    return [local(host, "SELECT pg_postmaster_start_time()") for host in hosts]


@pytest.mark.parametrize("synchronous", [False, True])
def test_no_server_is_restarted_and_a_failover_then_loses_nothing(synchronous):
    with lab_cluster(["node1", "node2", "node3"], checkout=False) as cluster:
        first, primary, third = hosts = list(cluster.nodes)
        etcd = f"etcd --data-dir=/run/etcd --listen-client-urls={ETCD} --advertise-client-urls={ETCD}"
        cluster.lab.run(f"{etcd} >/run/etcd.log 2>&1 &")
        hand_out_package(cluster.lab)
        add_packages(hosts, "patroni", "python3-etcd")
        primary.run(SET_UP)
        wait_for(lambda: roles_in_patroni(primary) == ["Leader"], "Patroni to found its cluster")
        local(primary, "CREATE ROLE app LOGIN PASSWORD 'change-me'")
        local(primary, "CREATE DATABASE app OWNER app")
        local(primary, "SET ROLE app; CREATE TABLE notes (note text)", "app")
        primary.run(f"{PATRONICTL} edit-config --force --set synchronous_mode={str(synchronous).lower()}")
        for host in (first, third):
            host.run(SET_UP)
        expected = ["Leader", "Replica", "Sync Standby" if synchronous else "Replica"]
        wait_for(lambda: roles_in_patroni(primary) == expected, "Patroni's standbys")
        follow(cluster.lab, steps_in("README.md", "## A first cluster")[:3])
        cluster.wait_online()
        before = started(hosts)

        everywhere = ",".join(host.address for host in hosts)
        with writing(cluster.lab, f"host={everywhere} target_session_attrs=read-write") as writer:
            *takeover, drop_slots = steps_in("docs/postgres.md", "## From Patroni")
            follow(cluster.lab, takeover)
            assert wait_for_standbys(cluster) is primary
            follow(cluster.lab, [drop_slots])
            writer.wait_for_a_row()
            assert started(hosts) == before
            assert not role(cluster)["problem"]
            slots = local(primary, "SELECT slot_name FROM pg_replication_slots").split()
            assert slots and all(slot.startswith("hacrm_") for slot in slots)

            primary.power_off()
            heir = cluster.wait_started("db/primary", away_from=primary)
            writer.wait_for_a_row()
            primary.power_on()
            assert wait_for_standbys(cluster) is heir
            cluster.hactl("move", "db/primary", primary.name)
            assert wait_for_standbys(cluster) is primary
            writer.wait_for_a_row()
        assert writer.acknowledged() <= set(local(primary, "SELECT note FROM notes", "app").split())
        assert not any(host.ok("ls -d /var/lib/postgresql/15/main.old-*") for host in hosts)
        assert cluster.resets() == []
