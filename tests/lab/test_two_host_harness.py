"""The lab's BMCs do what real ones would, as seen by a fence agent on the other host."""

import pytest

from tests.lab.bmc import PASSWORD
from tests.lab.host import wait_until


def fence(lab, target, action, password=PASSWORD, **more):
    """Returns the agent's exit status."""
    device = target.bmc.device(lab.password_file)
    values = {**device["params"], "password": password, "action": action, **more}
    return lab.other(target).run(device["agent"], input="".join(f"{k}={v}\n" for k, v in values.items())).returncode


@pytest.mark.parametrize("ipmi", [False, True])
def test_a_bmc_switches_its_host_across_a_cut_cable(lab, ipmi):
    lab = lab(two_hosts=True, ipmi=ipmi, boot_time=0.1)
    for host in lab.hosts:
        del host.services["hacrm"], host.services["halrm"]
        host.power_on()
    target, impatient = lab.hosts[1], {"power_timeout" if ipmi else "timeout": 1}
    lab.isolate(target)

    target.bmc.set_password("another")
    assert fence(lab, target, "off") == 1
    target.bmc.die()
    assert fence(lab, target, "off", "another", **impatient) == 1
    assert target.on
    target.bmc.revive()

    assert fence(lab, target, "off", "another") == 0
    assert not target.on
    assert fence(lab, target, "status", "another") == 2
    assert fence(lab, target, "on", "another") == 0
    wait_until(lambda: target.on and target.pid("systemd"), "it to boot")
    assert target.bmc.switched == ["off", "on"]
