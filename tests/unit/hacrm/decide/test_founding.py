from msgspec.structs import replace

from hacrm.decide.cluster.directive import review_cluster
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.draft import Draft
from tests.unit.simulated import Cluster


def test_the_wait_for_founders_ends_although_only_the_nodes_of_its_first_decision_were_committed():
    with Cluster() as cluster:
        cluster.boot()
        state = cluster.state()
    state.manager_state = replace(state.manager_state, founding=True, join_until=None)
    draft = Draft(state, 100.0)
    review_cluster(draft)
    assert holding_back(draft)
    draft.now += draft.settings.join_wait
    review_cluster(draft)
    assert not holding_back(draft)
