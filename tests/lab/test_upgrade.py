"""A cluster of the released daemons, taken from git, is upgraded host by host."""

import signal

from hacore.config.vocabulary import VOCABULARY
from tests.lab.host import DAEMONS
from tests.lab.lab import SHORT
from tests.lab.release import released

DUMMY = '[resources.agent]\ntype = "ocf"\nagent = "heartbeat:Dummy"\n'
ADDRESS = '[resources.vip]\ntype = "ip"\naddress = "192.0.2.200/24"\n'
REPLICAS = '[resources.every]\ntype = "process"\ncommand = ["sleep", "infinity"]\nreplicas = "all"\n'


def replace_daemons(lab, host, commands, vocabulary):
    """As the package does. halrm goes first, so it also meets the other version's watchdog daemon."""
    for daemon in reversed(DAEMONS):
        host.stop(daemon, signal.SIGTERM if daemon == "hacrm" else signal.SIGUSR2)
        host.services[daemon] = commands[daemon]
        with host.until_ready(daemon):
            host.start(daemon)
        lab.until(lambda state: state.enrolments[host.name].vocabulary == vocabulary, f"the other halrm on {host}")
    lab.heartbeat(host)


def starts(state):
    """What would change if anything were started again, or any lock were lost."""
    orders = {(name, node): order.id for name, orders in state.orders.items() for node, order in orders.items()}
    restarts = sum(report.restarts for reports in state.reports.values() for report in reports.values())
    return orders, restarts, {node: (lock.epoch, lock.ended) for node, lock in state.locks.items()}


def test_an_upgrade_from_the_release_restarts_nothing_and_a_mixed_cluster_works(lab):
    lab = lab(timings=SHORT._replace(lock_timeout=10), peers=True)
    old, new = released(lab.folder / "release"), {daemon: [daemon] for daemon in DAEMONS}
    for host in lab.hosts:
        host.services |= {daemon: old[daemon] for daemon in DAEMONS}
    lab.start("".join(lab.witness.resource(f"web{number}") for number in range(3)) + DUMMY + ADDRESS)
    copies = [lab.place(f"web{number}", host) for number, host in enumerate(lab.hosts)]
    lab.until(lambda state: all(r.status.state == "started" for r in state.resources.values()), "all to be started")
    assert {each.vocabulary for each in lab.state().enrolments.values()} == {1}
    before = starts(lab.state())

    first, *rest = lab.hosts
    replace_daemons(lab, first, new, VOCABULARY)
    lab.until(lambda state: all(lock.terms.managers for lock in state.locks.values()), "every node to get grants")
    config = first.etc / "cluster.toml"
    config.write_text((plain := config.read_text()) + REPLICAS)
    assert "node2 and node3 would not understand the key resources.every.replicas" in first.hactl("apply", status=1)
    config.write_text(plain)
    replace_daemons(lab, first, old, 1)
    for host in (first, *rest):
        replace_daemons(lab, host, new, VOCABULARY)
        assert host.run(*old["hactl"], "status").returncode == 0
        for copy in copies:
            lab.undisturbed(copy)
    lab.until(lambda state: state.format.number == 2, "the new format")
    assert starts(lab.state()) == before
    assert lab.status()["warnings"] == [
        "The watchdog of node1, node2, node3 is a reset_command, which does not survive a kernel hang."
    ]

    config.write_text(plain + REPLICAS)
    first.hactl("apply")
    assert lab.status()["replicated"]["every"]["started"] == ["node1", "node2", "node3"]
    for copy in copies:
        lab.undisturbed(copy)

    rest[0].power_off()
    lab.started("web1", on=lab.others(rest[0]))
