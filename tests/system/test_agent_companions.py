"""Units that a resource pulls in, on a real systemd: none may undo its stop, or keep that from ending."""

import pytest

from halrm.seams import AgentError, Presence, ProbeResult
from tests.system.nspawn import Lab, wait_for
from tests.system.test_agent_host import STAND_IN, restart_agent
from tests.system.test_agent_units import SERVER, SLEEP
from tests.system.units import install, managed, states

TIMER = "[Timer] | OnActiveSec=1h"
JOB = "[Service] | Type=oneshot | ExecStart=true"
NEEDS_APP = f"[Unit] | Requires=X.service | After=X.service | {JOB}"
# In each, X.service is the resource and wants the first unit. The unit named apart would start it again.
SHAPES = {
    "viatarget": (
        "X-job.timer",
        {
            "X.target": "[Unit] | Wants=X-job.timer X-other.service",
            "X-other.service": SLEEP,
            "X-job.timer": TIMER,
            "X-job.service": NEEDS_APP,
        },
    ),
    "viaservice": (
        "X-job.timer",
        {
            "X-job.timer": TIMER,
            "X-job.service": f"[Unit] | Requires=X-prep.service | {JOB}",
            "X-prep.service": NEEDS_APP,
        },
    ),
    "onsuccess": (
        "X-job.timer",
        {
            "X-job.timer": TIMER,
            "X-job.service": f"[Unit] | OnSuccess=X-next.service | {JOB}",
            "X-next.service": NEEDS_APP,
        },
    ),
    "unordered": ("X-tail.service", {"X-tail.service": f"[Unit] | Wants=X.service | {SLEEP} | Restart=always"}),
    "upheld": (
        "X.target",
        {"X.target": "[Unit] | Upholds=X-job.timer", "X-job.timer": TIMER, "X-job.service": NEEDS_APP},
    ),
    "beside": (
        "X-tail.service",
        {
            "X.target": "[Unit] | Wants=X-job.timer X-tail.service",
            "X-job.timer": TIMER,
            "X-job.service": NEEDS_APP,
            "X-tail.service": f"[Unit] | Wants=X.service | {SLEEP} | Restart=always",
        },
    ),
}
ON_ENGINE = f"[Unit] | Wants=X-engine.service | After=X-engine.service | {SLEEP}"
SOCKET = "[Socket] | ListenStream=/run/X"
# In each, X-engine.service is shared, and pulls in the resource.
ENGINES = {
    "shim": {"X.service": ON_ENGINE.replace("engine", "shim"), "X-shim.service": ON_ENGINE},
    "ownsocket": {
        "X.service": ON_ENGINE,
        "X-engine.service": f"[Unit] | Wants=X.service X-engine.socket | After=X-engine.socket | {SLEEP}",
        "X-engine.socket": SOCKET,
    },
    "bysocket": {
        "X.service": f"[Unit] | Wants=X-engine.service X-engine.socket | After=X-engine.socket | {SLEEP}",
        "X-engine.socket": SOCKET,
    },
    "bytarget": {
        "X.service": ON_ENGINE,
        "X-engine.service": f"[Unit] | Wants=X-guests.target | {SLEEP}",
        "X-guests.target": "[Unit] | Wants=X.service",
    },
}


def install_as(host, word, files):
    install(host, {name.replace("X", word): text.replace("X", word) for name, text in files.items()})


@pytest.fixture(scope="module")
def host():
    with Lab(["node1"]) as lab:
        lab.hosts[0].write("/etc/systemd/system/halrm.service", STAND_IN)
        yield lab.hosts[0]


@pytest.fixture
def agent(host):
    return restart_agent(host)


@pytest.mark.parametrize("shape", SHAPES)
def test_what_the_start_pulled_in_does_not_start_it_again(host, agent, shape):
    starter, files = SHAPES[shape]
    files = {"X.service": f"[Unit] | Wants={next(iter(files))} | {SLEEP}", **files}
    install_as(host, shape, files)
    app, starter = managed(f"{shape}.service"), starter.replace("X", shape)
    assert agent.validate([app]) == []
    for end in (agent.stop, agent.kill):
        agent.start(app, 1)
        wait_for(lambda: states(host, starter) == ["active"], starter, timeout=20)
        end(app, limit=20)
        assert states(host, shape, starter) == ["inactive"] * 2


