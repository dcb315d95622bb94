import pytest

from hactl.importers.proxmox.convert import convert
from tests.unit.hacore.config.configs import process, warnings_of


def chain(timeout):
    return process("db", f'stop_timeout = "{timeout}"') + process("app", f'stop_timeout = "{timeout}"\nafter = ["db"]')


@pytest.mark.parametrize(("timeout", "stops", "fitting"), [("1h", "1m", "24m"), ("20m", "5m", "16m")])
def test_a_drain_that_does_not_fit_is_warned_of_and_the_fix_fits(timeout, stops, fitting):
    (warning,) = warnings_of(f'[cluster]\nshutdown_timeout = "{timeout}"\n{chain(stops)}')
    assert "cluster.toml:2" in warning
    assert "cluster.shutdown_timeout" in warning
    assert f'write "{fitting}"' in warning
    assert warnings_of(f'[cluster]\nshutdown_timeout = "{fitting}"\n{chain(stops)}') == []


def test_stops_that_do_not_fit_are_warned_of_once_for_their_chain():
    drain, stops = sorted(warnings_of(chain("15m")), key=lambda warning: "resources." in warning)
    assert "a drain may get only 2m" in drain
    assert "resources.app.stop_timeout" in stops


def test_what_the_proxmox_import_writes_fits():
    assert warnings_of(convert({"resources.cfg": "vm: 100\n\nct: 101\n"}).toml()) == []
