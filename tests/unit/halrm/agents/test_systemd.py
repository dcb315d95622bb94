"""The `systemd` agent's pure decisions."""

import pytest
from msgspec.structs import replace

from hacore.cluster.catalog import catalog_of
from hacore.config.model import Config, Stack, SystemdUnit
from halrm.agents.systemd.facts import Graph, ServiceFacts, UnitFacts, blank
from halrm.agents.systemd.health import judge, parts_down
from halrm.agents.systemd.ownership import owned_by, why_undecided
from halrm.agents.systemd.rivals import Owners, Roster, unit_of
from halrm.agents.systemd.stopping import next_to_stop, wrappers
from halrm.agents.validate.systemd import is_stacked_on
from halrm.seams import Presence
from tests.lab.agent import resource

ONESHOT = ServiceFacts("oneshot")
WRAPPER = ServiceFacts("oneshot", remains=True, stops=True)


def unit(name, active="active", job="", load="loaded", **more):
    """Keywords with a capital are links."""
    state = blank(name, load).state._replace(active=active, job=int(bool(job)), job_type=job)
    links = {key: tuple(more.pop(key).split()) for key in list(more) if key[0].isupper()}
    return UnitFacts(state, links=links, **{"attempted": True} | more)


def own(*units, **options):
    return owned_by(Graph(units), units[0].name, **options)


def test_it_owns_parts_bound_units_and_jobs_transitively_and_nothing_that_it_needs():
    owned = own(
        unit("a.service", Wants="docker.service", Requires="srv.mount", BoundBy="halrm.service"),
        unit("b.timer", PartOf="a.service", Triggers="b.service reboot.target"),
        unit("b.service"),
        unit("c.service", BindsTo="b.service docker.service"),
        unit("reboot.target", special=True),
        *map(unit, ("docker.service", "srv.mount", "halrm.service")),
    )
    assert list(owned.units) == ["a.service", "b.timer", "b.service", "c.service"]


@pytest.mark.parametrize(
    ("enabled", "at_boot", "outcome"),
    [(True, False, "owned"), (False, True, "shared"), (False, False, "refused"), (True, True, "refused")],
)
def test_what_a_target_only_wants(enabled, at_boot, outcome):
    owned = own(
        unit("a.target", Wants="b.service srv.mount net.target gone.service", enabled=("b.service",) * enabled),
        unit("b.service", WantedBy="a.target", TriggeredBy="b.socket"),
        unit("b.socket", WantedBy="sockets.target" * at_boot),
        unit("srv.mount"),
        unit("net.target", special=True),
    )
    assert list(owned.units) == ["a.target", "b.service"][: 1 + (outcome == "owned")]
    assert bool(why_undecided(owned)) == (outcome == "refused")


def test_a_former_part_stays_owned_but_a_bound_resource_never_is():
    units = unit("a.service"), unit("b.service", BindsTo="a.service"), unit("c.service", PartOf="b.service")
    owned = own(*units, unit("old.service"), managed={"b.service"}, earlier=["b.service", "c.service", "old.service"])
    assert list(owned.units) == ["a.service", "old.service"]


@pytest.mark.parametrize(
    ("part", "later", "at_the_start"),
    [
        ({}, "RUNNING", "RUNNING"),
        ({"active": "failed"}, "BROKEN", "BROKEN"),
        ({"active": "inactive"}, "BROKEN", "BROKEN"),
        ({"active": "inactive", "attempted": False}, "RUNNING", "BROKEN"),
        ({"active": "inactive", "skipped": True}, "RUNNING", "RUNNING"),
        ({"active": "inactive", "load": "masked"}, "RUNNING", "RUNNING"),
        ({"active": "inactive", "service": ONESHOT}, "RUNNING", "RUNNING"),
        ({"active": "activating", "service": ONESHOT}, "RUNNING", "UNKNOWN"),
        ({"active": "deactivating", "job": "restart"}, "UNKNOWN", "UNKNOWN"),
    ],
)
def test_a_parts_state_decides(part, later, at_the_start):
    owned = own(unit("a.service", Wants="b.service"), unit("b.service", PartOf="a.service", **part))
    assert [judge(owned, starting=each)[0].presence.name for each in (False, True)] == [later, at_the_start]


@pytest.mark.parametrize("trigger", ["a.timer", "a.socket", "a.path"])
@pytest.mark.parametrize(("job", "alone"), [("failed", Presence.STOPPED), ("activating", Presence.BROKEN)])
def test_a_job_never_fails_its_trigger_but_is_a_copy_without_it(trigger, job, alone):
    for active, presence in (("active", Presence.RUNNING), ("inactive", alone)):
        owned = own(unit(trigger, active, Triggers="a.service", Requires="a.service"), unit("a.service", job))
        assert judge(owned)[0].presence is presence


@pytest.mark.parametrize(
    ("root", "service", "works"),
    [
        ("a.service", ServiceFacts(), True),
        ("a.service", WRAPPER, True),
        ("a.service", replace(WRAPPER, stops=False), False),
        ("a.target", ServiceFacts(), False),
    ],
)
def test_an_upgrade_excuses_the_only_part_of_a_unit_that_works_itself(root, service, works):
    owned = own(unit(root, Wants="b.service", service=service), unit("b.service", "failed", PartOf=root))
    assert parts_down(owned) == ("b.service",) * works


