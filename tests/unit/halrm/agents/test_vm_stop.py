"""A guest's clean stop, against a libvirt that is slow for a moment."""

import asyncio

import pytest

from hacore.config.model import Vm
from halrm.agents.linux import virsh
from halrm.executor import actions
from halrm.seams import Presence, ProbeResult
from tests.lab.agent import resource


@pytest.mark.parametrize("slow", ["domstats", "list", "dumpxml"])
async def test_a_late_answer_does_not_get_the_guest_destroyed(agent, monkeypatch, slow):
    stalls, endings = [slow], []

    async def run(_, verb, *words):
        if verb in stalls:
            stalls.clear()
            await asyncio.Event().wait()
        if verb in ("shutdown", "destroy"):
            endings.append(verb)
        return {
            "domstats": f"Domain: 'db'\nstate.state={5 if endings else 1}\nstate.reason=1\n",
            "list": "1234 db\n",
            "dumpxml": "<domain><name>db</name></domain>",
        }.get(verb, "")

    monkeypatch.setattr(virsh.Virsh, "run", run)
    monkeypatch.setattr(virsh, "_ANSWER_WAIT", 0.05)
    assert await actions.stop(agent, resource(Vm("db", uri="test:///default")), 60) == ""
    assert endings == ["shutdown"]


async def test_a_probe_of_a_new_definition_does_not_cost_a_paused_guest_its_clean_stop(agent, monkeypatch):
    state, actions_taken = [1], []

    async def run(_, verb, *words):
        if verb in ("resume", "shutdown", "destroy"):
            actions_taken.append(verb)
            state[0] = 1 if verb == "resume" else 5
        return {
            "domstats": f"Domain: 'db'\nstate.state={state[0]}\nstate.reason=1\n",
            "list": "1234 db\n",
            "dumpxml": "<domain><name>db</name></domain>",
        }.get(verb, "")

    monkeypatch.setattr(virsh.Virsh, "run", run)
    old, new = (resource(Vm(domain, uri="test:///default")) for domain in ("db", "bd"))
    assert await agent.probe(old) == ProbeResult(Presence.RUNNING)
    state[0] = 3
    assert await agent.probe_many({"web": new}) == {"web": ProbeResult(Presence.UNFIT, "there is no domain bd")}
    await agent.stop(old)
    assert actions_taken == ["resume", "shutdown"]
