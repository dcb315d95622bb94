"""Checks whether `stop_grace` is long enough for the resources that cannot be stopped by force."""

from collections.abc import Iterator

from hacore.cluster.state import State
from hacore.cluster.status import ClusterStatus
from hacore.cluster.stop_times import CLEAN_PART, Chains, can_be_forced
from hacore.config.model import Ocf, Resource
from hacore.config.quantities import format_duration
from hactl.commands.doctor.finding import CheckResult, fine, warning
from hactl.wording import listed

USUAL_STOP = 10.0  # Docker waits this long for a container.
QUICK_STOP = 1.0
# These only undo something in the kernel, once what uses it has stopped.
_QUICK_AGENTS = ("Dummy", "Filesystem", "IPaddr2", "IPsrcaddr", "LVM-activate", "Route", "portblock", "symlink")
_DEFAULT_TIMEOUT = Resource("", Ocf("")).stop_timeout


def grace(state: State, status: ClusterStatus) -> Iterator[CheckResult]:
    chains, given = Chains(state.catalog.resources.values()), state.config.cluster.stop_grace
    exclusive = {name: each for name, each in sorted(chains.resources.items()) if each.exclusive}
    needs = {name: _need(each) for name, each in exclusive.items() if not can_be_forced(each)}

    def short_of_time(stop_grace: float) -> dict[str, float]:
        shares = chains.least_shares(CLEAN_PART * stop_grace)
        return {name: shares[name] for name, need in needs.items() if shares[name] < need}

    if short := short_of_time(given):
        enough, (name, share) = int(given) + 1, next(iter(short.items()))
        while short_of_time(enough):
            enough += 1 + enough // 10
        yield warning(
            f"A node that is cut off is reset if it is slow to stop {listed(short, 3)}, which no force can stop: of a "
            f"stop_grace of {format_duration(given)}, {name} may get only {format_duration(round(share, 1))}.",
            f"Set cluster.stop_grace to {format_duration(enough)} if you can bear the slower failover. "
            "Where a stop is surely quicker, say so with its stop_timeout.",
        )
    elif needs:
        yield fine(f"The stop_grace leaves time for what no force can stop: {listed(needs, 3)}.")


def _need(resource: Resource) -> float:
    """Estimates how long the resource needs to stop. The default `stop_timeout` is no evidence of that."""
    if resource.stop_timeout != _DEFAULT_TIMEOUT:
        return resource.stop_timeout
    quick = isinstance(resource.run, Ocf) and resource.run.agent.removeprefix("heartbeat:") in _QUICK_AGENTS
    return QUICK_STOP if quick else USUAL_STOP
