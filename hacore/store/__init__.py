"""The store's interface and its back ends."""
