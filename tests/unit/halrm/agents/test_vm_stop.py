"""A guest's clean stop, against a libvirt that is slow for a moment."""

import asyncio

import pytest

from hacore.config.model import Vm
from halrm.agents.linux import virsh
from halrm.executor import actions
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
