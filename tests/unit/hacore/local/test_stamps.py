import pytest

from hacore.local.stamps import Ownership, Stamp, judge


@pytest.mark.parametrize(
    ("found", "verdict"),
    [
        (Stamp("here", "me"), Ownership.OURS),
        (None, Ownership.NOT_OURS),
        (Stamp("there", "me"), Ownership.OTHER_CLUSTER),
        (Stamp("there", "gone"), Ownership.OTHER_CLUSTER),
        (Stamp("here", "neighbour"), Ownership.DUPLICATE),
        (Stamp("here", "gone"), Ownership.STALE),
    ],
)
def test_verdicts(found, verdict):
    assert judge(found, Stamp("here", "me"), {"neighbour"}) is verdict
