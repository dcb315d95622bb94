"""The order in which a container engine and halrm stop. `test_containers.py` has the real engines."""

import pytest
from msgspec.structs import replace

from hacore.config.model import Ocf, Process
from halrm.seams import Presence
from tests.lab.agent import resource
from tests.system.nspawn import Lab, wait_for
from tests.system.test_agent_host import STAND_IN, restart_agent
from tests.system.units import install, managed, states

DRAIN = "[Service] | ExecStop=sleep 1 | ExecStop=sh -c 'systemctl is-active docker > /shared/engine'"
ENGINE = {"docker.service": "[Service] | ExecStartPre=flock /run/hang true | ExecStart=sleep infinity"}
WRAPPER = resource(Process(("sh", "-c", "trap 'exit 0' TERM; touch /run/trapped; sleep 300")), force=False)


@pytest.fixture(scope="module")
def lab():
    with Lab(["node1"]) as lab:
        yield lab


@pytest.fixture
def host(lab):
    """It has just booted, and has no engine."""
    [host] = lab.hosts
    host.write("/etc/systemd/system/halrm.service", STAND_IN)
    install(host, {"halrm.service.d/drain.conf": DRAIN, "shop.service": "[Service] | ExecStart=sleep 300"})
    yield host
    host.run("rm -f /etc/systemd/system/docker.service /etc/systemd/system/containerd.service")
    if host.ok("systemctl is-active halrm"):
        host.reboot()


def holds(host):
    return host.out("systemctl list-units --plain --no-legend --state=active 'hacrm-engine-*'").splitlines()


def warnings(agent):
    return [event.text for event in agent.events() if event.kind == "no-hold"]


def start_engine(host):
    install(host, ENGINE)
    host.run("systemctl start docker")


def assert_the_engine_outlasts_the_drain(host):
    wait_for(lambda: holds(host), "the hold")
    host.run("rm -f /shared/engine")
    host.reboot()
    assert host.out("cat /shared/engine") == "active"


@pytest.mark.parametrize(
    "found", [managed("shop.service", force=False), resource(Ocf("heartbeat:docker", {"image": "shop"}))]
)
def test_what_is_adopted_keeps_its_engine_until_the_drain_is_over(host, found):
    start_engine(host)
    restart_agent(host).probe(found)
    assert_the_engine_outlasts_the_drain(host)


def test_so_does_a_start_after_the_engine_was_installed(host):
    agent = restart_agent(host)
    agent.start(WRAPPER, 1)
    agent.probe(WRAPPER)
    start_engine(host)
    agent.start(replace(WRAPPER, name="second"), 2)
    assert_the_engine_outlasts_the_drain(host)


def test_the_engine_may_go_once_the_last_wrapper_has_stopped(host):
    start_engine(host)
    agent, shop = restart_agent(host), managed("shop.service", force=False)
    agent.start(shop, 1)
    agent.start(WRAPPER, 1)
    held = wait_for(lambda: holds(host), "the hold")
    agent.stop(shop)
    assert agent.probe(WRAPPER).presence is Presence.RUNNING
    assert holds(host) == held
    wait_for(lambda: host.ok("test -e /run/trapped"), "the wrapper's trap")
    agent.stop(WRAPPER)
    wait_for(lambda: not holds(host), "the release")


def test_an_engine_that_rests_on_a_resource_is_not_held(host):
    """It would keep a mount busy that the node has to stop."""
    install(host, {"srv.mount": "[Mount] | What=tmpfs | Where=/srv | Type=tmpfs"})
    start_engine(host)
    agent = restart_agent(host)
    agent.probe(WRAPPER)
    wait_for(lambda: holds(host), "the hold")
    install(host, {"docker.service": f"[Unit] | RequiresMountsFor=/srv | {ENGINE['docker.service']}"})
    agent.know({"data": managed("srv.mount", "data")})
    wait_for(lambda: agent.probe(WRAPPER) and not holds(host), "the release")
    assert any("ordered after srv.mount" in event.text for event in agent.events())
    agent.know({})
    wait_for(lambda: agent.probe(WRAPPER) and holds(host), "the new hold")


