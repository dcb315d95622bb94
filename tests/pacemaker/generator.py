"""Makes up small CIBs that Pacemaker's schema accepts. Their constraints may well conflict."""

from itertools import count
from random import Random
from xml.etree import ElementTree

SCORES = ["INFINITY"] * 3 + ["-INFINITY"] * 3 + ["100", "-50"]


def random_cib(seed):
    root = _Maker(Random(seed)).root
    ElementTree.indent(root)
    return ElementTree.tostring(root)


class _Maker:
    def __init__(self, random):
        self._random, self._numbers = random, count(1)
        self._names = []  # A constraint may name these.
        self._cloned, self._promotable = set(), set()
        versions = {"validate-with": "pacemaker-3.7", "epoch": "1", "num_updates": "0", "admin_epoch": "0"}
        self.root = ElementTree.Element("cib", versions)
        configuration = ElementTree.SubElement(self.root, "configuration")
        options, nodes, self._resources, self._constraints = (
            ElementTree.SubElement(configuration, tag) for tag in ("crm_config", "nodes", "resources", "constraints")
        )
        self._nodes = [f"n{number}" for number in range(1, random.randint(2, 4) + 1)]
        self._sized, opt_in = self._chance(0.12), self._chance(0.12)
        values = {"symmetric-cluster": opt_in and "false", "placement-strategy": self._sized and "utilization"}
        self._pairs(options, "cluster_property_set", {"stonith-enabled": "false"} | values)
        for name in self._nodes:
            self._node(nodes, name)
        self._template = self._chance(0.15) and self._add(self._resources, "template", _agent("Dummy")).get("id")
        for _ in range(random.randint(2, 5)):
            random.choice([self._plain] * 4 + [self._group] * 2 + [self._clone] * 3)()
        self._tag = None
        if self._chance(0.15):
            tag = self._add(ElementTree.SubElement(configuration, "tags"), "tag")
            self._tag = tag.get("id")
            for name in random.sample(self._names, 2):
                self._add(tag, "obj_ref", {"id": name})
        for name in self._names if opt_in else ():
            for node in self._nodes:
                if self._chance(0.7):
                    self._add(self._constraints, "rsc_location", {"rsc": name, "node": node, "score": "0"})
        for _ in range(random.randint(1, 5)):
            random.choice([self._location, self._colocation, self._order])()
        if self._chance(0.2):
            defaults = {"resource-stickiness": random.choice(["1", "200", "INFINITY"])}
            self._pairs(ElementTree.SubElement(configuration, "rsc_defaults"), "meta_attributes", defaults)
        ElementTree.SubElement(self.root, "status")

    def _chance(self, share):
        return self._random.random() < share

    def _maybe(self, share, *values):
        return self._chance(share) and self._random.choice(values)

    def _add(self, parent, tag, attributes=None):
        """A false value leaves its attribute out."""
        attributes = {"id": f"{tag.removeprefix('rsc_')[:5]}{next(self._numbers)}"} | (attributes or {})
        return ElementTree.SubElement(parent, tag, {key: value for key, value in attributes.items() if value})

    def _pairs(self, parent, tag, values):
        if any(values.values()):
            pairs = self._add(parent, tag)
            for name, value in values.items():
                if value:
                    self._add(pairs, "nvpair", {"name": name, "value": value})

    def _node(self, parent, name):
        node = self._add(parent, "node", {"uname": name})
        values = {"zone": self._maybe(0.85, "a", "b"), "rank": self._maybe(0.8, "1", "2", "10")}
        self._pairs(node, "instance_attributes", values | {"standby": self._maybe(0.06, "on", "true", "off")})
        if self._sized:
            self._pairs(
                node, "utilization", {"cpu": self._maybe(0.9, "2", "4"), "memory": self._maybe(1, "2048", "4096")}
            )

    def _state(self):
        return {"target-role": self._maybe(0.06, "Stopped", "Started"), "is-managed": self._maybe(0.015, "false")}

    def _primitive(self, parent, kind="Dummy"):
        from_template = kind == "Dummy" and self._maybe(0.5, self._template)
        primitive = self._add(parent, "primitive", {"template": from_template} if from_template else _agent(kind))
        self._pairs(primitive, "meta_attributes", self._state())
        if self._sized:
            self._pairs(
                primitive, "utilization", {"cpu": self._maybe(0.6, "1", "2"), "memory": self._maybe(0.5, "1024")}
            )
        return primitive.get("id")

    def _plain(self):
        self._names.append(self._primitive(self._resources))

    def _group(self):
        group = self._add(self._resources, "group")
        self._pairs(group, "meta_attributes", self._state())
        members = [self._primitive(group) for _ in range(self._random.randint(1, 3))]
        self._names += [group.get("id"), *(member for member in members if self._chance(0.25))]

    def _clone(self):
        promotable = self._chance(0.5)
        clone = self._add(self._resources, "master" if promotable and self._chance(0.3) else "clone")
        meta = self._state() | {"clone-max": self._maybe(0.3, "1", "2", "3"), "interleave": self._maybe(0.5, "true")}
        if promotable:
            meta |= {"promotable": clone.tag == "clone" and "true"}
            meta["target-role"] = meta["target-role"] or self._maybe(0.1, "Promoted", "Unpromoted")
            self._promotable.add(clone.get("id"))
        self._pairs(clone, "meta_attributes", meta)
        size = self._random.choice([1, 1, 1, 2, 3])
        parent = clone if size == 1 else self._add(clone, "group")
        for _ in range(size):
            self._primitive(parent, "Stateful" if promotable else "Dummy")
        self._names.append(clone.get("id"))
        self._cloned.add(clone.get("id"))

    def _some(self, size):
        """Mostly, what comes earlier in the file is what the rest depends on, so that cycles are rare."""
        names = self._random.sample(self._names, min(size, len(self._names)))
        return names if self._chance(0.1) else sorted(names, key=self._names.index)

    def _or_many(self, name):
        return self._maybe(0.3, self._tag, self._template) or name

    def _role(self, name):
        return name in self._promotable and self._maybe(0.7, "Promoted", "Promoted", "Master", "Started", "Unpromoted")

    def _sets(self, constraint, names, options):
        while names:
            size = self._random.randint(1, 3)
            part, names = names[:size], names[size:]
            each = self._add(constraint, "resource_set", {"sequential": self._maybe(0.5, "false", "true")})
            if self._promotable.issuperset(part) and self._chance(0.6):
                each.attrib |= options
            if constraint.tag == "rsc_order" and each.get("sequential") == "false" and self._chance(0.2):
                each.set("require-all", "false")
            for name in part:
                self._add(each, "resource_ref", {"id": name})

    def _location(self):
        (name,), score = self._some(1), self._random.choice(SCORES)
        subject = {"rsc": self._or_many(name)}
        if self._chance(0.12):
            subject = {"rsc-pattern": self._random.choice(["^primi", "!^group", "[02468]$"])}
        role = subject.get("rsc") == name and self._role(name)
        if self._chance(0.5):
            place = {"node": self._random.choice(self._nodes), "score": score, "role": role}
            self._add(self._constraints, "rsc_location", subject | place)
            return
        constraint = self._add(self._constraints, "rsc_location", subject)
        options = {"score": score, "role": role != "Started" and role, "boolean-op": self._maybe(0.6, "or", "and")}
        rule = self._add(constraint, "rule", options)
        for _ in range(self._random.randint(1, 2)):
            attribute, operations, values = self._random.choice(
                [
                    ("#uname", ["eq", "ne"], self._nodes),
                    ("zone", ["eq", "ne", "defined", "not_defined"], ["a", "b", "A"]),
                    ("rank", ["lt", "lte", "gt", "gte", "eq"], ["1", "2", "5"]),
                    ("pingd", ["lt", "lte", "gt", "not_defined"], ["0", "1"]),
                ]
            )
            operation = self._random.choice(operations)
            value = "defined" not in operation and self._random.choice(values)
            self._add(rule, "expression", {"attribute": attribute, "operation": operation, "value": value})

    def _colocation(self):
        score = self._random.choice(["INFINITY"] * 3 + SCORES)
        if self._chance(0.25):
            constraint = self._add(self._constraints, "rsc_colocation", {"score": score})
            self._sets(constraint, self._some(self._random.randint(2, 4)), {"role": "Promoted"})
            return
        target, dependent = self._some(2)
        options = {"rsc": self._or_many(dependent), "with-rsc": target, "score": score}
        if options["rsc"] == dependent:
            attribute = self._cloned.isdisjoint((target, dependent)) and self._maybe(0.15, "zone")
            options |= {"rsc-role": self._role(dependent), "node-attribute": attribute}
        self._add(self._constraints, "rsc_colocation", options | {"with-rsc-role": self._role(target)})

    def _order(self):
        options = {"kind": self._maybe(0.4, "Mandatory", "Optional"), "symmetrical": self._maybe(0.15, "false")}
        if self._chance(0.25):
            constraint = self._add(self._constraints, "rsc_order", options)
            self._sets(constraint, self._some(self._random.randint(2, 4)), {"action": "promote"})
            return
        first, then = self._some(2)
        actions = [(name in self._promotable and self._maybe(0.6, "promote")) or "start" for name in (first, then)]
        if self._chance(0.06):
            actions = ["stop", self._random.choice(["start", "stop"])]
        options |= {"first": first, "then": then if actions[1] == "promote" else self._or_many(then)}
        self._add(self._constraints, "rsc_order", options | {"first-action": actions[0], "then-action": actions[1]})


def _agent(kind):
    return {"class": "ocf", "provider": "pacemaker", "type": kind}
