"""Warns of times that do not fit into a host's shutdown."""

from collections.abc import Sequence

from hacore.cluster.stop_times import BETWEEN_STOPS, LEAST_DRAIN, SHUTDOWN_LIMIT, Chains
from hacore.config.mistakes import Findings, Path
from hacore.config.model import Ip, Resource, Settings, Vm
from hacore.config.quantities import format_duration
from hacore.config.replicas import role_of

_WHY = f"systemd forces a shutdown after 30m, of which hacrm can use {format_duration(SHUTDOWN_LIMIT)}"


def check_shutdown(settings: Settings, tables: Sequence[tuple[Path, Resource]], found: Findings) -> None:
    """`tables` has the path of each table, with one resource from it."""
    roles = {
        (*path, "primary"): role_of(each)
        for path, each in tables
        if each.primary and each.replicas and not isinstance(each.run, Ip | Vm)
    }
    tables = [*tables, *roles.items()]
    # Most resources wait for no other and stop quickly. Leaving them out saves a tenth of the time on a large config.
    awaited = {name for _, each in tables for name in each.requires + each.after + each.beside}
    quick = SHUTDOWN_LIMIT - settings.shutdown_timeout - BETWEEN_STOPS
    resources = {
        path: each
        for path, each in tables
        if each.requires or each.after or each.beside or each.name in awaited or each.stop_timeout > quick
    }
    chains = Chains(resources.values())
    drain = chains.drain_time(settings.shutdown_timeout)
    if drain < settings.shutdown_timeout:
        message = f"a drain may get only {format_duration(drain // 1)}: {_WHY}, and it keeps time for clean stops"
        fix = f'write "{format_duration(drain // 60 * 60)}"; for a longer drain, run `hactl node maintenance` first'
        found.warn(("cluster", "shutdown_timeout"), message, fix)
    most = SHUTDOWN_LIMIT - min(settings.shutdown_timeout, LEAST_DRAIN)
    for path, resource in resources.items():
        if not chains.followers[resource.name] and chains.shutdown_time(resource.name) > most + BETWEEN_STOPS:
            message = f"a shutdown may cut short its stop, or that of what it comes after: {_WHY}"
            fix = f"keep their sum under {format_duration(most)}, or drain a host with `hactl node maintenance` first"
            found.warn((*(path[:-1] if path in roles else path), "stop_timeout"), message, fix)
