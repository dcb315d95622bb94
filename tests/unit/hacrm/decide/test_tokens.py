from hacore.cluster.state import State
from hacore.records.cluster import Identity, ManagerState
from hacrm.decide.cluster.generations import enter_generation
from hacrm.decide.draft import Draft
from hacrm.decide.facts import Facts
from halrm.executor.running import TOKENS_PER_ORDER

WALL = 1_800_000_000.0


def first_id(wall):
    draft = Draft(State(identity=Identity("uid", "generation", 2), manager_state=ManagerState()), 0.0)
    assert enter_generation(draft, Facts(0.0, wall, frozenset(), {}, {}, {}))
    return draft.manager_state.serial


def test_a_store_that_is_wiped_just_after_a_burst_of_orders_uses_no_id_again():
    assert first_id(WALL + 2) > first_id(WALL) + 1000


def test_a_token_fits_a_signed_64_bit_number_for_a_century():
    assert first_id(WALL + 100 * 366 * 86400) * TOKENS_PER_ORDER < 2**63
