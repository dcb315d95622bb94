"""The production store: etcd, through its JSON gateway."""

from hacore.store.etcd.members import Member, MemberStatus
from hacore.store.etcd.store import EtcdStore

__all__ = ["EtcdStore", "Member", "MemberStatus"]
