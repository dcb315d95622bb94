"""docs/watchdog.md, word for word, on an emulated machine that has joined with a device and then loses it."""

import pytest

from tests.system.cluster import join, lab_cluster, seat
from tests.system.manual import block_in, hand_out_package
from tests.system.nspawn import wait_for
from tests.system.virtual import BMC, VirtualLab

PAGE = "docs/watchdog.md"
CONFIG = """
[cluster]
lock_timeout = "20s"

[resources.job]
type = "process"
command = ["sleep", "infinity"]

[rules.there]
type = "node-affinity"
resources = ["job"]
nodes = ["machine"]
strict = false
"""


@pytest.fixture(scope="module")
def cluster():
    with lab_cluster(["node1", "node2", "machine"], VirtualLab, virtual=["machine"]) as made:
        hand_out_package(made.lab)
        for host in made.nodes:
            host.run("dpkg --install hacrm_*.deb")
        made.hactl("init", "--output-dir=/shared", *map(seat, made.nodes))
        for host in made.nodes[:2]:
            join(host)
        made.lab["machine"].run("hactl join /shared/machine.bundle --timeout=5m")
        made.wait_online()
        made.apply(CONFIG)
        yield made


def commands_for(driver):
    softdog = block_in(PAGE, "## Choosing one", "sh")
    if driver == "softdog":
        return softdog
    # The page says to load it at boot "as above".
    return block_in(PAGE, "### ipmi_watchdog", "sh") + softdog.replace("softdog", driver)


@pytest.mark.parametrize(("driver", "hardware"), [("softdog", []), ("ipmi_watchdog", BMC)])
def test_the_driver_is_taken_at_once_and_after_a_boot_and_resets_the_host(cluster, driver, hardware):
    host = cluster.lab["machine"]
    host.run("rm -rf /etc/systemd/system/halrm-watchdog.service.d")
    host.shut_down()
    host.hardware = hardware
    host.power_on()
    wait_for(lambda: "there is no watchdog at" in cluster.hactl("status", check=False).stdout, "the refusal")
    cluster.wait_started("job", away_from=host)

    host.run(commands_for(driver))
    cluster.wait_started("job", on=host)
    host.reboot()
    cluster.wait_started("job", on=host)
    host.run(["test", "-d", f"/sys/module/{driver}"])

    host.run(block_in(PAGE, "## Trying it", "sh"))
    cluster.wait_started("job", away_from=host)
    assert not host.powered
    assert "reboot: Restarting system" not in host.console or "softdog: Initiating system reboot" in host.console
    host.power_on()
    cluster.wait_started("job", on=host)
