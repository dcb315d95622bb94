"""Reads the live cluster, and the config that `hactl apply` would commit from this host's files."""

from collections import defaultdict
from collections.abc import Iterator

from hacore.cluster.attributes import values_by_node
from hacore.cluster.state import State
from hacore.cluster.status import node_names
from hacore.config.distribution import stored
from hacore.config.distribution.changes import stamped
from hacore.config.distribution.local import Local, read_local
from hacore.config.distribution.refusals import ConfigRefused, refuse_reverting
from hacore.config.distribution.sync import FileState, file_state_of
from hacore.config.model import Config, Wanted
from hacore.config.reader import parse
from hacore.config.replicas import configured_name
from hacore.host.seams import Host
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged
from hacrm.decide.draft import Draft
from hacrm.decide.resource.probes import late_nodes, unsure_nodes
from hactl.cli.call import Call
from hactl.client.reading import read_state, with_retries
from hactl.commands.placement.arming import suppose_armed
from hactl.wording import listed


async def read_live(call: Call) -> tuple[State, Config, list[str]]:
    """Returns the cluster's state, the config to plan with, and any warnings about what is supposed."""
    host = await call.host()
    state = await read_state(host)
    local = await host.machine.offload(lambda: read_local(host))
    head, config = state.config_head, state.config
    edited, warning = await with_retries(host, lambda: _judge_files(host, local, head))
    if edited:
        nodes, attributes = node_names(state) or None, values_by_node(state)
        checked = await host.machine.offload(lambda: parse(local.texts, nodes=nodes, attributes=attributes))
        config = stamped(checked.config, state.config, head.revision + 1 if head else 1, "plan")
        call.out.line(f"With the edits in {host.config.directory}, which are not applied yet:\n")
    return state, config, [*filter(None, [warning]), *suppositions(state)]


def suppositions(state: State) -> list[str]:
    """Returns what a plan has to suppose. A state that is disarmed is changed to be as after `hactl arm`."""
    warnings = list(_unseen(state))
    if state.directive.disarmed:
        suppose_armed(state)
        warnings.append("The cluster is disarmed, so this plan is for after `hactl arm`.")
    return warnings


def _unseen(state: State) -> Iterator[str]:
    """Yields a warning for each node that has not said whether something runs there which is not managed yet."""
    draft, unseen = Draft(state, state.manager_state.time), defaultdict(list)
    for name, record in sorted(state.resources.items()):
        if state.directive.disarmed or draft.wanted(name) is Wanted.IGNORED:
            late = late_nodes(draft, name) if record.probes.round is not None else ()
            for node in {*late, *unsure_nodes(draft, name)}:
                unseen[node].append(configured_name(name))
    for node, names in sorted(unseen.items()):
        yield f"{node} has not said whether it runs {listed(sorted(set(names)))}. This plan supposes that it does not."


async def _judge_files(host: Host, local: Local, head: ConfigHead | None) -> tuple[bool, str]:
    """Returns whether the files hold edits to plan with, and a warning if `apply` would not commit them."""
    if head is None or not local.texts or local.digest == head.digest:
        return head is None and bool(local.texts), ""
    try:
        file_state = file_state_of(local, head, await stored.history(host))
        if file_state is FileState.BEHIND:
            fate = "replace them" if host.config.sync_files else "refuse them"
            return False, (
                f"The files in {host.config.directory} are older than revision {head.revision}, and `hactl apply` "
                f"would {fate}. This plan is for revision {head.revision}."
            )
        await refuse_reverting(host, local, file_state, head)
    except ConfigRefused as refused:
        return True, f"`hactl apply` would be refused, so this plan is for `--force`. {refused.reason}"
    except Damaged as error:
        return True, f"`hactl apply` would be refused, so this plan is for `--force`. A record is damaged: {error}."
    return True, ""
