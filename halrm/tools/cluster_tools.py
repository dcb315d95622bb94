"""`crm_node`, `crm_mon` and `crm_resource`. Of the resources, they know only the caller's own."""

import os
from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

from hacore.cluster.attributes import ban_name
from hacore.cluster.state import State
from hacore.config.replicas import replica_name, role_name
from hacore.records import keys
from hacore.records.attributes import Scope
from hacore.records.nodes import NodeState
from hacore.records.orders import Status
from halrm.tools.call import Call, Exit, Refusal, last_of

_MEMBERSHIP = (keys.ENROLMENTS, keys.LOCKS, keys.NODES)
_FAILED = (Status.FAILED, Status.STOP_FAILED)


class Copy(NamedTuple):
    node: str
    promoted: bool
    failed: bool


async def crm_node(call: Call) -> str:
    actions = ("name", "cluster-id", "quorum", "partition", "list")
    action = last_of(call.flags("n name", "i cluster-id", "q quorum", "p partition", "l list", "Q quiet"), *actions)
    if action is None:
        raise Refusal(Exit.USAGE, "give one of -n, -i, -q, -p and -l")
    if action == "name":
        # An agent without replicas may have named files after the host, when there were no stand-ins.
        return f"{call.node if call.replicated else os.uname().nodename}\n"
    if action == "cluster-id":
        return f"{_number(call.node)}\n"
    await call.knowledge.refresh(*_MEMBERSHIP)
    if action == "quorum":
        return "0\n" if call.knowledge.store_away else "1\n"
    call.require(keys.NODES)
    state = call.knowledge.state
    if action == "partition":
        return " ".join(node for node in sorted(state.enrolments) if _online(state, node)) + "\n"
    return "".join(
        f"{_number(node)} {node} {'member' if _online(state, node) else 'lost'}\n" for node in sorted(state.enrolments)
    )


async def crm_mon(call: Call) -> str:
    flags = call.flags("1 one-shot", "X as-xml", "output-as=", "r inactive")
    if "as-xml" not in flags and flags.get("output-as") != "xml":
        raise Refusal(Exit.USAGE, "hacrm's stand-in supports only --output-as=xml")
    return "".join(f"{line}\n" for line in _xml(call, await _copies(call)))


async def crm_resource(call: Call) -> str:
    flags = call.flags(
        *("r resource=", "N H node host-uname=", "W locate", "B ban", "U clear", "Q q quiet", "m meta"),
        *("z utilization", "g get-parameter=", "p set-parameter=", "v parameter-value=", "d delete-parameter="),
    )
    if not call.resource or call.without_number(flags.get("resource", "")) != call.instance:
        raise Refusal(Exit.USAGE, "hacrm's stand-in supports only the agent's own resource, named by --resource")
    action = last_of(flags, "locate", "ban", "clear", "get-parameter", "set-parameter", "delete-parameter")
    if action == "locate":
        return "".join(_location(call, each, quiet="quiet" in flags) for each in await _copies(call))
    if action in ("ban", "clear"):
        table = await call.table(Scope.NODE, flags.get("node"))
        call.outbox.put(table, ban_name(call.resource), call.attribute("true") if action == "ban" else None)
        return ""
    if action is not None and "utilization" in flags:
        return ""  # A resource's size is what the config says.
    if action == "get-parameter" and "meta" in flags:
        if (value := call.variables.get(f"OCF_RESKEY_CRM_meta_{flags[action].replace('-', '_')}")) is None:
            raise Refusal(Exit.NO_SUCH, f"{call.instance} has no meta attribute {flags[action]}")
        return f"{value}\n"
    raise Refusal(Exit.USAGE, "hacrm's stand-in supports only --locate, --ban, --clear, --utilization and --meta -g")


async def _copies(call: Call) -> list[Copy]:
    """Goes by the nodes' reports, which show a promotion before the manager has acted on it."""
    knowledge, name = call.knowledge, call.resource
    await knowledge.refresh(*_MEMBERSHIP)
    call.require(keys.NODES)
    epochs = {node: lock.epoch for node, lock in sorted(knowledge.state.locks.items()) if not lock.ended}
    prefixes = [f"{keys.REPORTS}{node}/{name}" for node in epochs if name]
    await knowledge.refresh(*prefixes)
    for prefix in prefixes:
        call.require(prefix)

    def status(resource: str, node: str) -> Status | None:
        report = knowledge.state.reports.get(resource, {}).get(node)
        return report.status if report is not None and report.epoch == epochs[node] else None

    copies = []
    for node in epochs:
        own, role = status(replica_name(name, node) if call.replicated else name, node), status(role_name(name), node)
        if own in (Status.RUNNING, *_FAILED):
            copies.append(Copy(node, role in (Status.RUNNING, *_FAILED), own in _FAILED or role in _FAILED))
    return copies


def _location(call: Call, copy: Copy, *, quiet: bool) -> str:
    if quiet:
        return f"{copy.node}\n"
    return f"resource {call.instance} is running on: {copy.node}{' Promoted' if copy.promoted else ''}\n"


def _xml(call: Call, copies: list[Copy]) -> Iterator[str]:
    """Agents search this with grep, so each element has its own line, and the order of its attributes matters."""
    state = call.knowledge.state
    yield '<pacemaker-result api-version="2.25" request="crm_mon">'
    yield "  <nodes>"
    for node in sorted(state.enrolments):
        online, lock = _online(state, node), state.locks.get(node)
        unclean = not online and lock is not None and not lock.ended
        yield f'    <node {_fields(name=node, id=_number(node), online=online, unclean=unclean)} type="member"/>'
    yield "  </nodes>"
    yield "  <resources>"
    agent = f"ocf:{call.variables.get('OCF_RESOURCE_PROVIDER', '')}:{call.variables.get('OCF_RESOURCE_TYPE', '')}"
    plain = "Unpromoted" if "OCF_RESKEY_CRM_meta_promoted_max" in call.variables else "Started"
    for copy in copies:
        what = _fields(id=call.instance, resource_agent=agent, role="Promoted" if copy.promoted else plain)
        yield f"    <resource {what} {_fields(active=True, orphaned=False, failed=copy.failed, nodes_running_on=1)}>"
        yield f"      <node {_fields(name=copy.node, id=_number(copy.node), cached=True)}/>"
        yield "    </resource>"
    yield "  </resources>"
    yield '  <status code="0" message="OK"/>'
    yield "</pacemaker-result>"


def _fields(**values: object) -> str:
    from html import escape  # It loads a large table, and few agents ask for XML.

    texts = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in values.items()}
    return " ".join(f'{name}="{escape(text)}"' for name, text in texts.items())


def _online(state: State, node: str) -> bool:
    lock, record = state.locks.get(node), state.nodes.get(node)
    if lock is None or lock.ended:
        return False
    return record is None or record.epoch != lock.epoch or record.state is not NodeState.UNKNOWN


def _number(node: str) -> int:
    """Agents make keys for disks of a node's number, so it must not change when other nodes come and go."""
    return crc32(node.encode()) & 0x7FFFFFFF or 1
