"""Choose the back end that a host's config names. Only that one is imported."""

from hacore.config.node import NodeConfig
from hacore.store.base import Store


def connect(config: NodeConfig) -> Store:
    """Returns the store without doing any I/O. If it cannot be reached or opened, each call raises StoreError."""
    if config.store.path is not None:
        from hacore.store.sqlite import SqliteStore

        return SqliteStore(config.store.path, config.cluster)

    from hacore.store.etcd import EtcdStore

    return EtcdStore(config.store, config.cluster, own_member=config.two_hosts is not None)
