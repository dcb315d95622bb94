"""Units whose stop is not among the jobs of a shutdown, and that the node still has to stop as it drains."""

import pytest

from tests.system.nspawn import Lab
from tests.system.test_agent_host import STAND_IN, restart_agent
from tests.system.units import install, managed

EARLY = "[Unit] | DefaultDependencies=no"


@pytest.fixture(scope="module")
def lab():
    with Lab(["node1"]) as lab:
        lab.hosts[0].write("/etc/systemd/system/halrm.service", STAND_IN)
        yield lab


@pytest.fixture
def host(lab):
    lab.hosts[0].power_on()
    return lab.hosts[0]


def test_a_mount_that_is_busy_at_first_is_tried_again(host):
    until_it_fails = "until journalctl -b -u srv.mount | grep -q busy; do sleep 0.1; done"
    install(host, {"srv.mount": "[Mount] | What=tmpfs | Where=/srv | Type=tmpfs"})
    restart_agent(host).start(managed("srv.mount"), 1)
    host.run(f"systemd-run -p DefaultDependencies=no -p Type=exec env --chdir=/srv sh -c '{until_it_fails}'")
    host.shut_down()
    assert "target is busy" in host.journal("--unit=srv.mount")
    assert (host.lab.shared / "node1.drained").read_text() == "srv RUNNING STOPPED\n"


@pytest.mark.parametrize("part", [EARLY, "[Unit]"])
def test_a_unit_that_a_shutdown_would_leave_running_is_stopped_after_its_part(host, part):
    def service(name):
        return f"[Service] | ExecStart=sleep 300 | ExecStop=sh -c 'echo {name} >> /shared/order'"

    host.run("rm -f /shared/order")
    install(
        host,
        {
            "a.service": f"{EARLY} | Wants=b.service | {service('a')}",
            "b.service": f"{part} | PartOf=a.service | After=a.service | {service('b')}",
        },
    )
    restart_agent(host).start(managed("a.service"), 1)
    host.shut_down()
    assert (host.lab.shared / "node1.drained").read_text() == "a RUNNING STOPPED\n"
    assert (host.lab.shared / "order").read_text() == "b\na\n"