@pytest.mark.parametrize("shape", ENGINES)
def test_an_engine_is_left_running_with_a_warning(host, agent, shape):
    files = {"X-engine.service": f"[Unit] | Wants=X.service | {SLEEP}", **ENGINES[shape]}
    install_as(host, shape, files)
    guest = managed(f"{shape}.service")
    [remark] = agent.validate([guest])
    assert remark.text.startswith(f"{shape}-engine.service is left running, and pulls in {shape}.service")
    agent.start(guest, 1)
    agent.stop(guest)
    shared = [name.replace("X", shape) for name in files if name != "X.service"]
    assert states(host, shape, *shared) == ["inactive", *["active"] * len(shared)]


def test_a_target_within_the_resources_target_may_leave_no_worker_behind(host, agent):
    files = {
        "X.target": "[Unit] | Wants=X.service X-sub.target",
        "X.service": f"[Unit] | PartOf=X.target | {SLEEP}",
        "X-sub.target": "[Unit] | Wants=X-worker.service X-job.timer",
        "X-worker.service": SLEEP,
        "X-job.timer": TIMER,
        "X-job.service": NEEDS_APP,
    }
    install_as(host, "nested", files)
    with pytest.raises(AgentError, match=r"starts nested-worker\.service but would not stop it"):
        agent.start(managed("nested.target"), 1)


@pytest.mark.parametrize("kind", ["target", "socket"])
def test_a_companion_that_a_member_upholds(host, agent, kind):
    name = f"up{kind}"
    install(
        host,
        {
            f"{name}.{kind}": "[Unit]" if kind == "target" else f"[Socket] | ListenStream=/run/{name}",
            f"{name}.service": f"[Unit] | Upholds={name}-side.service | {SLEEP} | [Install] | WantedBy={name}.target",
            f"{name}-side.service": f"[Unit] | Wants={name}.service | After={name}.service | StartLimitIntervalSec=0"
            f" | {SLEEP} | ExecStop=sleep 2.5",
        },
    )
    if kind == "target":
        host.run(f"systemctl enable {name}.service")
    each = managed(f"{name}.{kind}")
    agent.start(each, 1)
    host.run(f"nc -zU /run/{name}", check=False)
    wait_for(lambda: states(host, name, f"{name}-side") == ["active"] * 2, "both", timeout=20)
    agent.stop(each, limit=20)
    assert states(host, name, f"{name}-side") == ["inactive"] * 2


def test_a_helper_that_crashed_earlier_does_not_fail_a_stop_without_force(host, agent):
    helper, db = "pg_receivewal@15-main.service", managed("postgresql.service", "db", force=False)
    host.run(["systemctl", "enable", helper])
    agent.start(db, 1)
    wait_for(lambda: states(host, helper) == ["active"], "the helper", timeout=20)
    host.run(f"systemctl kill --signal=KILL {helper}")
    wait_for(lambda: host.out(f"systemctl show -P SubState {helper}") == "auto-restart", "its crash", timeout=20)
    agent.stop(db)
    assert states(host, SERVER, helper) == ["inactive"] * 2
    assert agent.probe(db) == ProbeResult(Presence.STOPPED)


@pytest.mark.parametrize("is_part", [True, False])
def test_a_timer_that_refuses_a_manual_stop(host, agent, is_part):
    name = "part" if is_part else "loose"
    install(
        host,
        {
            f"{name}.service": f"[Unit] | Wants={name}-job.timer | {SLEEP}",
            f"{name}-job.timer": f"[Unit] | RefuseManualStop=yes | {f'PartOf={name}.service' * is_part} | {TIMER}",
            f"{name}-job.service": NEEDS_APP.replace("X", name),
        },
    )
    each = managed(f"{name}.service")
    assert ["RefuseManualStop" in remark.text for remark in agent.validate([each])] == ([] if is_part else [True])
    agent.start(each, 1)
    wait_for(lambda: states(host, f"{name}-job.timer") == ["active"], "the timer", timeout=20)
    if is_part:
        agent.stop(each, limit=20)
        assert states(host, name, f"{name}-job.timer") == ["inactive"] * 2
    else:
        with pytest.raises(AgentError, match=r"loose-job\.timer"):
            agent.stop(each, limit=20)
