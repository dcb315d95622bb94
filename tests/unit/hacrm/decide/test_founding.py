from msgspec.structs import replace

from hacore.records import keys
from hacore.store.base import HasValue
from hacrm.decide import commits
from hacrm.decide.cluster.directive import review_cluster
from hacrm.decide.cluster.hold import holding_back
from hacrm.decide.commits import Commit
from hacrm.decide.draft import Draft
from hacrm.decide.round import Decider
from tests.unit.simulated import DB, HOSTS, Cluster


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


def test_a_cold_start_waits_for_the_other_nodes_although_its_decision_is_cut_short(monkeypatch):
    real, cuts = Decider.decide, []

    def decide(self, facts):
        decision = real(self, facts)
        joins = any(event.kind == "node-online" for commit in decision.commits for event in commit.events)
        if cuts or not joins:
            return decision
        cuts.append(len(decision.commits))
        refused = Commit((HasValue(keys.LEADER, b"another"),), decision.commits[1].writes, ())
        return replace(decision, commits=[decision.commits[0], refused])

    with Cluster(f"[cluster]\njoin_wait = 60\n{DB}") as cluster:
        cluster.boot()
        cluster.do(wait=60)
        cluster.do(*(f"power {host} off" for host in HOSTS))
        monkeypatch.setattr(commits, "ROOM", 1)
        monkeypatch.setattr(Decider, "decide", decide)
        cluster.do("power alpha on", "power beta on", wait=45)
        assert cuts and not cluster.running()
        assert "waiting for the other nodes to join" in cluster.hactl("status")
        cluster.do(wait=60)
        assert "db" in cluster.running()


def test_a_new_cluster_whose_nodes_are_all_online_says_why_it_still_waits():
    with Cluster(f"[cluster]\njoin_wait = 60\n{DB}") as cluster:
        cluster.boot()
        assert {node.state for node in cluster.status().nodes.values()} == {"online"}
        assert "the cluster is new, and allows 1m for more nodes to join" in cluster.hactl("status")
