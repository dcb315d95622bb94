"""The agent hacrm:lsb, against an init script that works as Debian's do, through start-stop-daemon."""

import subprocess

import pytest
from msgspec.structs import replace

from hacore.config.model import Ocf
from halrm.seams import AgentError, Presence
from tests.lab.agent import resource

SCRIPT = """#!/bin/sh
PATH=$PATH:/usr/sbin:/sbin
case $1 in
start) start-stop-daemon --start --background --make-pidfile --pidfile "$0.pid" --exec /bin/sleep -- 300 ;;
stop) [ -e "$0.deaf" ] || start-stop-daemon --stop --pidfile "$0.pid" --remove-pidfile ;;
status) echo "Memory usage: 1M"; [ -e "$0.confused" ] && exit 4; start-stop-daemon --status --pidfile "$0.pid" ;;
esac
"""


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "my daemon"
    path.write_text(SCRIPT)
    path.chmod(0o755)
    yield path
    path.with_suffix(".deaf").unlink(missing_ok=True)
    subprocess.run([path, "stop"], capture_output=True)


def by(script):
    return resource(Ocf("hacrm:lsb", {"script": str(script)}))


async def test_start_and_stop(agent, script):
    assert (await agent.probe(by(script))).presence is Presence.STOPPED
    await agent.start(by(script), 1)
    assert (await agent.probe(by(script))).presence is Presence.RUNNING
    for _ in range(2):
        await agent.stop(by(script))
    assert (await agent.probe(by(script))).presence is Presence.STOPPED


async def test_what_someone_else_started_is_found(agent, script):
    subprocess.run([script, "start"], check=True)
    assert (await agent.probe(by(script))).presence is Presence.RUNNING


@pytest.mark.parametrize("fault", [".deaf", ".confused"])
async def test_a_stop_counts_only_if_the_status_agrees(agent, script, fault):
    await agent.start(by(script), 1)
    script.with_suffix(fault).touch()
    with pytest.raises(AgentError, match="after its stop"):
        await agent.stop(replace(by(script), stop_timeout=0.1))


async def test_a_host_without_the_script_is_unfit(agent, tmp_path):
    assert (await agent.probe(by(tmp_path / "none"))).presence is Presence.UNFIT


@pytest.mark.parametrize("status", ["exit 1", "echo Usage: start or stop; exit 3"])
async def test_a_failed_stop_is_not_forgiven_on_a_doubtful_status(agent, script, status):
    await agent.start(by(script), 1)
    script.write_text(f"#!/bin/sh\n[ $1 = stop ] && exit 1\n{status}\n")
    with pytest.raises(AgentError, match="stop failed"):
        await agent.stop(by(script))
    script.write_text(SCRIPT)


async def test_a_script_without_status_is_unfit_and_is_never_started(agent, script):
    script.write_text('#!/bin/sh\n[ $1 = start ] && touch "$0.ran"\necho Usage: start or stop\nexit 1\n')
    assert (await agent.probe(by(script))).presence is Presence.UNFIT
    with pytest.raises(AgentError, match="has no status action"):
        await agent.start(by(script), 1)
    await agent.stop(by(script))
    assert not script.with_suffix(".ran").exists()