def test_at_shutdown_units_stop_in_the_reverse_of_their_order():
    target = unit("a.target", job="stop", After="b.service c.service")
    parts = [unit("b.service", job="stop", PartOf="a.target", After="c.service"), unit("c.service", PartOf="a.target")]
    assert next_to_stop(own(target, *parts)) == [target]
    assert next_to_stop(own(unit("a.target", "inactive"), *parts)) == parts[:1]


@pytest.mark.parametrize(("trigger", "is_owned"), [("b.timer", True), ("b.path", True), ("b.socket", False)])
def test_a_job_that_pulls_it_in_needs_no_order_to_be_owned_but_an_engine_does(trigger, is_owned):
    owned = own(
        unit("a.service", Wants=trigger), unit(trigger, Triggers="b.service"), unit("b.service", Wants="a.service")
    )
    assert list(owned.units) == ["a.service", *[trigger, "b.service"] * is_owned]


@pytest.mark.parametrize(("root", "presence"), [("a.target", Presence.BROKEN), ("a.service", Presence.RUNNING)])
def test_the_crash_of_a_companion_counts_only_if_a_target_wants_it(root, presence):
    companion = unit("c.service", "failed", Requires="b.service", After="b.service")
    owned = own(unit(root, Wants="b.service c.service"), unit("b.service", PartOf=root), companion)
    assert judge(owned)[0].presence is presence


@pytest.mark.parametrize(("after", "first"), [("", ["c.service", "a.service"]), ("c.service", ["a.service"])])
def test_a_companion_stops_first_unless_the_unit_needs_it(after, first):
    root, part = unit("a.service", Wants="b.service c.service", After=after), unit("b.service", PartOf="a.service")
    owned = own(root, part, unit("c.service", Wants="b.service", After="b.service"))
    assert [each.name for each in next_to_stop(owned)] == first


@pytest.mark.parametrize(("after", "first"), [("", "d.service"), ("d.service", "a.service")])
def test_companions_keep_their_order_among_themselves(after, first):
    root = unit("a.service", Wants="b.service c.service d.service", After=after)
    proxy = unit("c.service", Wants="b.service", After="b.service")
    app = unit("d.service", Wants="b.service", After="b.service c.service")
    assert [each.name for each in next_to_stop(own(root, unit("b.service", PartOf="a.service"), proxy, app))] == [first]


BACKUP = unit("j.timer", Triggers="j.service"), unit("j.service", Requires="a.service")


def test_an_engine_stays_shared_behind_a_target_that_also_wants_a_timer():
    between = unit("b.target", Wants="j.timer e.service", After="j.timer e.service")
    root, engine = unit("a.service", Wants="b.target", After="b.target"), unit("e.service", Wants="a.service")
    assert set(own(root, between, engine, *BACKUP).units) == {"a.service", "b.target", "j.timer", "j.service"}


def test_a_target_on_the_way_to_a_timer_does_not_make_its_end_a_failure():
    owned = own(unit("a.service", Wants="b.target j.timer"), unit("b.target", Wants="j.timer"), *BACKUP)
    assert "j.timer" in owned.units
    assert owned.expected == ()


def test_a_target_that_is_part_of_a_companion_may_leave_nothing_behind():
    owned = own(
        unit("a.service", Wants="t.target z.service"),
        unit("t.target", PartOf="z.service", Upholds="a.service", Wants="w.service"),
        unit("z.service", Wants="a.service", After="a.service"),
        unit("w.service"),
    )
    assert owned.undecided == (("t.target", "w.service"),)


def test_which_units_need_a_clean_stop():
    owned = own(
        unit("a.service", Wants="b.service"),
        unit("b.service", PartOf="a.service", service=WRAPPER),
        unit("init.service", PartOf="a.service", service=replace(WRAPPER, type="forking")),
        unit("job.service", "failed", PartOf="a.service", service=ONESHOT),
    )
    assert [each.name for each in wrappers(owned, True, {"init.service"}, ())] == ["b.service"]
    assert [each.name for each in wrappers(owned, False, (), ())] == ["a.service", "b.service", "init.service"]
    assert len(wrappers(owned, False, (), {"job.service"})) == 4


def test_a_job_that_would_pull_in_anothers_part_is_a_clash():
    graph = Graph(
        [
            unit("backup.timer", Triggers="backup.service", Requires="sysinit.target"),
            unit("backup.service", "inactive", Wants="server.service"),
            unit("server.service", "inactive", PartOf="db.service", Requires="sysinit.target"),
            unit("db.service", "inactive", Wants="server.service"),
            unit("sysinit.target", special=True),
        ]
    )
    backup, db = resource(SystemdUnit("backup.timer"), "backup"), resource(SystemdUnit("db.service"), "db")
    owners = Owners(graph, Roster([backup, db]))
    found = [owners.pulls(each, owned_by(graph, unit_of(each))) for each in (backup, db)]
    assert found == [[("server.service", db, "backup.service")], []]


def test_only_a_stack_makes_a_pull_safe():
    resources = {name: resource(SystemdUnit(f"{name}.service"), name) for name in "abc"}
    resources["d"] = resource(SystemdUnit("d.service"), "d", requires=("a",))
    catalog = catalog_of(Config(resources=resources, rules={"stack": Stack(("a", "b", "c"))}), {})
    pairs = ("ca", "ac", "da")
    assert [is_stacked_on(catalog, resources[top], below) for top, below in pairs] == [True, False, False]
