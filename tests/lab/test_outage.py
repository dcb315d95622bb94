"""Losing etcd takes no healthy service down. OUTAGE_SECONDS sets how long etcd stays away."""

import os
import signal

import pytest

from hacore.store.base import Put, StoreError, StoreFull
from tests.lab.lab import SHORT

OUTAGE = float(os.environ.get("OUTAGE_SECONDS", 2 * SHORT.promise))
NAMES = ("web", "db", "mail")


def start(lab, names=NAMES):
    lab.start("".join(lab.witness.resource(name) for name in names))

    def all_listed(state):
        return all(len(lock.terms.managers) == len(lab.hosts) for lock in state.locks.values())

    lab.until(all_listed, "every node to list every manager")
    return [lab.started(name) for name in names]


def test_with_every_etcd_member_stopped_nothing_restarts(lab):
    lab = lab(peers=True)
    *steady, crashing = start(lab)
    for host in lab.members:
        host.stop("etcd", signal.SIGKILL)
    lab.undisturbed(crashing, OUTAGE)

    os.kill(lab[crashing.node].processes()[crashing.pid], signal.SIGKILL)
    restarted = lab.witness.running(crashing.resource, on=[lab[crashing.node]], started_after=crashing.first)
    shown = lab.hosts[0].hactl("status", status=3)
    assert all(name in shown for name in NAMES)
    assert "last knew" in shown
    assert "The store cannot be reached" in " ".join(shown.split())

    for host in lab.members:
        host.start("etcd")
    for host in lab.hosts:
        lab.heartbeat(host)
    lab.undisturbed(restarted, SHORT.promise)
    for copy in steady:
        lab.undisturbed(copy)
    lab.online(*lab.hosts)


def test_an_outage_is_ridden_out_beside_a_hung_manager_and_changes_no_election(lab):
    lab = lab(peers=True)
    (copy,) = start(lab, ["web"])
    elected = lab.manager()
    hung = lab.others(elected)[0]
    hung.signal("hacrm", signal.SIGSTOP)
    lab.until(lambda state: all(hung.name not in lock.terms.managers for lock in state.locks.values()), "shorter lists")
    assert f"The manager on {hung.name} has " in " ".join(elected.hactl("doctor", status=None).split())
    for host in lab.hosts:
        lab.heartbeat(host)

    before = lab.state().leader
    for host in lab.members:
        host.stop("etcd", signal.SIGKILL)
    lab.undisturbed(copy, SHORT.promise)
    for host in lab.members:
        host.start("etcd")
    hung.signal("hacrm", signal.SIGCONT)
    lab.until(lambda state: all(hung.name in lock.terms.managers for lock in state.locks.values()), "whole lists")
    lab.undisturbed(copy)
    assert lab.state().leader == before


def test_hosts_that_shut_down_cleanly_take_the_majority_but_nothing_else(lab):
    lab = lab(peers=True)
    start(lab, ["web"])
    last = lab.others(lab.manager())[0]
    copy = lab.place("web", last)
    for host in lab.others(last):
        for service in ("halrm", "hacrm", "etcd"):
            host.stop(service)
    lab.undisturbed(copy, SHORT.promise)


@pytest.mark.parametrize("manager", ["lives", "restarts"])
def test_a_real_nospace_alarm_is_healed_and_nothing_restarts(lab, manager):
    lab = lab(timings=SHORT._replace(lock_timeout=8), peers=True, etcd_flags=[f"--quota-backend-bytes={8 * 1024**2}"])
    copies = start(lab)

    async def fill(store):
        for _ in range(5000):
            try:
                await store.commit([], [Put("ballast", os.urandom(200_000))])
            except StoreFull:
                return True
            except StoreError:
                continue
        return False

    elected = lab.manager()
    assert lab.with_store(fill)
    if manager == "restarts":  # a full store elects nobody
        elected.signal("hacrm", signal.SIGKILL)
    lab.until(lambda _: lab.with_store(lambda store: store.commit([], [Put("ballast", b"")])), "room in the store")
    lab.undisturbed(copies[0], SHORT.promise)
    for copy in copies:
        lab.undisturbed(copy)
    assert manager == "restarts" or any("NOSPACE alarm" in host.log() for host in lab.hosts)


def test_two_of_five_hosts_cut_off_together_both_stop_before_the_rest_start_anything(lab):
    lab = lab(5, 5, peers=True)
    start(lab, ("web", "db"))
    minority = [lab.manager(), lab.others(lab.manager())[0]]
    old = [lab.place("web", minority[0]), lab.place("db", minority[1])]
    lab.isolate(*minority)
    new = [lab.started(copy.resource, on=lab.others(*minority)) for copy in old]
    ended = [copy for copy in lab.witness.copies() if copy.first in {each.first for each in old}]
    assert [copy.word for copy in ended] == ["stopped", "stopped"]
    assert max(copy.last for copy in ended) < min(copy.first for copy in new)
    lab.network.heal()
    lab.online(*lab.hosts)
    for copy in new:
        lab.undisturbed(copy)


def test_a_frozen_etcd_leader_disturbs_nothing_even_without_peers(lab):
    lab = lab(timings=SHORT._replace(lock_timeout=8))
    lab.start(lab.witness.resource("web"))
    copy = lab.started("web")
    owner = lab[copy.node]
    lab.lead_etcd(owner)
    owner.signal("etcd", signal.SIGSTOP)
    lab.undisturbed(copy, lab.timings.promise)
    lab.place("web", lab.others(owner)[0])  # so its watches have moved too
