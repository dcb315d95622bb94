"""The stand-ins as programs, found and called as agents do it."""

import asyncio
import contextlib
import os
import shutil
import stat
from pathlib import Path

import pytest

from halrm.tools import links
from halrm.tools.links import ToolLinks
from tests.lab.agent import PATIENCE, until

LIBRARY = "OCF_ROOT=/usr/lib/ocf; . $OCF_ROOT/lib/heartbeat/ocf-shellfuncs; "


@contextlib.asynccontextmanager
async def serving(node):
    task = asyncio.create_task(node.service.run())
    await until(lambda: os.path.exists(f"{node.host.config.run_dir}/tools/socket"))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def shell(node, script, resource=None):
    env = ToolLinks(node.host).environment(replicated=resource is None) | node.variables(resource)
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec("/bin/sh", "-c", script, env=env, stdout=pipe, stderr=pipe)
    out, errors = await process.communicate()
    return process.returncode, out.decode(), errors.decode()


async def test_an_agent_finds_the_tools_both_ways_and_its_write_reaches_the_store(rig):
    async with serving(rig.alpha):
        script = "attrd_updater -n k -v 'a b é' && $HA_SBIN_DIR/crm_attribute -l reboot -n k -G -q"
        assert await shell(rig.alpha, script) == (0, "a b é\n", "")
        await until(lambda: rig.alpha.link.commits)
    assert await rig.labels("alpha") == {"k": "a b é"}


async def test_the_shell_library_gets_the_nodes_name_and_the_clusters_state(rig):
    async with serving(rig.alpha):
        assert await shell(rig.alpha, LIBRARY + "ocf_local_nodename") == (0, "alpha\n", "")
        status, out, errors = await shell(rig.alpha, LIBRARY + "crm_mon_no_validation -1 --output-as=xml")
    assert (status, errors) == (0, "") and '<node name="beta"' in out


async def test_an_agent_without_replicas_keeps_its_name_for_the_host_and_its_other_programs(rig):
    script = LIBRARY + 'attrd_updater -N "$(ocf_local_nodename)" -n k -v "$(ocf_local_nodename)"; ls "$HA_SBIN_DIR"'
    async with serving(rig.alpha):
        _, out, _ = await shell(rig.alpha, script, resource="db")
        await rig.alpha.flush()
    assert set(out.split()) >= set(os.listdir("/usr/sbin"))
    assert await rig.labels("alpha") == {"k": os.uname().nodename}


def test_the_stand_ins_hide_the_real_tools_and_a_new_program_shows_up(rig, tmp_path, monkeypatch):
    (system := tmp_path / "sbin").mkdir()
    (system / "crm_mon").touch()
    os.utime(system, (1, 1))
    monkeypatch.setattr(links, "SYSTEM_FOLDER", str(system))
    tool_links = ToolLinks(rig.alpha.host)
    folder = Path(tool_links.environment(replicated=False)["HA_SBIN_DIR"])
    assert (folder / "crm_mon").resolve().name == "stand-in"
    (system / "sm-notify").touch()
    tool_links.environment(replicated=False)
    assert (folder / "sm-notify").resolve() == system / "sm-notify"


async def test_a_call_waits_for_the_next_daemon(rig):
    async with serving(rig.alpha):
        pass
    call = asyncio.create_task(shell(rig.alpha, "crm_node -n"))
    await asyncio.wait([call], timeout=0.3)
    assert not call.done()
    rig.alpha.restart()
    async with serving(rig.alpha):
        assert await call == (0, "alpha\n", "")


async def test_a_call_fails_at_once_where_no_daemon_has_run(rig):
    status, _, errors = await shell(rig.alpha, "crm_node -n")
    assert status == 102 and "not connected to halrm" in errors


async def test_the_socket_is_private_and_comes_back_with_the_links(rig):
    path = f"{rig.alpha.host.config.run_dir}/tools/socket"
    async with serving(rig.alpha):
        shutil.rmtree(os.path.dirname(path))
        await until(lambda: os.path.exists(path))
        assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
        assert await shell(rig.alpha, "crm_node -n") == (0, "alpha\n", "")


@pytest.mark.parametrize("line", ["cibadmin --replace --xml-text secret", "pacemakerd --shutdown"])
async def test_the_silent_tools_refuse_everything_else(rig, line):
    async with serving(rig.alpha):
        assert (await shell(rig.alpha, line))[0] == 64
    assert "does not support" in rig.alpha.log and "secret" not in rig.alpha.log


async def test_calls_use_the_store_again_once_it_is_back(rig):
    async with serving(rig.alpha):
        rig.alpha.link.cut = True
        assert await rig.alpha("crm_node -q") == "0\n"
        rig.alpha.link.cut, reads = False, rig.alpha.link.reads
        await until(lambda: rig.alpha.link.reads > reads)
        async with asyncio.timeout(PATIENCE):
            while await rig.alpha("crm_node -q") != "1\n":
                await asyncio.sleep(0.01)
