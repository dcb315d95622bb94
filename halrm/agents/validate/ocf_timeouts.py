"""Does a resource give its OCF agent as much time as that asks for?"""

from collections.abc import Iterator, Sequence
from math import ceil

from hacore.config.mistakes import listed
from hacore.config.model import CHECK_LEVEL, Ocf, Resource
from hacore.config.quantities import format_duration
from halrm.agents.base import run_of
from halrm.agents.ocf.metadata import Advice
from halrm.agents.validate.remark import Remark


def too_short(resource: Resource, advice: Sequence[Advice]) -> Iterator[Remark]:
    """Yields at most one remark. A time that is not the default was chosen, and is left alone."""
    how = run_of(resource, Ocf)
    usual, depths = Resource(resource.name, how), ("0", how.params.get(CHECK_LEVEL))
    promotes = resource.primary is not None and resource.primary.by_agent
    starts, stops = (["start", "promote"], ["stop", "demote"]) if promotes else (["start"], ["stop"])
    limits = {
        "start_timeout": (resource.start_timeout, usual.start_timeout, starts),
        "stop_timeout": (resource.stop_timeout, usual.stop_timeout, stops),
    }
    if not resource.check.tests_health:  # Otherwise `check` times that test, and no key times the monitor.
        limits["check.timeout"] = (resource.check.timeout, usual.check.timeout, ["monitor"])
    lines = {}
    for key, (given, default, actions) in limits.items():
        asked = max((each.timeout for each in advice if each.action in actions and each.depth in depths), default=0)
        if given == default < asked:
            lines[key] = f'{key} = "{format_duration(ceil(asked))}"'
    if lines:
        text, fix = f"{how.agent} advises more time than the default", f"write {listed(list(lines.values()))}"
        yield Remark(resource.name, next(iter(lines)), text, fix, advice=True)
