"""Gathers the evidence, runs every check, and prints the findings."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec import Struct

from hacore.cluster.state import State
from hacore.cluster.status import status_of
from hacore.host.seams import Host
from hacore.store.base import StoreError
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.errors import unreachable
from hactl.cli.failure import Exit, Failure
from hactl.cli.output import Styled, Tone
from hactl.client.liveness import manager_is_silent
from hactl.client.reading import read_state
from hactl.commands.doctor import cluster, fitness
from hactl.commands.doctor.failover import failover
from hactl.commands.doctor.finding import CheckResult, Severity, problem, warning
from hactl.commands.doctor.grace import grace
from hactl.commands.doctor.node_config import node_config
from hactl.commands.doctor.replicas import replicas
from hactl.commands.edits import unapplied
from hactl.commands.words import counted, sentence

Checks = dict[str, Iterable[CheckResult]]

ANSWER_WAIT = 2.0
MOST_SHOWN = 10  # No more findings of one check are shown.
_TONES = {Severity.OK: Tone.GOOD, Severity.WARNING: Tone.WARNING, Severity.PROBLEM: Tone.BAD}
_OF_THE_CLUSTER = {
    "manager": cluster.manager,
    "arming": cluster.arming,
    "nodes": cluster.nodes,
    "tombstones": cluster.tombstones,
    "watchdog": cluster.watchdogs,
    "fence-devices": cluster.fence_devices,
    "resources": cluster.resources,
    "replicas": replicas,
    "installation": fitness.installation,
    "node-checks": fitness.node_checks,
    "run-dir": fitness.run_dirs,
    "failover": failover,
    "timings": cluster.timings,
    "stop-grace": grace,
    "records": cluster.records,
}


class Finding(Struct):
    check: str
    severity: Severity
    text: str
    fix: str


class Diagnosis(Struct):
    ok: bool  # This is true if no finding is a problem.
    findings: list[Finding]


@command(output=Diagnosis)
async def doctor(call: Call) -> Diagnosis:
    """Find what would stop a failover, and say how to mend it. It changes nothing.

    Some checks see only the host that it runs on, so run it on each. The exit status is 1 if it finds a problem.
    """
    config, checks = None, Checks()
    if call.real:
        config, checks["node-config"] = node_config(call.config_path)
    host = await call.host(config)
    try:
        state, outage = await read_state(host), None
    except StoreError as error:
        state, outage = State(), error
        fix = call.why_no_store() or "Check [store] in node.toml, the network, and etcd's own log."
        checks["store"] = [problem(unreachable(error), fix)]
    else:
        checks |= await _of_the_cluster(host, state)
    if call.real:
        checks |= await _of_etcd(host, state) | await _of_this_host(host, state)
    findings = [
        Finding(check, remark.severity, sentence(remark.text), sentence(remark.fix))
        for check, remarks in checks.items()
        for remark in remarks
    ]
    _show(call, findings)
    counts = Counter(finding.severity for finding in findings)
    diagnosis = Diagnosis(not counts[Severity.PROBLEM], findings)
    tally = f"{counted(counts[Severity.PROBLEM], 'problem')} and {counted(counts[Severity.WARNING], 'warning')}."
    call.out.line("\n", Styled(tally, Tone.GOOD if diagnosis.ok else Tone.BAD))
    if not diagnosis.ok:
        raise Failure("", Exit.UNREACHABLE if outage else Exit.FAILED, document=diagnosis)
    return diagnosis


async def _of_the_cluster(host: Host, state: State) -> Checks:
    status = status_of(state, silent=await manager_is_silent(host, state))
    checks: Checks = {name: check(state, status) for name, check in _OF_THE_CLUSTER.items()}
    if host.config.two_hosts:
        checks["two-hosts"] = cluster.two_hosts(state, status)
        del checks["fence-devices"]
    elif not host.config.store.path:
        checks["peers"] = cluster.peers(state, status)
    if edits := unapplied(host, state.head):
        checks["files"] = [warning(*edits)]
    return checks


async def _of_etcd(host: Host, state: State) -> Checks:
    if host.config.store.path:
        return {"quorum": [warning("The store is SQLite, which lives on one machine.", "Use etcd beyond a trial.")]}

    from hacore.store.etcd import EtcdStore
    from hacore.store.etcd.members import who_answers
    from hactl.commands.doctor import etcd

    assert isinstance(host.store, EtcdStore)
    checks: Checks = {"encryption": etcd.encryption(host.config.store)}
    try:
        members = await host.store.members()
    except StoreError:
        none = [] if host.config.two_hosts else [problem("No member of etcd answers.", "Start etcd on its hosts.")]
        return checks | {"quorum": none}
    if host.config.two_hosts:  # Their members are the managers' business, and `two-hosts` reports on that.
        return checks | {"store-size": etcd.room(members), "etcd-version": etcd.versions(members)}
    client = host.store.client
    answers = await who_answers(client, ANSWER_WAIT)
    return checks | {
        "quorum": etcd.quorum(members),
        "endpoints": etcd.endpoints(members, client.endpoints.configured, answers, client.endpoints.learnt is not None),
        "store-size": etcd.room(members),
        "zones": etcd.zones(members, state),
    }


async def _of_this_host(host: Host, state: State) -> Checks:
    from hacrm.fencing.agent import AgentFencer
    from hactl.commands.doctor import host as local
    from hactl.commands.doctor.fencing import fence_test

    return {
        "certificates": [
            *local.certificates(host.config, datetime.fromtimestamp(host.clock.wall(), UTC)),
            *local.others_certificates(host.config, state, host.clock.wall()),
        ],
        "secrets": local.secrets(host.config, state),
        "file-modes": local.file_modes(host.config),
        "fence-agents": local.fence_agents(host.config, state),
        "fence-test": await fence_test(AgentFencer(host.files, host.machine), host.config.name, state),
        "this-host": await local.resources(host.config, state),
        "virtual-host": local.virtual_host(host.config, state),
        "other-manager": local.other_manager(state),
    }


def _show(call: Call, findings: list[Finding]) -> None:
    """Prints the findings with the worst last, where they are seen first."""
    rows, seen = [], Counter[tuple[str, Severity]]()
    for finding in sorted(findings, key=lambda finding: list(Severity).index(finding.severity)):
        seen[kind := (finding.check, finding.severity)] += 1
        lead = (Styled(finding.severity, _TONES[finding.severity]), Styled(finding.check))
        if seen[kind] <= MOST_SHOWN:
            rows.append((*lead, Styled(finding.text)))
            if finding.fix:
                rows.append((Styled(""), Styled(""), Styled(f"Fix: {finding.fix}", Tone.STRONG)))
        elif seen[kind] == MOST_SHOWN + 1:
            rows.append((*lead, Styled("There are more like these; --json lists them all.")))
    call.out.table(("result", "check", "finding"), rows)