def test_there_is_no_warning_of_that_if_the_engine_is_a_resource_too(host):
    install(host, {"srv.mount": "[Mount] | What=tmpfs | Where=/srv | Type=tmpfs"})
    install(host, {"docker.service": f"[Unit] | RequiresMountsFor=/srv | {ENGINE['docker.service']}"})
    agent = restart_agent(host)
    agent.probe(WRAPPER)
    wait_for(lambda: holds(host), "the hold")
    agent.know({"data": managed("srv.mount", "data"), "docker": managed("docker.service")})
    wait_for(lambda: agent.probe(WRAPPER) and not holds(host), "the release")
    assert not warnings(agent)


def test_there_is_one_if_only_another_engine_is_a_resource(host):
    install(host, {"docker.service": f"[Unit] | After=containerd.service | {ENGINE['docker.service']}"})
    install(host, {"containerd.service": ENGINE["docker.service"]})
    agent = restart_agent(host)
    agent.know({"containerd": managed("containerd.service")})
    [warning] = wait_for(lambda: agent.probe(WRAPPER) and warnings(agent), "the warning")
    assert "docker.service is ordered after containerd.service" in warning


def test_a_hold_that_fails_is_warned_of_once_and_taken_later(host):
    start_engine(host)
    agent = restart_agent(host)
    host.run("systemctl stop dbus.socket dbus.service")
    wait_for(lambda: agent.probe(WRAPPER) and warnings(agent), "the warning")
    for _ in range(5):
        agent.probe(WRAPPER)
    host.run("systemctl start dbus.socket dbus.service")
    wait_for(lambda: agent.probe(WRAPPER) and holds(host), "the hold")
    [warning] = warnings(agent)
    assert "cannot order the container engines' stop" in warning


@pytest.mark.parametrize(
    ("late", "after"), [("docker", "multi-user.target"), ("docker", "halrm.service"), ("shop", "multi-user.target")]
)
def test_a_unit_that_is_ordered_after_halrm_closes_no_cycle(host, late, after):
    """systemd would break it at shutdown by dropping a stop, perhaps that of halrm."""
    install(host, {f"{late}.service.d/late.conf": f"[Unit] | After={after}"})
    host.run("systemctl add-wants --runtime multi-user.target halrm")
    start_engine(host)
    agent = restart_agent(host)
    agent.start(managed("shop.service", force=False), 1)
    [warning] = wait_for(lambda: warnings(agent), "the warning")
    assert f"{late}.service is ordered after halrm.service" in warning
    wait_for(lambda: holds(host), "the hold")
    host.run(f"rm -f /shared/engine /etc/systemd/system/{late}.service.d/late.conf")
    host.reboot()
    assert "ordering cycle" not in host.journal()
    assert host.ok("test -e /shared/engine")


def test_an_engine_that_is_itself_a_resource_stays_held_after_its_stop(host):
    install(host, ENGINE)
    agent, engine = restart_agent(host), managed("docker.service")
    agent.start(engine, 1)
    agent.probe(WRAPPER)
    held = wait_for(lambda: holds(host), "the hold")
    agent.stop(engine)
    assert holds(host) == held


def test_an_engine_that_hangs_in_its_start_does_not_hold_up_a_restart_of_halrm(host):
    install(host, ENGINE)
    host.run("systemd-run --unit=hang flock /run/hang sleep infinity")
    wait_for(lambda: not host.ok("flock --nonblock /run/hang true"), "the lock to be taken")
    host.run("systemctl start --no-block docker")
    restart_agent(host).probe(WRAPPER)
    wait_for(lambda: holds(host), "the hold")
    restart_agent(host)
    assert states(host, "docker", "halrm") == ["activating", "active"]
