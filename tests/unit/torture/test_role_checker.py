from tests.torture.cluster import ADDRESS, ROLE
from tests.torture.outages import Cause, Copy, Kind
from tests.torture.outages.reach import Spans
from tests.torture.role_checker import verdicts


def copy(resource, node, first, last):
    return Copy(resource, node, first, last, "alive")


def test_an_address_may_stay_behind_only_on_a_node_that_has_not_heard_of_the_arming():
    copies, disarmed = [copy(ADDRESS, "a", 0, 110), copy(ROLE, "b", 100, 200)], [Cause(Kind.DISARMED, 50, 90, ["a"])]

    def findings(away, causes):
        return len(list(verdicts(copies, [], {"a": Spans([(away, 110)])}, causes)))

    assert (findings(89, disarmed), findings(95, disarmed), findings(89, [])) == (0, 1, 1)
