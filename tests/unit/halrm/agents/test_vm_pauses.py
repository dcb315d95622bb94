"""Which paused guests have failed, by libvirt's number for the reason and by whether it is at work on them."""

import itertools

import pytest

from hacore.config.model import Vm
from halrm.agents.linux import virsh
from halrm.agents.vm import agent as vm
from halrm.seams import Presence
from tests.lab.agent import resource

DB = resource(Vm("db", uri="test:///default"))
IDLE, AT_WORK, OCCUPIED = ["None"], ["Unbounded"], ["occupied (12.000s)"]


@pytest.fixture
def libvirt(monkeypatch):
    def answer(reasons, work):
        reasons, jobs = itertools.cycle(reasons), itertools.cycle(work)

        async def run(_, verb, *words):
            if verb == "domstats":
                return f"Domain: 'db'\nstate.state=3\nstate.reason={next(reasons)}\n"
            if verb == "domcontrol":
                return work[0] if work == OCCUPIED else "ok\n"
            if verb == "domjobinfo":
                assert work != OCCUPIED, "it would hang"
                return f"Job type:         {next(jobs)}\n"
            return {"list": "1234 db\n", "dumpxml": "<domain><name>db</name></domain>"}.get(verb, "")

        monkeypatch.setattr(virsh.Virsh, "run", run)
        monkeypatch.setattr(vm, "_BETWEEN_LOOKS", 0)

    return answer


@pytest.mark.parametrize(
    ("reason", "why"),
    [(14, "failed resume"), (5, "I/O error"), (3, "after a save"), (9, "after a snapshot"), (0, "by QEMU")],
)
async def test_a_guest_that_nothing_resumes_has_failed_and_is_still_there(agent, libvirt, reason, why):
    libvirt([reason], IDLE)
    found = await agent.probe(DB)
    assert (found.presence, why in found.detail) == (Presence.BROKEN, True)
    assert (await agent.probe_many({"web": DB}))["web"].presence in (Presence.RUNNING, Presence.BROKEN)


@pytest.mark.parametrize(
    ("reasons", "work"),
    [([1], IDLE), ([7], IDLE), ([4], AT_WORK), ([9], OCCUPIED), ([9], IDLE * 4 + AT_WORK), ([9, 9, 9, 1], IDLE)],
    ids=["by hand", "reverted", "long dump", "long snapshot", "one snapshot after another", "paused by hand meanwhile"],
)
async def test_any_other_pause_is_no_failure(agent, libvirt, reasons, work):
    libvirt(reasons, work)
    assert (await agent.probe(DB)).presence is Presence.RUNNING


async def test_a_reason_that_only_a_later_libvirt_knows_is_no_failure(agent, libvirt):
    libvirt([15], IDLE)
    assert (await agent.probe(DB)).presence is Presence.RUNNING
