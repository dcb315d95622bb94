"""Does an OCF agent take these parameters, and work without Pacemaker?"""

import os
import re
from collections.abc import Iterator, Sequence
from glob import glob
from pathlib import Path
from typing import NamedTuple

from hacore.config.model import CHECK_LEVEL, Ocf, Resource
from hacore.host.threads import in_thread
from halrm.agents.base import run_of
from halrm.agents.ocf import api
from halrm.agents.ocf.metadata import Metadata, describe
from halrm.agents.validate.ocf_timeouts import too_short
from halrm.agents.validate.remark import Remark, suggest
from halrm.seams import AgentError

# These have no stand-in that does their work, or are called by a path that leads past it.
_PACEMAKERS_TOOLS = re.compile(
    rb"^[^#\n]*?(\bcrm_(?:failcount|ticket|simulate)|\bcibadmin(?!\.)|/usr/sbin/(?:attrd_updater|crm_\w+))\b",
    re.MULTILINE,
)
_OF_EVERY_AGENT = (CHECK_LEVEL, "trace_ra", "trace_dir", "trace_file")
# An agent may read a parameter that it does not list, such as the old name of one.
_PARAMETERS_READ = re.compile(rb"\$\{?OCF_RESKEY_(\w+)\b(?<!_default)")


class AgentMetadata(NamedTuple):
    own: Metadata
    pacemaker_tool: str
    accepted: set[str]  # These parameters are no mistake.


async def validate(resources: Sequence[Resource]) -> list[Remark]:
    remarks: list[Remark] = []
    described: dict[str, AgentMetadata | tuple[str, str]] = {}
    for resource in resources:
        how = run_of(resource, Ocf)
        if how.agent not in described:
            described[how.agent] = await _describe(how.agent)
        if isinstance(description := described[how.agent], AgentMetadata):
            remarks += _compare(resource.name, how, description)
            remarks += too_short(resource, description.own.advice)
            if resource.primary is not None and resource.primary.by_agent and "promote" not in description.own.actions:
                fix = "remove `primary`, or give it the commands promote, demote and is_primary"
                remarks.append(Remark(resource.name, "primary", f"{how.agent} has no promote action", fix, error=True))
        else:
            remarks.append(Remark(resource.name, "agent", *description))
    return remarks


async def _describe(agent: str) -> AgentMetadata | tuple[str, str]:
    """Returns the agent's metadata, or else what is wrong and the fix."""
    path = api.path_of(agent)
    if not await in_thread(lambda: api.installed(agent)):
        others = [":".join(each.split(os.sep)[-2:]) for each in glob(api.path_of("*:*"))]
        return f"{path} is not installed on this host", suggest(agent, others, "install resource-agents")
    try:
        own = await describe(agent)
    except AgentError as error:
        return f"{agent} does not describe itself, so its parameters were not checked ({error})", ""
    source = await in_thread(Path(path).read_bytes)
    tool, read = _PACEMAKERS_TOOLS.search(source), map(bytes.decode, _PARAMETERS_READ.findall(source))
    return AgentMetadata(own, tool[1].decode() if tool else "", {*own.parameters, *read, *_OF_EVERY_AGENT})


def _compare(name: str, how: Ocf, agent: AgentMetadata) -> Iterator[Remark]:
    for key in how.params:
        if key not in agent.accepted:
            listed = agent.own.parameters
            fix = suggest(key, [*listed, CHECK_LEVEL], f"it has {', '.join(listed) or 'none'}")
            yield Remark(name, f"params.{key}", f"{how.agent} has no such parameter", fix, error=True)
    for key in agent.own.required:
        if key not in how.params:
            yield Remark(name, "params", f"{how.agent} requires {key!r}", "add it", error=True)
    if agent.pacemaker_tool:
        text = f"{how.agent} calls Pacemaker's {agent.pacemaker_tool}, and whatever needs that will fail"
        yield Remark(name, "agent", text, 'use type = "systemd" or "vm" where you can')
