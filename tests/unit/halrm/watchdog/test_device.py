"""The verdicts on devices that QEMU does not have. tests/system runs the real ones."""

import pytest

from halrm.watchdog import ipmi
from halrm.watchdog.device import ALARMONLY, MAGICCLOSE, ioctl_number, unsafe
from halrm.watchdog.diagnose import asks_for_noboot


def test_refuses_a_device_that_a_crash_would_disarm_or_that_only_raises_an_alarm():
    assert "no magic close" in unsafe("dog", 0, nowayout=False, soft_noboot=False)
    assert "alarm" in unsafe("dog", MAGICCLOSE | ALARMONLY, nowayout=True, soft_noboot=False)
    assert unsafe("dog", 0, nowayout=True, soft_noboot=False) is None
    assert unsafe("dog", MAGICCLOSE, nowayout=False, soft_noboot=False) is None


def test_ipmi_watchdog_must_reset_or_power_off():
    assert [ipmi.unsafe_action(action) for action in ("reset", "power_cycle", "power_off")] == [None] * 3
    assert "resets nothing" in ipmi.unsafe_action("none")
    assert "cannot be read" in ipmi.unsafe_action("")


@pytest.mark.parametrize(("machine", "get_timeout"), [("x86_64", 0x80045707), ("ppc64le", 0x40045707)])
def test_ioctl_numbers_follow_the_architecture(machine, get_timeout):
    assert ioctl_number(machine, 7, 4) == get_timeout
    assert ioctl_number(machine, 6, 4, writes=True) == 0xC0045706


def test_soft_noboot_is_taken_from_the_latest_load_or_else_from_the_settings():
    loaded = "6,1,2,-;softdog: initialized. soft_noboot={} soft_margin=60 sec\n".format
    option = "options softdog soft_margin=9 soft_noboot=1"
    assert asks_for_noboot(loaded(0) + loaded(1), "", "")
    assert not asks_for_noboot(loaded(1) + loaded(0), "", option)
    assert asks_for_noboot("", "quiet softdog.soft_noboot=1", "")
    assert asks_for_noboot("", "", option)
    assert asks_for_noboot("", "", "options softdog \\\n  soft_noboot=1")
    assert not asks_for_noboot("", "softdog.soft_noboot=0x0", "")
    assert not asks_for_noboot("", "", f"# {option}")
