"""Two hosts with no witness, with the real daemons, real etcd and simulated BMCs.

Each test is a chain of faults, since a pair takes seconds to build. The lab checks at its end that nothing ran twice.
"""

import signal
from contextlib import suppress

from hacore.records.two_hosts import Stage
from hacore.store.etcd import wire
from hacore.store.etcd.gateway import Failed
from hacore.store.etcd.members import call
from tests.lab.host import wait_until
from tests.lab.lab import SHORT

# A stall of two seconds, with a question already on its way, is still well short of this silence.
TIMINGS = SHORT._replace(lock_timeout=5)
NO_RACE = "race_delay = 0.5\n"  # A dead host fences nobody, so it does not matter who goes first.


def pair(lab, settings="", **options):
    """Each host has a resource of its own name. That of node2 weighs more, so node2 goes first despite its name."""
    lab = lab(two_hosts=True, timings=TIMINGS, **options)
    text = ""
    for priority, host in enumerate(lab.hosts, 1):
        text += f"{lab.witness.resource(own(host))}priority = {priority}\n"
        text += f'[rules.{host}]\ntype = "node-affinity"\nresources = ["{own(host)}"]\nnodes = ["{host}"]\n'
        text += "strict = false\n"
    lab.start(text, settings)
    return lab


def own(host):
    return f"of-{host}"


def at_home(lab):
    """Waits until the pair is whole, and each host runs its own resource and knows its turn. Returns the copies."""
    lab.whole()
    copies = {host: lab.started(own(host), on=[host]) for host in lab.hosts}
    second, first = lab.hosts
    wait_until(lambda: first.session().race.devices and first.session().race.wait == 0, f"{first} to go first")
    wait_until(lambda: second.session().race.wait > 0, f"{second} to go second")
    return copies


def takes_over(lab, survivor):
    """Waits until the survivor has both resources."""
    for host in lab.hosts:
        lab.started(own(host), on=[survivor])


def says(host, text):
    """Waits until `hactl status` finds no store, and gives this cause. Returns all that it printed."""

    def said():
        done = host.run("hactl", "status")
        printed = " ".join((done.stdout + done.stderr).split())
        return done.returncode == 3 and text.lower() in printed.lower() and printed

    return wait_until(said, f"{host} to say: {text}", every=0.5)


def fences(lab):
    return {host: host.bmc.switched.count("off") for host in lab.hosts}


def boot_until_invited(joiner):
    """Holds a join half way: without the stand-in for systemd, the invited member cannot start."""
    joiner.power_on(services=["hacrm", "halrm"])
    wait_until(lambda: joiner.record().stage is Stage.JOINING and joiner.record().data, f"{joiner} to be invited")


def promote(lab, member, learner):
    """Does what the member's hacrm would do next. etcd refuses until the learner has caught up."""

    async def ask(store):
        with suppress(Failed):
            url = lab.endpoint(member)
            await call(store.client, url, "cluster/member/promote", {"ID": str(learner)}, wire.Reply, 5)

    wait_until(lambda: lab.with_store(ask) or lab.voters(member) == 2, "the learner to get its vote", every=0.2)


def test_a_cut_cable_switches_off_the_host_that_goes_second(lab):
    lab = pair(lab, tls=True)
    loser, winner = lab.hosts
    kept = at_home(lab)[winner]

    for turn, one_way in enumerate([False, True], 1):
        boot = loser.session().boot
        lab.network.cut([winner], [loser], one_way=one_way)
        takes_over(lab, winner)
        wait_until(lambda: (now := loser.session()) and now.boot != boot, "the loser to boot")  # noqa: B023
        if not one_way:
            says(loser, f"waiting for {winner}, which may have gone on without this host")
        lab.network.heal()

        at_home(lab)
        lab.undisturbed(kept)
        assert fences(lab) == {loser: turn, winner: 0}


def test_either_host_dies_and_then_both_lose_power(lab):
    lab = pair(lab, NO_RACE)
    for dead in lab.hosts:
        survivor = lab.other(dead)
        kept = at_home(lab)[survivor]
        dead.power_off()
        lab.isolate(dead)  # The survivor switches it on again, and it must not be back before the takeover is seen.
        takes_over(lab, survivor)
        lab.network.heal()
        at_home(lab)
        lab.undisturbed(kept)
        assert dead.bmc.switched == ["off", "on"]

    for early in lab.hosts:
        late = lab.other(early)
        dark = max(host.power_off() for host in lab.hosts)
        early.power_on()
        says(early, f"waiting for {late}, which may have gone on without this host")
        assert [copy for copy in lab.witness.copies() if copy.last > dark] == []
        late.power_on()
        at_home(lab)
    assert fences(lab) == dict.fromkeys(lab.hosts, 1)


def test_a_shutdown_fences_nobody_and_a_join_outlives_the_death_of_either_host(lab):
    lab = pair(lab, NO_RACE)
    member, joiner = lab.hosts
    kept = at_home(lab)[member]

    joiner.shut_down()
    takes_over(lab, member)
    assert lab.witness.copies(own(joiner))[-2].word == "stopped"

    # The joiner dies, and is invited afresh at its next boot.
    boot_until_invited(joiner)
    first_invitation = joiner.record().pairing
    joiner.power_off()
    boot_until_invited(joiner)
    wait_until(lambda: joiner.record().pairing not in (0, first_invitation), "a second invitation")
    lab.undisturbed(kept)

    # The only member dies. The joiner's copy is old, so it waits.
    died = member.power_off()
    joiner.start("systemd")
    says(joiner, f"waiting for {member}, which has newer data")
    assert [copy for copy in lab.witness.copies() if copy.last > died] == []
    member.power_on()
    kept = at_home(lab)[member]

    # The only member dies just after a promotion, so its etcd starts beside a voter that has gone.
    joiner.shut_down()
    takes_over(lab, member)
    boot_until_invited(joiner)
    member.signal("hacrm", signal.SIGSTOP)
    joiner.start("systemd")
    promote(lab, member, joiner.record().pairing)
    lab.undisturbed(kept)
    for host in lab.hosts:
        host.power_off()
    assert member.record().stage is Stage.ALONE
    member.power_on()
    takes_over(lab, member)

    kept = lab.started(own(member))
    joiner.power_on()
    at_home(lab)
    lab.undisturbed(kept)
    assert [host.bmc.switched for host in lab.hosts] == [[], []]


def test_a_wrong_password_frees_nothing_until_confirm_off_and_the_only_member_reboots(lab):
    lab = pair(lab, NO_RACE, ipmi=True)
    dead, survivor = lab.hosts
    kept = at_home(lab)[survivor]

    dead.bmc.set_password("another")
    died = dead.power_off()
    assert f"hactl node confirm-off {dead}" in says(survivor, f"{dead} is silent, and cannot be fenced")
    assert [copy for copy in lab.witness.copies(own(dead)) if copy.last > died] == []
    assert lab.voters(survivor) == 0

    survivor.hactl("node", "confirm-off", dead.name)
    takes_over(lab, survivor)
    lab.undisturbed(kept)

    survivor.power_off()
    survivor.power_on()
    takes_over(lab, survivor)

    kept = lab.started(own(survivor))
    dead.bmc.set_password()
    dead.power_on()
    at_home(lab)
    lab.undisturbed(kept)
    assert [host.bmc.switched for host in lab.hosts] == [[], []]
