"""Puts a scenario's maintenance and wishes into the store, before any daemon has looked at it."""

from collections.abc import Iterator

from hacore.cluster.catalog import catalog_of
from hacore.cluster.state import State
from hacore.config.distribution.apply import apply_local
from hacore.records import keys
from hacore.records.nodes import NodeRecord
from hacore.records.resources import Lifetime, ResourceRecord, Wish
from hacore.records.store_format import StoreFormat
from hacore.store.base import Put
from hacrm.decide.draft import Draft
from hacrm.decide.groups.review import review_groups
from hactl.sim.scenario.model import Scenario
from hactl.sim.world.observer import at_once
from hactl.sim.world.world import World


def preset(world: World) -> None:
    """The cluster then comes up as after a cold start. Commands would come too late to keep things from starting."""
    scenario, state = world.scenario, world.observer.state
    if not scenario.maintenance and not scenario.wishes:
        return
    at_once(world.operators_host() or world.hosts[scenario.hosts[0]], lambda host: apply_local(host, force=True))
    draft = Draft(state(), 0.0)
    review_groups(draft, {})  # A wish needs its member's uid.
    for key, record in draft.other_records.items():
        _put(world, key, record)
    for key, record in list(_records(scenario, state())):
        _put(world, key, record)


def _records(scenario: Scenario, state: State) -> Iterator[tuple[str, object]]:
    for host in scenario.hosts:
        yield keys.NODES + host, NodeRecord(maintenance=host in scenario.maintenance)
    catalog = catalog_of(state.config, state.instances, scenario.hosts)
    for written, wanted in scenario.wishes.items():
        for name in catalog.parts(written):
            resource = catalog.resources[name]
            yield keys.RESOURCES + name, ResourceRecord(Lifetime(resource.uid, Wish(wanted, resource.state_revision)))


def _put(world: World, key: str, record: object) -> None:
    world.etcd.core.commit([], [Put(key, StoreFormat().encode(record))])
