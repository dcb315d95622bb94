import errno
import os
import signal

import pytest

from hactl.cli.failure import Failure
from hactl.setup import preflight, units
from halrm.requirements import unmet


def raising(error):
    def call(*_, **__):
        raise error

    return call


def test_this_python_will_do():
    assert unmet() is None


@pytest.mark.parametrize(("module", "name"), [(os, "pidfd_open"), (signal, "pidfd_send_signal")])
def test_a_python_without_a_function_is_named_with_the_fix(monkeypatch, module, name):
    monkeypatch.delattr(module, name)
    with pytest.raises(Failure, match=f"built without {module.__name__}.{name}.*distribution's own Python"):
        preflight.check_versions()


def test_a_python_that_cannot_spawn_a_session_is_refused(monkeypatch):
    monkeypatch.setattr(os, "posix_spawn", raising(NotImplementedError()))
    assert "setsid" in unmet()


def test_an_old_kernel_is_refused(monkeypatch):
    monkeypatch.setattr(os, "pidfd_open", raising(OSError(errno.ENOSYS, "Function not implemented")))
    assert "Linux 5.3" in unmet()


def test_a_shortage_of_descriptors_is_no_reason_to_stay_down(monkeypatch):
    monkeypatch.setattr(os, "pidfd_open", raising(OSError(errno.ENFILE, "Too many open files in system")))
    assert unmet() is None


def test_join_needs_systemd_248(monkeypatch):
    monkeypatch.setattr(units, "systemctl", lambda *_: "v248.3-1.fc34")
    preflight.check_versions()
    monkeypatch.setattr(units, "systemctl", lambda *_: "247.3-7+deb11u5")
    with pytest.raises(Failure, match="has systemd 247, and hacrm needs 248"):
        preflight.check_versions()
