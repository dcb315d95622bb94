"""Which copies a new name has to wait for."""

import pytest

from hacore.cluster.catalog import digest_of
from hacore.cluster.state import State
from hacore.config.model import Config, Group, Ip, Ocf, Process, Resource
from hacore.records.orders import Action, Order
from hacore.records.resources import Lifetime, Placement, Probes, ResourceRecord
from hacrm.decide.draft import Draft
from hacrm.decide.resource.claims import Claims

WEB = Process(("serve", "web"))
MOUNT = {"device": "/dev/sdb", "directory": "/srv"}


def waits(old, new, *, names=("old", "new"), stays=None, records=None, groups=()):
    """`old` still has an order. `stays` is what the config now says under its name."""
    copy, resource = Resource(names[0], old), Resource(names[1], new)
    resources = {resource.name: resource} | ({copy.name: Resource(copy.name, stays)} if stays else {})
    state = State(
        config=Config(resources=resources, groups={name: Group({}, 0, 0, 0) for name in groups}),
        orders={copy.name: {"node": Order(1, "epoch", Action.STOP, copy)}},
        resources=records or {},
    )
    draft, claims = Draft(state, 0.0), Claims()
    claims.note(draft, copy.name)
    return claims.rival_of(draft, resource) is not None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (WEB, WEB),
        (WEB, Process(WEB.command, user="www", env={"MODE": "live"})),
        (WEB, Process(("serve", "web", "--port", "81"))),
        (Ocf("heartbeat:Dummy"), Ocf("heartbeat:Dummy")),
        (Ocf("heartbeat:Filesystem", MOUNT), Ocf("heartbeat:Filesystem", MOUNT | {"directory": "/data"})),
        (Ocf("heartbeat:IPaddr2", {"ip": "192.0.2.1"}), Ip("192.0.2.1/24")),
        (Ocf("heartbeat:IPaddr2", {"ip": "fe80::1", "nic": "lan"}), Ip("fe80::1/64", "lan")),
        (Ip("fe80::1/64", "lan"), Ocf("heartbeat:IPaddr2", {"ip": "fe80::1", "nic": "lan"})),
        (Ip("fe80::1/64", "eth0"), Ip("fe80::1/64", "bond0")),
    ],
)
def test_a_new_name_waits_for_the_old_one_even_if_it_was_edited_too(old, new):
    assert waits(old, new)
    assert waits(old, new, names=("api/0/app", "web/0/app"), groups=["web"])


def test_it_waits_for_a_command_that_another_resource_has_just_given_up():
    assert waits(WEB, WEB, stays=Process(("serve", "api")))


def test_what_is_unrelated_does_not_wait():
    assert not waits(Ip("fe80::1/64", "lan"), Ip("fe80::1/64", "guest"), stays=Ip("fe80::1/64", "lan"))
    assert not waits(WEB, Process(("serve", "api")))
    assert not waits(Ocf("heartbeat:Filesystem", MOUNT), Ocf("heartbeat:Filesystem", {"device": "/dev/sdc"}))


def test_twins_and_the_instances_of_a_group_run_side_by_side():
    assert not waits(WEB, WEB, stays=WEB)
    assert not waits(WEB, WEB, names=("api/0/app", "api/1/app"), groups=["api"])


def test_a_twin_that_has_run_fails_over_while_the_other_is_removed():
    record = ResourceRecord(
        Lifetime("uid"), placement=Placement(last="node"), probes=Probes(digest_of(Resource("new", WEB)))
    )
    assert not waits(WEB, WEB, records={"new": record})


def test_forgetting_the_old_name_frees_what_is_only_similar():
    records = {"old": ResourceRecord(Lifetime("uid", forgotten=True))}
    assert waits(WEB, WEB, records=records)
    assert not waits(WEB, Process(("serve", "web", "--port", "81")), records=records)
