"""Reads the live cluster, and the config that `hactl apply` would commit from this host's files."""

from hacore.cluster.attributes import values_by_node
from hacore.cluster.state import State
from hacore.cluster.status import node_names
from hacore.config.distribution import stored
from hacore.config.distribution.changes import stamped
from hacore.config.distribution.local import Local, read_local
from hacore.config.distribution.refusals import ConfigRefused, refuse_reverting
from hacore.config.distribution.sync import FileState, file_state_of
from hacore.config.model import Config
from hacore.config.reader import parse
from hacore.host.seams import Host
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged
from hactl.cli.call import Call
from hactl.client.reading import read_state, with_retries


async def read_live(call: Call) -> tuple[State, Config, list[str]]:
    """Returns the cluster's state, the config to plan with, and any warnings about the local files."""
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
    return state, config, [warning] if warning else []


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
