import asyncio
import subprocess
import sys

import pytest
from msgspec.structs import replace

from hacore.config.model import Check, Process, Vm
from hacore.local.stamps import Stamp
from halrm.agents.validate import validate_all
from halrm.agents.vm.definition import read_definition, stamped
from halrm.seams import AgentError, Presence, ProbeResult
from tests.lab.agent import resource


def test_large_libraries_wait_until_they_are_needed():
    code = "import sys, halrm.agents.host; print(*{'aiohttp', 'dbus_fast', 'psutil', 'pyroute2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


async def test_the_library_for_checks_by_http_is_loaded_once_the_config_has_one(agent, monkeypatch):
    loads = asyncio.Queue()
    monkeypatch.setattr("halrm.agents.host.http_client", lambda: loads.put("load"))
    web = resource(Process(("true",)))
    agent.know({"web": web})
    await asyncio.sleep(0)
    assert loads.empty()
    agent.know({"web": replace(web, node_check=Check(http="http://127.0.0.1:81/"))})
    await asyncio.wait_for(loads.get(), 60)
    await agent.load_http()
    assert loads.empty()


async def test_an_unexpected_failure_is_never_a_stop(agent, tmp_path):
    (tmp_path / "run").write_text("not a folder")
    web = resource(Process(("true",)))
    assert (await agent.probe(web)).presence is Presence.UNKNOWN
    assert (await agent.probe_many({"web": web}))["web"].presence is Presence.UNKNOWN
    with pytest.raises(AgentError, match="Not a directory"):
        await agent.stop(web)


async def test_a_host_without_libvirt_is_unfit_for_a_guest(agent, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    guest = resource(Vm("db"))
    assert await agent.probe(guest) == ProbeResult(Presence.UNFIT, "libvirt is not installed")
    await agent.stop(guest)


@pytest.mark.parametrize("metadata", ["", "<metadata><a:b xmlns:a='urn:a'/></metadata>"])
def test_a_definition_carries_one_stamp(metadata):
    xml = f"<domain><name>db</name>{metadata}</domain>"
    assert read_definition(xml).stamp is None
    twice = stamped(stamped(xml, Stamp("old", "old")), Stamp("new", '"<'))
    assert read_definition(twice).stamp == Stamp("new", '"<')
    assert ("<a:b" in twice) == bool(metadata)


async def test_a_process_is_vetted():
    missing = Process(("no-such-program",), user="no-such-user")
    remarks = await validate_all([resource(missing), resource(Process(("/data/run",)), name="db", requires=("data",))])
    assert [(each.resource, each.key, each.error) for each in remarks] == [
        ("web", "command", False),
        ("web", "user", False),
    ]
