"""Everything under `live/`, decoded into tables."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hacore.cluster.catalog import Catalog, catalog_of
from hacore.config.model import Config
from hacore.records import keys
from hacore.records.attributes import Attributes
from hacore.records.cluster import ConfigHead, Directive, Identity, ManagerState
from hacore.records.codec import Damaged, decode, format_of
from hacore.records.groups import GroupRecord, Instance
from hacore.records.locks import Absences, Candidate, Leader, Lock, Return
from hacore.records.nodes import Clone, Enrolment, NodeRecord, Sizes, Usage
from hacore.records.orders import Order, ProbeRound, Report
from hacore.records.requests import Answer, Request
from hacore.records.resources import ResourceRecord
from hacore.records.store_format import StoreFormat
from hacore.store.base import Entry

# Each entry names the attribute of `State` and the record's type. For a single key, it also gives the value to use
# while the key is absent.
_SINGLES: dict[str, tuple[str, type, object]] = {
    keys.IDENTITY: ("identity", Identity, None),
    keys.CONFIG: ("head", ConfigHead, None),
    keys.DIRECTIVE: ("directive", Directive, Directive()),
    keys.LEADER: ("leader", Leader, None),
    keys.ABSENCES: ("absences", Absences, Absences()),
    keys.MANAGER_STATE: ("manager_state", ManagerState, ManagerState()),
    keys.CLUSTER_ATTRIBUTES: ("cluster_attributes", Attributes, Attributes()),
}
_TABLES: dict[str, tuple[str, type]] = {
    keys.LOCKS: ("locks", Lock),
    keys.REPORTS: ("reports", Report),
    keys.ORDERS: ("orders", Order),
    keys.RESOURCES: ("resources", ResourceRecord),
    keys.PROBE_ROUNDS: ("probe_rounds", ProbeRound),
    keys.USAGE: ("usage", Usage),
    keys.SIZES: ("sizes", Sizes),
    keys.NODES: ("nodes", NodeRecord),
    keys.ENROLMENTS: ("enrolments", Enrolment),
    keys.CANDIDATES: ("candidates", Candidate),
    keys.REQUESTS: ("requests", Request),
    keys.ANSWERS: ("answers", Answer),
    keys.RETURNS: ("returns", Return),
    keys.CLONES: ("clones", Clone),
    keys.GROUPS: ("groups", GroupRecord),
    keys.INSTANCES: ("instances", Instance),
    keys.BOOT_ATTRIBUTES: ("boot_attributes", Attributes),
    keys.NODE_ATTRIBUTES: ("node_attributes", Attributes),
}
_OF_A_NODE = (keys.ENROLMENTS, keys.LOCKS, keys.NODES)
_TABLE_PREFIX = re.compile("|".join(_TABLES))


@dataclass
class State:
    """One process's decoded copy of the store's live records, together with the config.

    Only `apply` and `use_config` change it. A record that cannot be read is treated as absent, and is listed in
    `damaged`.
    """

    identity: Identity | None = None
    head: ConfigHead | None = None
    directive: Directive = field(default_factory=Directive)
    leader: Leader | None = None
    absences: Absences = field(default_factory=Absences)
    manager_state: ManagerState = field(default_factory=ManagerState)

    locks: dict[str, Lock] = field(default_factory=dict)
    probe_rounds: dict[str, ProbeRound] = field(default_factory=dict)
    usage: dict[str, Usage] = field(default_factory=dict)
    sizes: dict[str, Sizes] = field(default_factory=dict)
    nodes: dict[str, NodeRecord] = field(default_factory=dict)
    enrolments: dict[str, Enrolment] = field(default_factory=dict)
    candidates: dict[str, Candidate] = field(default_factory=dict)
    requests: dict[str, Request] = field(default_factory=dict)
    answers: dict[str, Answer] = field(default_factory=dict)
    returns: dict[str, Return] = field(default_factory=dict)
    clones: dict[str, Clone] = field(default_factory=dict)
    groups: dict[str, GroupRecord] = field(default_factory=dict)
    instances: dict[str, Instance] = field(default_factory=dict)
    resources: dict[str, ResourceRecord] = field(default_factory=dict)
    orders: dict[str, dict[str, Order]] = field(default_factory=dict)  # Orders are keyed by resource, then by node.
    reports: dict[str, dict[str, Report]] = field(default_factory=dict)  # Reports are keyed in the same way.

    # A table may be left from an earlier boot or node, so read these through `hacore.cluster.attributes`.
    boot_attributes: dict[str, Attributes] = field(default_factory=dict)
    node_attributes: dict[str, Attributes] = field(default_factory=dict)
    cluster_attributes: Attributes = field(default_factory=Attributes)

    format: StoreFormat = field(default_factory=StoreFormat, compare=False)
    revisions: dict[str, int] = field(default_factory=dict)  # This maps each key to the revision of its last put.
    damaged: dict[str, str] = field(default_factory=dict)  # This maps each unreadable key to what is wrong with it.

    config: Config = field(default_factory=Config)
    config_head: ConfigHead | None = None  # `config` was loaded for this head, which may lag behind `head`.
    only_node: str | None = None  # A node's own catalog has its replicas, and no other node's.
    _catalog: Catalog | None = None

    @classmethod
    def of(cls, entries: Mapping[str, Entry]) -> "State":
        state = cls()
        for key in sorted(entries):
            state.apply(key, entries[key])
        return state

    @property
    def catalog(self) -> Catalog:
        if self._catalog is None:
            nodes = [self.only_node] if self.only_node else self.node_names()
            self._catalog = catalog_of(self.config, self.instances, nodes)
        return self._catalog

    def node_names(self) -> list[str]:
        """Any one of a node's records keeps it in the cluster, so that damage to another does not drop its replicas."""
        return sorted({*self.enrolments, *self.locks, *self.nodes})

    def use_config(self, head: ConfigHead | None, config: Config) -> None:
        self.config, self.config_head, self._catalog = config, head, None

    def apply(self, key: str, entry: Entry | None) -> None:
        self.damaged.pop(key, None)
        self.format.see(key, entry)
        if entry is None:
            self.revisions.pop(key, None)
        else:
            self.revisions[key] = entry.revision
        if key == keys.FORMAT and entry is not None and not format_of(entry.value):
            self.damaged[key] = "it names no format"
        if key in _SINGLES:
            attribute, kind, absent = _SINGLES[key]
            setattr(self, attribute, self._decode(key, entry, kind) or absent)
            return
        if found := _TABLE_PREFIX.match(key):
            attribute, kind = _TABLES[prefix := found[0]]
            self._put_in_table(prefix, getattr(self, attribute), key[len(prefix) :], self._decode(key, entry, kind))

    def _decode(self, key: str, entry: Entry | None, kind: type) -> object:
        try:
            return None if entry is None else decode(entry.value, kind)
        except Damaged as error:
            self.damaged[key] = str(error)
            return None

    def _put_in_table(self, prefix: str, table: dict[str, Any], name: str, record: object) -> None:
        if prefix in (keys.ORDERS, keys.REPORTS):
            node, _, name = name.partition("/")
            by_node = {each: old for each, old in table.get(name, {}).items() if each != node}
            record = (by_node if record is None else by_node | {node: record}) or None
        elif prefix == keys.INSTANCES:
            self._catalog = None
        elif prefix in _OF_A_NODE and (name in table) == (record is None) and self._catalog and self._catalog.replicas:
            self._catalog = None  # A node may have come or gone, and its replicas with it.
        if record is None:
            table.pop(name, None)
        else:
            table[name] = record
