"""What an OCF agent says about itself."""

import asyncio
import os
import re
from typing import NamedTuple
from xml.etree import ElementTree

from hacore.config.model import Ocf
from hacore.host.threads import in_thread
from halrm.agents.linux.command import run
from halrm.agents.linux.program import Program
from halrm.agents.ocf import api
from halrm.seams import AgentError

_WAIT = 10.0
_TIME = re.compile(r"\s*([0-9]{1,9})\s*([a-z]*)\s*")
_SECONDS = {"": 1, "s": 1, "sec": 1, "ms": 0.001, "msec": 0.001, "m": 60, "min": 60, "h": 3600, "hr": 3600}


class Advice(NamedTuple):
    """The least time that an agent would like to have for an action."""

    action: str
    depth: str  # A monitor's check level.
    timeout: float


class Metadata(NamedTuple):
    parameters: list[str]
    required: list[str]
    actions: list[str]
    advice: list[Advice]


async def describe(agent: str) -> Metadata:
    outcome = await run(Program([api.path_of(agent), "meta-data"], api.environment("meta-data", Ocf(agent), 20)))
    try:
        root = ElementTree.fromstring(outcome.out.lstrip())
    except ElementTree.ParseError as error:
        raise AgentError(str(error)) from error
    parameters = root.findall("parameters/parameter")
    return Metadata(
        [each.get("name", "") for each in parameters],
        [each.get("name", "") for each in parameters if _is_required(each)],
        [each.get("name", "") for each in root.findall("actions/action")],
        [advice for each in root.findall("actions/action") if (advice := _advice(each))],
    )


def _advice(action: ElementTree.Element) -> Advice | None:
    time = _TIME.fullmatch(action.get("timeout", "").lower())
    if time is None or time[2] not in _SECONDS:
        return None
    return Advice(action.get("name", ""), action.get("depth", "0"), int(time[1]) * _SECONDS[time[2]])


def _is_required(parameter: ElementTree.Element) -> bool:
    has_default = any(content.get("default") for content in parameter.findall("content"))
    return parameter.get("required") == "1" and parameter.find("deprecated") is None and not has_default


class Listeners:
    """Tells which agents take notifications. It asks an agent again when its file has changed."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[int, bool]] = {}

    async def include(self, agent: str) -> bool:
        try:
            version = await in_thread(lambda: os.stat(api.path_of(agent)).st_ctime_ns)
            if agent not in self._known or self._known[agent][0] != version:
                async with asyncio.timeout(_WAIT):
                    self._known[agent] = version, "notify" in (await describe(agent)).actions
        except (AgentError, OSError):
            pass  # What it said last still holds, and the next call asks again.
        return agent in self._known and self._known[agent][1]
