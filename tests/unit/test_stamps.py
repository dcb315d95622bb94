import pytest

from hacore.stamps import Stamp, Verdict, judge


@pytest.mark.parametrize(
    ("found", "verdict"),
    [
        (Stamp("here", "me"), Verdict.OURS),
        (None, Verdict.NOT_OURS),
        (Stamp("there", "me"), Verdict.OTHER_CLUSTER),
        (Stamp("there", "gone"), Verdict.OTHER_CLUSTER),
        (Stamp("here", "neighbour"), Verdict.DUPLICATE),
        (Stamp("here", "gone"), Verdict.STALE),
    ],
)
def test_verdicts(found, verdict):
    assert judge(found, Stamp("here", "me"), {"neighbour"}) is verdict
