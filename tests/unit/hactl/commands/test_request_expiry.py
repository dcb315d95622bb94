"""A request whose sender has died never fires later, and one whose sender still waits does."""

import pytest

from hacore.records import keys
from hacore.records.codec import encode
from hacore.records.requests import Request, SetStopped
from hacore.store.base import Put
from hactl.sim.scenario.verbs import parse_action
from hactl.sim.world.observer import at_once
from tests.unit.simulated import HOSTS, Cluster

ABSENCES = [("stop", "start"), ("pause", "resume")]


@pytest.fixture
def cluster():
    with Cluster() as made:
        made.boot()
        yield made


def managers(cluster, verb, hosts=HOSTS, wait=2):
    cluster.do(*(f"{verb} {host} hacrm" for host in hosts), wait=wait)


def begin(cluster, line):
    invocation = cluster.operator.run(parse_action(f"hactl {line}", str, str))
    cluster.do(wait=1)
    assert cluster.state().requests
    return invocation


def put(cluster, request):
    write = Put(keys.REQUESTS + "0123", encode(request))
    at_once(cluster.world.hosts["alpha"], lambda host: host.store.commit([], [write]))


@pytest.mark.parametrize(("away", "back"), ABSENCES)
@pytest.mark.parametrize(("option", "later"), [("", 61), ("--timeout 2s", 1.5), ("--timeout 1h", 15)])
def test_the_request_of_a_killed_command_expires(cluster, away, back, option, later):
    elected = cluster.state().leader.node
    managers(cluster, away)
    begin(cluster, f"cluster stop {option}")
    cluster.operator.give_up()
    cluster.do(wait=later)
    managers(cluster, back, [elected], wait=20)
    state = cluster.state()
    assert not state.manager_state.stopped and not state.requests and cluster.running()["db"]
    assert [answer.expired for answer in state.answers.values()] == [True]


@pytest.mark.parametrize(("away", "back"), ABSENCES)
def test_a_command_that_still_waits_is_carried_out_once(cluster, away, back):
    managers(cluster, away)
    invocation = begin(cluster, "cluster stop")
    cluster.do(wait=40)
    managers(cluster, back, wait=15)
    assert invocation.exit == 0 and invocation.out.getvalue().count("Waiting up to 60 s") == 1
    assert sum(answer.accepted for answer in cluster.state().answers.values()) == 1


def test_a_request_does_not_outlast_an_outage_of_the_store(cluster):
    managers(cluster, "pause", wait=0)
    begin(cluster, "cluster stop")
    cluster.operator.give_up()
    cluster.do("store off", wait=0.1)
    managers(cluster, "resume", wait=90)
    cluster.do("store on", wait=30)
    assert not cluster.state().manager_state.stopped and not cluster.state().requests


def test_a_put_that_lands_late_has_expired(cluster):
    seen = max(cluster.state().revisions.values())
    cluster.do(wait=70)
    put(cluster, Request(SetStopped(True), "alpha", 60, seen))
    cluster.do(wait=2)
    assert cluster.state().answers["0123"].expired and "from alpha may be old" in cluster.hactl("events")


def test_an_ordinary_command_asks_only_once(cluster):
    for pause in range(12):
        cluster.do(wait=pause * 1.3)
        cluster.hactl("start db", wait=1)
    assert [answer.accepted for answer in cluster.state().answers.values()] == [True] * 12


def test_a_short_timeout_is_enough(cluster):
    for _ in range(8):
        cluster.hactl("start db --timeout 2s", wait=4.7)


def test_the_request_of_an_older_hactl_is_carried_out(cluster):
    managers(cluster, "stop")
    put(cluster, Request(SetStopped(True), "alpha"))
    managers(cluster, "start", wait=15)
    assert cluster.state().manager_state.stopped
