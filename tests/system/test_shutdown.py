"""Stops that systemd would make wait for that of halrm itself, which is waiting for them."""

import pytest

from tests.system.nspawn import Lab, wait_for
from tests.system.test_agent_host import STAND_IN, restart_agent
from tests.system.units import install, managed, states

EARLY = "[Unit] | DefaultDependencies=no"
MOUNT = {"srv.mount": "[Mount] | What=tmpfs | Where=/srv | Type=tmpfs"}
SLEEP = "[Service] | ExecStart=sleep 300"


@pytest.fixture(scope="module")
def lab():
    with Lab(["node1"]) as lab:
        lab.hosts[0].write("/etc/systemd/system/halrm.service", STAND_IN)
        yield lab


@pytest.fixture
def host(lab):
    [host] = lab.hosts
    host.power_on()
    host.run("rm -f /shared/order /shared/node1.drained /etc/systemd/system/[abc].*")
    yield host
    if host.powered:
        host.power_off()


def drained(host):
    return (host.lab.shared / "node1.drained").read_text()


def test_a_mount_that_is_busy_at_first_is_tried_again(host):
    until_it_fails = "until journalctl -b -u srv.mount | grep -q busy; do sleep 0.1; done"
    install(host, MOUNT)
    restart_agent(host).start(managed("srv.mount"), 1)
    host.run(f"systemd-run -p DefaultDependencies=no -p Type=exec env --chdir=/srv sh -c '{until_it_fails}'")
    host.shut_down()
    assert "target is busy" in host.journal("--unit=srv.mount")
    assert drained(host) == "srv RUNNING STOPPED\n"


@pytest.mark.parametrize("part", [EARLY, "[Unit]"])
def test_a_unit_that_a_shutdown_would_leave_running_is_stopped_after_its_part(host, part):
    def service(name):
        return f"{SLEEP} | ExecStop=sh -c 'echo {name} >> /shared/order'"

    install(
        host,
        {
            "a.service": f"{EARLY} | Wants=b.service | {service('a')}",
            "b.service": f"{part} | PartOf=a.service | After=a.service | {service('b')}",
        },
    )
    restart_agent(host).start(managed("a.service"), 1)
    host.shut_down()
    assert drained(host) == "a RUNNING STOPPED\n"
    assert (host.lab.shared / "order").read_text() == "b\na\n"


@pytest.mark.parametrize(
    ("a", "b"), [("Upholds=b.service", "PartOf=a.service | After=a.service"), ("Wants=b.service", "Upholds=a.service")]
)
def test_so_is_one_that_upholds_another_or_is_upheld(host, a, b):
    install(host, {"a.service": f"{EARLY} | {a} | {SLEEP}", "b.service": f"{EARLY} | {b} | {SLEEP}"})
    restart_agent(host).start(managed("a.service"), 1)
    host.shut_down()
    assert drained(host) == "a RUNNING STOPPED\n"


@pytest.mark.parametrize("unit", [EARLY, "[Unit]"])
@pytest.mark.parametrize(("part", "body"), [("b.service", SLEEP), ("b.timer", "[Timer] | OnActiveSec=1h")])
def test_a_part_that_refuses_a_manual_stop_is_stopped(host, unit, part, body):
    refusing = f"{unit} | PartOf=a.service | RefuseManualStop=yes | {body}"
    install(host, {"a.service": f"{unit} | Wants={part} | {SLEEP}", "b.service": SLEEP} | {part: refusing})
    restart_agent(host).start(managed("a.service"), 1)
    host.shut_down()
    assert drained(host) == "a RUNNING STOPPED\n"


def test_such_a_part_stops_before_the_mount_that_it_uses(host):
    part = f"{EARLY} | PartOf=srv.mount | After=srv.mount | RefuseManualStop=yes | {SLEEP}"
    install(
        host,
        {
            "srv.mount": f"{EARLY} | Wants=b.service | {MOUNT['srv.mount']}",
            "b.service": f"{part} | ExecStop=sh -c 'sleep 1; mountpoint /srv > /shared/order'",
        },
    )
    restart_agent(host).start(managed("srv.mount"), 1)
    host.shut_down()
    assert drained(host) == "srv RUNNING STOPPED\n"
    assert (host.lab.shared / "order").read_text() == "/srv is a mountpoint\n"


