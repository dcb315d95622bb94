"""The keys of a scenario's [sim] table."""

from collections.abc import Collection
from typing import Any

from hacore.config.mistakes import Findings, Path, Wrong, listed, show, suggest
from hacore.config.model import Wanted
from hacore.config.quantities import format_duration, parse_duration
from hacore.config.syntax.scalars import BOOLEAN, NAME, integer, number, text
from hacore.config.syntax.shapes import Key, ListOf, MapOf, Scalar, Table, one_of, record
from hacore.records.resources import ResourceState
from hactl.sim.scenario.model import STOPPED, DoLine, Faults, Noise, ScenarioStep
from hactl.sim.scenario.verbs import Checker, parse_action

LONGEST = 7 * 24 * 3600.0
MAX_SEED = 2**63 - 1


def host_checker(hosts: Collection[str] | None, *also: str) -> Checker:
    """`hosts` is None where they are not known, because of another mistake."""

    def check(word: str) -> str:
        if hosts is None or word in hosts or word in also:
            return word
        choices = [*hosts, *also]
        raise Wrong(f"{show(word)} is not in sim.hosts", suggest(word, choices, f"use {listed(choices, 'or')}"))

    return check


def _span(least: float = 0.0) -> Scalar:
    def convert(value: object) -> float:
        if not least <= (seconds := parse_duration(value)) <= LONGEST:
            fix = f'use from "{format_duration(least)}" to "{format_duration(LONGEST)}"'
            raise Wrong(f"{show(value)} is out of range", fix)
        return seconds

    return Scalar(convert, {"type": ["string", "number"]})


def _tables(value: object) -> object:
    if not isinstance(value, dict):
        raise Wrong(f"{show(value)} is not a table", "write it like { resources.db = { priority = 1 } }")
    return value


def _step(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> ScenarioStep:
    step = ScenarioStep(**values)
    commands = sum(action.words[0] == "hactl" for action in step.do)
    if step.exits is not None and len(step.exits) != commands and ("do" in values or "do" not in written):
        message = f"its length is {len(step.exits)}, but the number of hactl commands in do is {commands}"
        found.error((*path, "exits"), message, "give one status for each command, in their order")
    if step.again and not step.settled:
        found.error((*path, "again"), "this only applies while waiting to settle", "add settled = true, or remove it")
    return step


def sim_table(hosts: Collection[str] | None, check_resource: Checker, check_replica: Checker) -> Table:
    check_host = host_checker(hosts)
    host, resource = text(check_host), text(check_resource)

    def action(value: object) -> DoLine:
        return parse_action(text().convert(value), check_host, check_resource, check_replica)

    places = ListOf(text(host_checker(hosts, STOPPED)), '["node1", "node2"]', filled=True, or_one=True)
    step = {
        "do": Key(ListOf(Scalar(action, {"type": "string"}), '["power node1 off"]'), "What happens, all at once."),
        "wait": Key(_span(), "The time that passes before the checks.", '"60s"'),
        "expect": Key(MapOf(resource, places), "Where each resource really runs."),
        "states": Key(MapOf(resource, one_of(ResourceState)), "The state that `hactl status` shows."),
        "exits": Key(ListOf(integer(0, 255), "[0]"), "The exit status of each hactl command."),
        "resets": Key(ListOf(host, '["node1"]'), "Exactly the hosts that a watchdog reset."),
        "moves": Key(integer(0), "At most this many starts and migrations."),
        "copies": Key(MapOf(resource, integer(0)), "How many copies or replicas of each resource really run."),
        "lost_writes": Key(integer(0), "Promotions lose at most this many writes."),
        "imbalance": Key(number(), "At most this."),
        "settled": Key(BOOLEAN, "End the step once all that can run does; fail if `wait` passes first."),
        "again": Key(_span(1), "Repeat `do` this often until it has settled."),
        "set": Key(Scalar(_tables, {"type": "object"}), "Merged into the config, and applied."),
        "unset": Key(ListOf(text(), '["resources.web"]'), "Taken out of the config."),
    }
    faults = {
        "start_failures": Key(integer(0), "This many starts fail."),
        "migrate_failures": Key(integer(0), "This many live migrations fail."),
        "stop_fails": Key(BOOLEAN, "Stops fail, by force too."),
        "crash_after": Key(_span(), "It crashes this long after every start."),
        "missing": Key(BOOLEAN, "It is not installed."),
        "follow_failures": Key(integer(0), "This many runs of a replica's follow command fail."),
        "remembers_role": Key(BOOLEAN, "A replica that went down as the primary comes back as one."),
        "on": Key(host, "The faults apply on this host only; the times apply everywhere."),
        "start_time": Key(_span(), "How long a start takes."),
        "stop_time": Key(_span(), "How long a clean stop takes."),
        "follow_time": Key(_span(), "How long a replica's follow command takes."),
        "connect_time": Key(_span(), "How long a live migration takes to reach its target."),
        "migrate_time": Key(_span(), "How long a live migration takes."),
    }
    keys = {
        "description": Key(text(), "What the scenario shows."),
        "hosts": Key(HOSTS, "The simulated hosts.", '["node1", "node2", "node3"]'),
        "off": Key(ListOf(host, '["node3"]'), "Hosts that start powered off."),
        "running": Key(MapOf(resource, host), "What runs before the daemons first start."),
        "maintenance": Key(ListOf(host, '["node3"]'), "Hosts that start in maintenance."),
        "wishes": Key(MapOf(resource, one_of(Wanted)), "What `hactl start`, `stop` or `ignore` has asked for."),
        "faults": Key(MapOf(resource, Table(faults, record(Faults))), "How resources misbehave."),
        "steps": Key(ListOf(Table(step, _step), "[[sim.steps]], with double brackets"), "What happens, in order."),
        "seed": Key(integer(0, MAX_SEED), "Used unless --seed is given."),
        "noise": Key(one_of(Noise), "How rough the store and the clocks are."),
        "boot_time": Key(_span(), "How long a host takes to come back from a reset or a reboot."),
        "two_hosts": Key(BOOLEAN, "The two hosts have no witness, as after `hactl init --two-hosts`."),
        "audit_resets": Key(BOOLEAN, "Fail if a host is reset or fenced without cause."),
    }
    return Table(keys, record(dict), dict.fromkeys(step, "put it under a [[sim.steps]]"))


def _host_name(value: object) -> object:
    if value == STOPPED:
        raise Wrong(f'"{STOPPED}" has its own meaning in expect', "give the host another name")
    return NAME.convert(value)


HOSTS = ListOf(Scalar(_host_name, NAME.described), '["node1", "node2", "node3"]', filled=True, unique=True)
