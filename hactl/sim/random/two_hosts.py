"""Turns a history of two hosts into one with no witness, and aims faults at its fences and joins."""

from dataclasses import replace
from random import Random

from hactl.sim.random.draft import ScenarioDraft
from hactl.sim.random.incidents import strike

SHARE = 0.15  # So many of all histories have two hosts.


def add_two_hosts(draft: ScenarioDraft, random: Random) -> None:
    draft.sim["two_hosts"] = draft.unprotected = True
    for entry in draft.config["nodes"].values():
        entry["fence"] = {"agent": "fence_ipmilan", "action": random.choice(("reboot", "reboot", "off"))}
    own = replace(draft, random=random, now=max(draft.calm_until, random.uniform(0, draft.now + 30)))
    for _ in range(random.randint(1, 4)):
        own.pick((_fault_in_a_join, _fault_in_a_fence, _power_cut))(own)
        own.now += random.uniform(0, 20)
    draft.now = max(draft.now, own.now)


def _fault_in_a_join(draft: ScenarioDraft) -> None:
    host = draft.host()
    draft.do(draft.pick((f"shutdown {host}", f"power {host} off")))
    draft.now += draft.random.uniform(10, 25)
    draft.do(f"power {host} on")
    draft.now += draft.random.uniform(0, 2.5)
    _any_fault(draft)


def _fault_in_a_fence(draft: ScenarioDraft) -> None:
    link = f"link {draft.hosts[0]} {draft.hosts[1]}"
    draft.do(f"{link} {draft.pick(('off', 'one-way'))}")
    draft.do(f"{link} on", after=draft.random.uniform(6, 40))
    draft.now += draft.random.uniform(6, 15)
    _any_fault(draft)


def _power_cut(draft: ScenarioDraft) -> None:
    for host in draft.hosts:
        draft.do(f"power {host} off", after=draft.random.uniform(0, draft.pick((0, 12))))
        draft.do(f"power {host} on", after=draft.random.uniform(12, 40))
    draft.now += 30


def _any_fault(draft: ScenarioDraft) -> None:
    host, (first, second) = draft.host(), draft.hosts
    if draft.chance(0.3):
        strike(draft)
    else:
        fault, cure = draft.pick(
            (
                (f"power {host} off", f"power {host} on"),
                (f"reboot {host}", f"power {host} on"),
                (f"pause {host} hacrm", f"resume {host} hacrm"),
                (f"link {first} {second} off", f"link {first} {second} on"),
            )
        )
        draft.for_a_while([fault], [cure])
