"""Agents from Debian's resource-agents."""

import json
import os
import tempfile

import pytest

from hacore.config.model import Ocf
from halrm.agents.validate import validate_all
from halrm.seams import AgentError, Presence
from tests.lab.agent import resource
from tests.lab.host import wait_until


async def test_they_start_and_stop(wired, tmp_path):
    agent, sh = wired()
    mount = {"device": "tmpfs", "directory": str(tmp_path / "data"), "fstype": "tmpfs"}
    for how, is_there in [
        (Ocf("heartbeat:Dummy"), lambda: "Dummy-web.state" in os.listdir("/run/resource-agents")),
        (Ocf("heartbeat:IPaddr2", {"ip": "192.0.2.10", "arp_count": "1"}), lambda: "192.0.2.10" in sh("ip address")),
        (Ocf("heartbeat:Filesystem", mount), (tmp_path / "data").is_mount),
    ]:
        web = resource(how)
        advised = ['write check.timeout = "40s"'] if how.agent == "heartbeat:Filesystem" else []
        assert [remark.fix for remark in await validate_all([web])] == advised
        assert await agent.probe_many({"web": web}) == {}
        await agent.start(web, 1)
        assert is_there()
        assert (await agent.probe(web)).presence is Presence.RUNNING
        await agent.stop(web)
        assert not is_there()


@pytest.mark.parametrize(
    ("level", "kind", "fault", "reason"),
    [
        ("10", "ramfs", "rm {device}", "Failed to read device"),
        ("20", "tmpfs", "mount -o remount,ro {directory}", "Failed to write status file"),
    ],
)
async def test_a_deeper_monitor_finds_a_bad_disk_that_is_still_mounted(wired, tmp_path, level, kind, fault, reason):
    agent, sh = wired()
    # The lab has no disk of its own, so a file stands in. Reading it past the cache needs a folder that is on a disk.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        mount = {"device": f"{folder}/disk", "directory": str(tmp_path / "data"), "fstype": kind}
        sh("truncate -s 4k {device}; mkdir {directory}; mount -t {fstype} {device} {directory}".format(**mount))
        files = resource(Ocf("heartbeat:Filesystem", mount | {"OCF_CHECK_LEVEL": level}))
        assert not any(remark.error for remark in await validate_all([files]))
        await agent.start(files, 1)
        assert (await agent.probe_many({"web": files}))["web"].presence is Presence.RUNNING
        assert os.listdir(tmp_path / "data") == []
        for _ in range(2):  # The first monitor after a probe is that of an adoption, and a plain one.
            assert (await agent.probe(files)).presence is Presence.RUNNING

        sh(fault.format(**mount))
        assert (await agent.probe_many({"web": files}))["web"].presence is Presence.RUNNING
        assert (await agent.probe(files)).presence is Presence.RUNNING
        found = await agent.probe(files)
        assert (found.presence, reason in found.detail) == (Presence.BROKEN, True)
        await agent.stop(files)
        assert not (tmp_path / "data").is_mount()


async def test_a_misconfigured_one_says_why_and_still_stops(wired):
    agent, _ = wired()
    for how, reason in [
        (Ocf("heartbeat:IPaddr2", {"ip": "192.0.2.10", "nic": "eth9"}), "findif"),
        (Ocf("heartbeat:IPaddr2", {"ip": "198.51.100.1"}), "findif"),
        (Ocf("heartbeat:IPaddr2", {"ip": "192.0.2.300"}), "IPaddr2 start"),
        (Ocf("heartbeat:Filesystem", {"directory": "/run/data"}), "Please set OCF_RESKEY_device"),
        (Ocf("heartbeat:Filesystem", {"device": "/run/none", "directory": "/run/data", "fstype": "ext4"}), "none"),
    ]:
        web = resource(how)
        assert (await agent.probe(web)).presence in (Presence.STOPPED, Presence.UNFIT)
        with pytest.raises(AgentError, match=reason):
            await agent.start(web, 1)
        await agent.stop(web)

    typo, pgsql = Ocf("heartbeat:IPaddr2", {"ip": "192.0.2.10", "cidr_netmsk": "24"}), Ocf("heartbeat:pgsql")
    rabbit = Ocf("heartbeat:rabbitmq-cluster")
    remarks = await validate_all([resource(typo, name="a"), resource(pgsql, name="b"), resource(rabbit, name="c")])
    first, second = (remark for remark in remarks if not remark.advice)
    assert (first.fix, first.error) == ("did you mean 'cidr_netmask'?", True)
    assert "rabbitmq-cluster calls Pacemaker's cibadmin" in second.text


def test_advice_on_timeouts_holds_up_no_change_and_ends_when_it_is_followed(lab):
    lab = lab(1, 1)
    (host,) = lab.hosts
    data = '[resources.data]\ntype = "ocf"\n'
    lab.start(f'{data}agent = "heartbeat:Dummy"\n')
    wait_until(lambda: lab.status()["resources"].get("data", {}).get("state") == "started", "the start")

    def apply(text):
        lab.write_config(text)
        return json.loads(host.hactl("apply", "--json"))["warnings"]

    def doctor():
        findings = json.loads(host.hactl("doctor", "--json", status=None))["findings"]
        return {each["severity"]: each["fix"] for each in findings if each["check"] == "this-host"}

    data += 'agent = "heartbeat:Filesystem"\n'
    data += 'params = { device = "tmpfs", directory = "/run/data", fstype = "tmpfs", OCF_CHECK_LEVEL = 20 }\n'
    (warning,) = apply(data)
    assert 'heartbeat:Filesystem advises more time than the default; write check.timeout = "40s"' in warning
    wait_until(lambda: host.run("ls", "/run/data/.Filesystem_status").stdout.startswith("data"), "the deeper monitor")
    assert doctor() == {"ok": "", "warning": 'Write check.timeout = "40s".'}
    assert (apply(f'{data}check.timeout = "40s"\n'), doctor()) == ([], {"ok": ""})
