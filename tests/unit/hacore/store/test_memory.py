import pytest

from hacore.store.base import Delete, Put, StoreError, StoreFull
from hacore.store.memory import Core


def test_history_is_bounded_and_a_gap_is_an_error():
    core = Core(history=3)
    revisions = [core.commit([], [Put("k", b"")]) for _ in range(5)]
    assert [batch.revision for batch in core.since("", revisions[1])] == revisions[2:]
    with pytest.raises(StoreError, match="compacted"):
        core.since("", revisions[0])


def test_a_full_store_takes_deletes_only():
    core = Core()
    core.commit([], [Put("k", b"")])
    core.full = True
    with pytest.raises(StoreFull):
        core.commit([], [Put("k", b"")])
    assert core.commit([], [Delete("k")])
