import pytest

from hacore.store.etcd import EtcdStore


@pytest.fixture
async def client():
    """Makes etcd clients, and closes them afterwards."""
    opened = []

    def open_one(config):
        opened.append(EtcdStore(config))
        return opened[-1]

    yield open_one
    for store in opened:
        await store.close()
