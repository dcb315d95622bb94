"""A service survives its host, and never runs twice. Every lab checks the second by itself, at its end."""

import os
import signal

import pytest

from tests.lab.host import DAEMONS, wait_until
from tests.lab.lab import DEFAULT, SHORT


def test_power_loss_of_the_owner_that_is_also_manager_and_etcds_leader(lab):
    lab = lab(timings=DEFAULT, tls=True)
    lab.start(lab.witness.resource("web"))
    owner = lab.manager()
    old = lab.place("web", owner)
    lab.lead_etcd(owner)
    assert lab.status()["nodes"][owner.name]["promise"] == pytest.approx(16.4, abs=0.05)
    heartbeat = lab.heartbeat(owner)
    lost = owner.power_off()
    new = lab.started("web", on=lab.others(owner))
    print(f"Running elsewhere {new.first - lost:.2f} s after the power was cut")
    assert new.first - heartbeat >= DEFAULT.promise
    assert new.token > old.token
    assert lab.status()["nodes"][owner.name]["state"] == "offline"
    assert lab.resets() == []


def test_power_loss_of_another_owner_which_then_comes_back(lab):
    lab = lab()
    lab.start(lab.witness.resource("web"))
    owner = lab.others(lab.manager())[0]
    lab.place("web", owner)
    heartbeat = lab.heartbeat(owner)
    owner.power_off()
    new = lab.started("web", on=lab.others(owner))
    assert new.first - heartbeat >= SHORT.promise
    owner.power_on()
    lab.online(owner)
    lab.undisturbed(new, 1)


@pytest.mark.parametrize("cut", ["both ways", "cannot send", "cannot hear"])
def test_an_owner_that_is_cut_off_stops_is_not_reset_and_rejoins(lab, cut):
    lab = lab()
    lab.start(lab.witness.resource("web"))
    owner = lab[lab.started("web").node]
    if cut != "cannot hear":
        lab.network.cut([owner], lab.others(owner), one_way=True)
    if cut != "cannot send":
        lab.network.cut(lab.others(owner), [owner], one_way=True)
    new = lab.started("web", on=lab.others(owner))
    assert lab.witness.copies("web")[0].word == "stopped"
    lab.network.heal()
    lab.online(owner)
    lab.undisturbed(new, 1)
    lab.place("web", owner)


@pytest.mark.parametrize("hang", ["halrm", "host"])
def test_a_hung_owner_is_reset_before_the_service_starts_elsewhere(lab, hang):
    lab = lab()
    lab.start(lab.witness.resource("web"))
    owner = lab[lab.started("web").node]
    owner.signal("halrm", signal.SIGSTOP) if hang == "halrm" else owner.freeze()
    new = lab.started("web", on=lab.others(owner))
    assert lab.resets() == [owner]
    assert owner.resets[0] < new.first
    owner.power_on()
    lab.online(owner)
    assert lab.status()["nodes"][owner.name]["last_reset"]


@pytest.mark.parametrize("daemon", DAEMONS)
def test_a_daemon_that_is_killed_and_restarted_costs_no_failover_and_no_reset(lab, daemon):
    lab = lab(timings=SHORT._replace(lock_timeout=8) if daemon == "halrm" else SHORT)  # time to start, under load
    lab.start(lab.witness.resource("web"))
    owner = lab.manager()
    copy = lab.place("web", owner)
    killed = owner.pid(daemon)
    owner.signal(daemon, signal.SIGKILL)
    wait_until(lambda: owner.pid(daemon) not in (None, killed), f"a new {daemon}")
    lab.undisturbed(copy, lab.timings.promise + 1)
    lab.place("web", lab.others(owner)[0])  # it is still under control


def test_a_manager_that_is_paused_through_a_failover_changes_nothing_afterwards(lab):
    lab = lab()
    lab.start(lab.witness.resource("web"))
    paused = lab.manager()
    owner = lab.others(paused)[0]
    lab.place("web", owner)
    paused.signal("hacrm", signal.SIGSTOP)
    owner.power_off()
    new = lab.started("web", on=lab.others(owner))
    before = lab.state()
    assert before.leader.node != paused.name
    paused.signal("hacrm", signal.SIGCONT)
    lab.undisturbed(new, SHORT.lock_timeout)
    after = lab.state()
    assert (after.leader, after.orders, after.nodes) == (before.leader, before.orders, before.nodes)


def test_a_killed_service_is_restarted_in_place(lab):
    lab = lab()
    lab.start(lab.witness.resource("web"))
    old = lab.started("web")
    os.kill(lab[old.node].processes()[old.pid], signal.SIGKILL)
    new = lab.witness.running("web", started_after=old.first)
    print(f"Back {new.first - lab.witness.copies('web')[0].last:.3f} s after its last sign of life")
    assert new.node == old.node
    assert new.token > old.token
