import pytest

from halrm.executor.monitor import SHORTEST_SHARED, TICK, pause_before_look

MOMENTS = [1000 + step / 100 for step in range(100)]


@pytest.mark.parametrize("interval", [SHORTEST_SHARED, 7.3, 10, 3600])
def test_looks_share_ticks_and_none_comes_late(interval):
    pauses = {now: pause_before_look(now, interval) for now in MOMENTS}
    assert all(interval - TICK <= pause <= interval for pause in pauses.values())
    assert len({round(now + pause, 6) for now, pause in pauses.items()}) <= 1 / TICK + 1


def test_a_short_interval_is_kept_exactly():
    assert {pause_before_look(now, 0.2) for now in MOMENTS} == {0.2}
