"""Asks every fence device for its status, from this host. The manager's own tests show only what its host reaches."""

import asyncio
from collections.abc import Iterator, Sequence

from hacore.cluster.state import State
from hacore.config.checks.fences import unfenced
from hacore.config.mistakes import listed
from hacore.config.model import FenceDevice
from hacore.records.nodes import NodeRecord, NodeState
from hacrm.fencing.seams import Fencer, Power
from hacrm.fencing.switch import PowerSwitch, Reading
from hactl.commands.doctor.finding import CheckResult, fine, problem, warning

NODES_AT_ONCE = 8  # Each call is a process.


async def fence_test(fencer: Fencer, here: str, state: State) -> list[CheckResult]:
    if here not in state.candidates:
        return []
    switch, turns = PowerSwitch(fencer), asyncio.Semaphore(NODES_AT_ONCE)
    fitted = {name: entry.devices for name, entry in state.config.nodes.items() if entry.devices}

    async def test(node: str) -> list[CheckResult]:
        async with turns:
            readings = await switch.read(node, fitted[node])
        up = state.nodes.get(node, NodeRecord()).state in (NodeState.ONLINE, NodeState.MAINTENANCE)
        return list(_judged(node, fitted[node], readings, up=up, own_host=node == here))

    found = dict(zip(fitted, await asyncio.gather(*map(test, fitted)), strict=True))
    results = [each for faults in found.values() for each in faults]
    if sound := [name for name, faults in found.items() if not faults]:
        results.append(fine(f"Every fence device of {listed(sound)} answers this host."))
    return results


def _judged(
    node: str, devices: Sequence[FenceDevice], readings: Sequence[Reading], *, up: bool, own_host: bool
) -> Iterator[CheckResult]:
    for device, (power, why) in zip(devices, readings, strict=True):
        key = device.key(node)
        if why:
            text = f"A fence device of {node} fails from this host: {why.rstrip('.')}."
            fix = f"Check {key} in the config, its secrets, and that this host reaches the device."
            if own_host:
                yield warning(f"{text} No host fences itself, so what counts is that the others reach it.", fix)
            else:
                yield problem(f"{text} {unfenced(node)}", fix)
        elif up and power is Power.OFF:
            yield problem(
                f"{key} says off, but {node} is up. If it belongs to another host, a fence frees what still runs.",
                "Correct its params. If it is one of several supplies and was left off, switch it on.",
            )
