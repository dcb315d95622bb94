import io

from msgspec.structs import replace

from hacore.cluster.status import status_of
from hacore.config.model import Wanted
from hacore.config.templates.rendering import render
from hacore.local import last_known
from hacore.records import keys
from hacore.records.cluster import Directive, Disarm, ManagerState
from hacore.records.groups import Instance
from hacore.records.resources import Wish
from hactl.cli.output import Output
from hactl.commands import status_view
from tests.unit.hactl.commands.running import conforming, process, run
from tests.unit.hactl.commands.states import healthy, put


def test_a_healthy_cluster_has_no_warnings():
    status = status_of(healthy())
    assert (status.cluster.manager, status.cluster.armed, status.warnings) == ("a", True, [])
    assert [node.resources for node in status.nodes.values()] == [2, 0, 0]
    assert round(status.nodes["a"].promise, 1) == 16.4


def test_a_manager_that_the_nodes_have_left_behind_is_silent():
    state = healthy()
    state.revisions[keys.LOCKS + "b"] = 200
    status = status_of(state)
    assert status.cluster.manager is None and "on a is silent" in status.warnings[0]
    assert status_of(state, silent=False).cluster.manager == "a"


def test_a_wish_shows_until_the_config_changes_the_state():
    state = healthy()
    put(state, "web", "stopped", wish=Wish(Wanted.STOPPED, 0))
    put(state, "db", "started", wish=Wish(Wanted.STOPPED, 7))
    resources = status_of(state).resources
    assert (resources["web"].wish, resources["web"].wanted) == ("stopped", "stopped")
    assert (resources["db"].wish, resources["db"].wanted) == (None, "started")


def test_a_resource_without_a_readable_record_is_not_called_stopped():
    state = healthy()
    state.resources.clear()
    state.damaged[keys.RESOURCES + "db"] = "garbage"
    status = status_of(state)
    assert [(each.state, bool(each.reason)) for each in status.resources.values()] == [
        ("error", True),
        ("waiting", True),
    ]
    assert "garbage" in status.warnings[0]


def test_groups_count_their_instances():
    state = healthy('[groups.api]\ninstances = 2\n[groups.api.members.app]\ntype = "process"\ncommand = ["x"]\n')
    for index in range(2):
        state.instances[f"api/{index}"] = Instance("uid", {}, render("api", state.config.groups["api"], index, {}))
    put(state, "api/0/app", "started", node="a")
    group = status_of(state).groups["api"]
    assert (group.instances, group.started) == (2, 1)


def test_every_caveat_is_shown():
    state = healthy()
    state.manager_state, state.directive = (
        ManagerState(disarm=Disarm.IGNORE, stopped=True),
        Directive(disarmed=Disarm.IGNORE),
    )
    state.enrolments["b"] = replace(state.enrolments["b"], watchdog="reset_command", version=(0, 2, 0))
    state.enrolments["c"] = replace(state.enrolments["c"], watchdog="", watchdog_problem="it is held by systemd")
    status_view.show(Output(out := io.StringIO(), out), status_of(state))
    for caveat in ("disarmed (ignore)", "hactl cluster start", "kernel hang", "held by systemd", "0.2.0 on b"):
        assert caveat in out.getvalue()


async def test_it_tells_of_edits_that_are_not_applied(host, etc):
    await run(host, "apply")
    assert "not applied" not in (await run(host, "status"))[1]
    (etc / "cluster.toml").write_text("# emptied\n")
    assert "hold edits that are not applied" in (await run(host, "status"))[1]


async def test_while_the_store_is_away_it_shows_what_was_last_known(host, etc):
    await run(host, "apply")
    last_known.write(host, (await host.store.read(keys.LIVE)).entries, healthy().config)
    (etc / "node.toml").write_text('name = "a"\nrun_dir = "run"\n[store]\npath = "cluster.toml/store.db"\n')
    done = process("status", "--json")
    document = conforming(["status"], done.stdout)
    assert (done.returncode, document["stale"], list(document["resources"])) == (3, True, ["db", "web"])
