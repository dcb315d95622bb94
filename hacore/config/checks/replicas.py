"""What may be replicated, and what a rule can say of replicas and of a role."""

from collections.abc import Mapping
from typing import Any

from hacore.config.checks.addresses import ADDRESS_AGENTS
from hacore.config.mistakes import Findings, Path
from hacore.config.model import Affinity, Config, Ip, NodeAffinity, Ocf, Resource, ResourceAffinity, Stack, Vm
from hacore.config.replicas import configured_name, is_postgres, role_name


def check_replicas(config: Config, written: Mapping[str, Any], found: Findings) -> None:
    for name, resource in config.resources.items():
        if resource.replicas or resource.primary or not resource.exclusive:
            _check_resource(resource, ("resources", name), "replicas" in written["resources"][name], found)
    for name, group in config.groups.items():
        for member, template in group.members.items():
            _check_resource(template, ("groups", name, "members", member), False, found)
    if not (replicated := {name: each for name, each in config.resources.items() if each.replicas}):
        return
    rules = {name: rule for name, rule in config.rules.items() if rule.enabled}
    confined = {
        each for rule in rules.values() if isinstance(rule, NodeAffinity) and rule.strict for each in rule.resources
    }
    for name, rule in rules.items():
        if isinstance(rule, Stack) or not any(configured_name(each) in replicated for each in rule.resources):
            continue
        if isinstance(rule, NodeAffinity):
            _check_preference(("rules", name), rule, replicated, found)
        elif rule.affinity is Affinity.POSITIVE:
            _check_together(("rules", name), rule, replicated, found)
        else:
            _check_apart(("rules", name), rule, replicated, confined, found)


def _check_resource(resource: Resource, path: Path, says_replicas: bool, found: Findings) -> None:
    run = resource.run
    if (resource.replicas or resource.primary) and _is_address(resource):
        fix = 'remove this key; to keep the address with a replica, write beside = ["NAME"] or ["NAME/primary"]'
        found.error((*path, "replicas" if resource.replicas else "primary"), "an address is on one node at a time", fix)
    elif (resource.replicas or resource.primary) and isinstance(run, Vm):
        fix = "remove this key; for several guests from one template, use a group"
        found.error((*path, "replicas" if resource.replicas else "primary"), "a guest runs on one node at a time", fix)
    elif isinstance(run, Vm) and not resource.exclusive:
        found.error((*path, "exclusive"), "a second copy of a guest would ruin its disks", "remove this key")
    elif resource.primary:
        if not says_replicas and not is_postgres(resource):
            message = "a primary is one of several replicas, and this resource has none"
            found.error((*path, "primary"), message, 'add replicas = "all"')
        if resource.primary.by_agent and not isinstance(run, Ocf):
            fix = "give the commands, as in primary = { promote = [...], demote = [...], is_primary = [...] }"
            found.error((*path, "primary"), "only an OCF agent knows by itself how to promote", fix)


def _is_address(resource: Resource) -> bool:
    """An address on the loopback link is not announced, so every node may have it."""
    run = resource.run
    by_agent = isinstance(run, Ocf) and run.agent in ADDRESS_AGENTS and run.params.get("nic") != "lo"
    return by_agent or isinstance(run, Ip)


def _check_preference(path: Path, rule: NodeAffinity, replicated: Mapping[str, Resource], found: Findings) -> None:
    resource = replicated.get(rule.resources[0])
    if resource and resource.replicas == "all" and not rule.strict and len(rule.resources) == 1:
        message = f"{resource.name} runs on every node that it may, so a preference does nothing"
        fix = f'to prefer a node for the primary, name "{role_name(resource.name)}"' if resource.primary else ""
        found.warn((*path, "strict"), message, fix or "to keep it off the other nodes, set strict = true")


def _check_together(path: Path, rule: ResourceAffinity, replicated: Mapping[str, Resource], found: Findings) -> None:
    for place, name in enumerate(rule.resources):
        if name in replicated:
            message = f"{name} has replicas on several nodes, so it cannot be kept in one place"
        elif configured_name(name) in replicated and rule.strict and not rule.topology:
            message = f"{name} goes where the data is, and a rule that ties others to it could hold it back"
        else:
            continue
        fix = f'take it out of the rule, and write beside = ["{name}"] in what is to run with it'
        found.error((*path, "resources", place), message, fix)


def _check_apart(
    path: Path, rule: ResourceAffinity, replicated: Mapping[str, Resource], confined: set[str], found: Findings
) -> None:
    for place, name in enumerate(rule.resources):
        if (resource := replicated.get(name)) is None:
            continue
        role = f', or name "{role_name(name)}" to keep apart from the primary only' if resource.primary else ""
        if rule.topology and len(rule.resources) > 1:
            message = f"this would also keep the replicas of {name} apart by {rule.topology} from each other"
            found.error((*path, "resources", place), message, f"choose their nodes with a node-affinity rule{role}")
        elif rule.topology and not (rule.strict and isinstance(resource.replicas, int)):
            message = f"only a strict rule can spread replicas by {rule.topology}, and only a number of them"
            found.error((*path, "resources", place), message, f"set strict = true, and give {name} replicas = 2 or so")
        elif rule.strict and resource.replicas == "all" and name not in confined and len(rule.resources) > 1:
            message = f"{name} runs on every node, so no node is apart from it"
            fix = f"keep it to some nodes with a strict node-affinity rule, or give it a number of replicas{role}"
            found.error((*path, "resources", place), message, fix)
