"""Pacemaker's configuration, and for its scheduler a status in which everything runs."""

from hashlib import md5
from xml.etree.ElementTree import Element, SubElement, tostring

from hacore.config.model import Affinity, NodeAffinity

FEATURE_SET = "3.16.1"
NO_PARAMETERS = md5(b" <parameters/>\n").hexdigest()  # with another digest, every resource would be restarted


class Cib:
    def __init__(self, nodes, properties):
        versions = {"validate-with": "pacemaker-3.9", "crm_feature_set": FEATURE_SET}
        self.root = Element("cib", versions, admin_epoch="0", epoch="1", num_updates="0")
        self._ids = 0
        configuration = SubElement(self.root, "configuration")
        self._pairs(SubElement(configuration, "crm_config"), "cluster_property_set", properties)
        listed = SubElement(configuration, "nodes")
        self.nodes = {name: SubElement(listed, "node", id=str(n), uname=name) for n, name in enumerate(nodes, 1)}
        self._resources = SubElement(configuration, "resources")
        self._constraints = SubElement(configuration, "constraints")
        self._pairs(SubElement(configuration, "rsc_defaults"), "meta_attributes", {"resource-stickiness": 1})
        self._status = SubElement(self.root, "status")

    def text(self):
        return tostring(self.root, "unicode")

    def resource(self, name, agent, parameters=None, monitor=None, priority=0):
        primitive = SubElement(self._resources, "primitive", agent, id=name)
        if parameters:
            self._pairs(primitive, "instance_attributes", parameters)
        if priority:
            self._pairs(primitive, "meta_attributes", {"priority": priority})
        if monitor:
            self._add(SubElement(primitive, "operations"), "op", name="monitor", interval=f"{monitor}s", timeout="20s")
        return primitive

    def prefer(self, name, node):
        self._add(self._constraints, "rsc_location", rsc=name, node=node, score="100")

    def colocate(self, name, other, score):
        self._add(self._constraints, "rsc_colocation", rsc=name, score=score, **{"with-rsc": other})

    def running(self, placement, agent):
        """Every node is up, and each resource has been started where `placement` says."""
        self.root.attrib |= {"have-quorum": "1", "dc-uuid": "1"}
        member = {"in_ccm": "true", "crmd": "online", "join": "member", "expected": "member"}
        histories = {}
        for name, node in self.nodes.items():
            state = SubElement(self._status, "node_state", node.attrib | member)
            histories[name] = SubElement(SubElement(state, "lrm", id=node.get("id")), "lrm_resources")
        for call, (name, node) in enumerate(placement.items(), 1):
            key = f"{call}:1:0:00000000-0000-0000-0000-000000000000"
            start = {"operation": "start", "interval": "0", "call-id": str(call), "rc-code": "0", "op-status": "0"}
            start |= {"transition-key": key, "transition-magic": f"0:0;{key}", "op-digest": NO_PARAMETERS}
            history = SubElement(histories[node], "lrm_resource", agent, id=name)
            SubElement(history, "lrm_rsc_op", start, id=f"{name}_last_0", crm_feature_set=FEATURE_SET)

    def lose(self, node):
        state = self._status.find(f"node_state[@uname='{node}']")
        state.attrib |= {"in_ccm": "false", "crmd": "offline", "join": "down"}

    def _add(self, parent, tag, **attributes):
        self._ids += 1
        return SubElement(parent, tag, attributes, id=f"id{self._ids}")

    def _pairs(self, parent, tag, values):
        pairs = self._add(parent, tag)
        for name, value in values.items():
            self._add(pairs, "nvpair", name=name, value=str(value))


def after_loss(problem, node):
    """A placement problem's resources and rules, with one node just lost. It leaves out capacities and monitors."""
    agent = {"class": "ocf", "provider": "pacemaker", "type": "Dummy"}
    cib = Cib([node.name for node in problem.node_infos], {"enable-startup-probes": "false"})
    cib.resource("fence", {"class": "stonith", "type": "fence_bench"})
    for item in problem.workloads:
        cib.resource(item.name, agent)
    for rule in problem.rules.values():
        for number, name in enumerate(rule.resources):
            if isinstance(rule, NodeAffinity):
                cib.prefer(name, *rule.nodes)
                continue
            for earlier in rule.resources[:number]:
                cib.colocate(name, earlier, "INFINITY" if rule.affinity is Affinity.POSITIVE else "-INFINITY")
    cib.running({item.name: item.node for item in problem.workloads}, agent)
    cib.lose(node)
    return cib.text()
