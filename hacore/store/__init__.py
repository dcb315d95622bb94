"""The key-value store: its interface, its limits, its back ends (etcd, SQLite, memory), and a mirror of a prefix."""
