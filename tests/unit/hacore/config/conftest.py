import pytest

from hacore.store.memory import MemoryStore
from tests.unit.hacore.config.hosts import host_in


@pytest.fixture
def store():
    return MemoryStore()


@pytest.fixture
def one(tmp_path, store):
    return host_in(tmp_path, "one", store)


@pytest.fixture
def two(tmp_path, store):
    return host_in(tmp_path, "two", store)
