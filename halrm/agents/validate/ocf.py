"""Does an OCF agent take these parameters, and work without Pacemaker?"""

import os
import re
from collections.abc import Iterator, Sequence
from glob import glob
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from hacore.config.model import Ocf, Resource
from hacore.host.threads import in_thread
from halrm.agents.base import run_of
from halrm.agents.linux.command import run
from halrm.agents.linux.program import Program
from halrm.agents.ocf import api
from halrm.agents.validate.remark import Remark, suggest
from halrm.seams import AgentError

_PACEMAKERS_TOOLS = re.compile(
    rb"^[^#\n]*?\b(crm_(?:attribute|master|resource|node|mon|failcount|ticket)"
    rb"|attrd_updater|cibadmin|ocf_promotion_score)\b",
    re.MULTILINE,
)
_OF_THE_SHELL_LIBRARY = ("trace_ra", "trace_dir", "trace_file")


class AgentMetadata(NamedTuple):
    parameters: list[str]
    required: list[str]
    pacemaker_tool: str


async def validate(resources: Sequence[Resource]) -> list[Remark]:
    remarks: list[Remark] = []
    described: dict[str, AgentMetadata | tuple[str, str]] = {}
    for resource in resources:
        how = run_of(resource, Ocf)
        if how.agent not in described:
            described[how.agent] = await _describe(how.agent)
        if isinstance(description := described[how.agent], AgentMetadata):
            remarks += _compare(resource.name, how, description)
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
        outcome = await run(Program([path, "meta-data"], api.environment("meta-data", Ocf(agent), 20)))
        parameters = ElementTree.fromstring(outcome.out.lstrip()).findall("parameters/parameter")
    except (AgentError, ElementTree.ParseError) as error:
        return f"{agent} does not describe itself, so its parameters were not checked ({error})", ""
    tool = _PACEMAKERS_TOOLS.search(await in_thread(Path(path).read_bytes))
    return AgentMetadata(
        [each.get("name", "") for each in parameters],
        [each.get("name", "") for each in parameters if _is_required(each)],
        tool[1].decode() if tool else "",
    )


def _is_required(parameter: ElementTree.Element) -> bool:
    has_default = any(content.get("default") for content in parameter.findall("content"))
    return parameter.get("required") == "1" and parameter.find("deprecated") is None and not has_default


def _compare(name: str, how: Ocf, agent: AgentMetadata) -> Iterator[Remark]:
    for key in how.params:
        if key not in agent.parameters and key not in _OF_THE_SHELL_LIBRARY:
            fix = suggest(key, agent.parameters, f"it has {', '.join(agent.parameters) or 'none'}")
            yield Remark(name, f"params.{key}", f"{how.agent} has no such parameter", fix, error=True)
    for key in agent.required:
        if key not in how.params:
            yield Remark(name, "params", f"{how.agent} requires {key!r}", "add it", error=True)
    if agent.pacemaker_tool:
        text = f"{how.agent} calls Pacemaker's {agent.pacemaker_tool}, and whatever needs that will fail"
        yield Remark(name, "agent", text, 'use type = "systemd" or "vm" where you can')