def start_wrapper_whose_part_fails_to_stop(host, collect):
    part = f"[Unit] | PartOf=w.service | After=w.service | RefuseManualStop=yes | CollectMode={collect}"
    failing = "[Service] | Type=oneshot | RemainAfterExit=yes | ExecStop=false"
    install(host, {"w.service": SLEEP, "part.service": f"{part} | {failing}"})
    agent, wrapper = restart_agent(host), managed("w.service", force=False)
    agent.start(wrapper, 1)
    host.run("systemd-run --wait -p Wants=part.service -p After=part.service true")
    agent.probe(wrapper)


def test_its_failed_stop_is_not_forgotten_with_its_hold(host):
    start_wrapper_whose_part_fails_to_stop(host, "inactive")
    host.shut_down()
    assert drained(host) == ""
    assert "part.service has an ExecStop that exited with status 1" in host.journal("--unit=halrm")


def test_its_hold_stays_if_systemd_would_forget_that(host):
    host.write("/run/systemd/system/halrm.service.d/brief.conf", "[Service]\nTimeoutStopSec=8\n")
    start_wrapper_whose_part_fails_to_stop(host, "inactive-or-failed")
    host.shut_down()
    assert "STOPPED" not in drained(host)
    assert "State 'stop-sigterm' timed out" in host.journal("--unit=halrm")


def test_a_stop_that_is_under_way_when_a_shutdown_begins_comes_to_its_end(host):
    """`gate` keeps the daemon from draining, which would ask for the stop again."""

    def stop_waits_for(name):
        return f"{SLEEP} | ExecStop=sh -c 'until test -e /shared/{name}; do sleep 0.1; done'"

    install(
        host,
        {
            "a.service": f"[Unit] | Wants=b.service | {SLEEP}",
            "b.service": f"[Unit] | PartOf=a.service | After=a.service | {stop_waits_for('begun')}",
            "gate.service": f"[Unit] | After=halrm.service | {stop_waits_for('never')}",
        },
    )
    agent = restart_agent(host)
    agent.start(managed("a.service"), 1)
    host.run("systemctl start gate")
    stopped = agent.begin("stop", managed("a.service"))
    wait_for(lambda: states(host, "b") == ["deactivating"], "the part's stop")
    host.run("systemctl poweroff", check=False)
    wait_for(lambda: states(host, "gate") == ["deactivating"], "the shutdown")
    host.run("touch /shared/begun")
    stopped()
    assert states(host, "a", "b", "gate") == ["inactive", "inactive", "deactivating"]


def test_a_stop_that_no_hold_delays_keeps_its_place_in_the_order(host):
    late = f"{EARLY} | After=halrm.service | {SLEEP} | ExecStop=sh -c 'echo a >> /shared/order'"
    user = f"{EARLY} | Requires=a.service | After=a.service | {SLEEP}"
    install(host, {"a.service": late, "c.service": f"{user} | ExecStop=sh -c 'sleep 2; echo c >> /shared/order'"})
    restart_agent(host).start(managed("a.service"), 1)
    host.run("systemctl start c")
    host.shut_down()
    assert drained(host) == "a RUNNING STOPPED\n"
    assert (host.lab.shared / "order").read_text() == "c\na\n"


def test_a_mount_is_stopped_when_an_isolate_stops_the_daemon(host):
    install(host, MOUNT | {"bare.target": "[Unit] | AllowIsolate=yes | Wants=dbus.service basic.target"})
    restart_agent(host).start(managed("srv.mount"), 1)
    host.run("systemctl isolate --no-block bare.target")
    wait_for(lambda: states(host, "halrm") in (["inactive"], ["failed"]), "the daemon's end")
    assert drained(host) == "srv RUNNING STOPPED\n"
