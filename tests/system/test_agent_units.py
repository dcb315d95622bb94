"""The `systemd` agent on a real systemd: what a resource owns, wrappers, clashes and variables."""

import pytest

from halrm.agents.systemd.holds import helper_name
from halrm.seams import AgentError, Presence, ProbeResult
from tests.system.cluster import main_pid
from tests.system.nspawn import Lab, wait_for
from tests.system.test_agent_host import STAND_IN, presence, restart_agent
from tests.system.units import install, managed, states

SERVER = "postgresql@15-main.service"
DB = managed("postgresql.service", "db")
SLEEP = "[Service] | ExecStart=sleep 300"
UMBRELLA = "[Service] | Type=oneshot | RemainAfterExit=yes | ExecStart=true"


@pytest.fixture(scope="module")
def host():
    with Lab(["node1"]) as lab:
        lab.hosts[0].write("/etc/systemd/system/halrm.service", STAND_IN)
        yield lab.hosts[0]


@pytest.fixture
def agent(host):
    return restart_agent(host)


def know(agent, *resources):
    agent.know({each.name: each for each in resources})


def environment(host, unit):
    pid = wait_for(lambda: main_pid(host, unit), unit)
    wait_for(lambda: host.out(f"cat /proc/{pid}/comm") in ("sleep", "postgres"), "its exec")
    return {line for line in host.out(f"cat /proc/{pid}/environ").split("\0") if line.startswith("HA_")}


def reloads(host):
    return host.journal("_PID=1").count("Reloading.")


def test_debians_postgresql(host, agent):
    assert agent.validate([DB, managed("nginx.service"), managed("ssh.service")]) == []
    assert agent.validate([managed(SERVER)]) == []
    know(agent, DB, managed("nginx.service"), managed("ssh.service"))
    agent.start(DB, 1)
    host.run("pg_isready")
    agent.use({"db": DB})
    assert agent.use({"db": DB})["db"].memory > 1 << 20

    change = agent.begin("changed", DB)
    host.run(f"systemctl kill --signal=KILL {SERVER}")
    change()
    assert presence(agent, DB) is Presence.BROKEN
    wait_for(lambda: agent.probe(DB).detail == f"{SERVER} was killed by SIGKILL", "the reason", timeout=20)
    agent.stop(DB)

    agent.start(DB, 2)
    host.run(f"systemctl kill --signal=STOP {SERVER}")
    agent.kill(DB)
    assert not host.ok("pgrep -x postgres")

    host.run(f"systemctl start {SERVER}")
    assert agent.probe_many({"db": DB}) == {
        "db": ProbeResult(Presence.BROKEN, f"{SERVER} runs without postgresql.service")
    }
    agent.stop(DB)
    assert not host.ok("pgrep -x postgres")

    host.write("/etc/postgresql/15/main/conf.d/bad.conf", "nonsense\n")
    with pytest.raises(AgentError, match=f"journalctl -u {SERVER}"):
        agent.start(DB, 3)
    host.run("rm /etc/postgresql/15/main/conf.d/bad.conf")
    agent.stop(DB)
    assert agent.probe(DB) == ProbeResult(Presence.STOPPED)


def test_debians_backup_units_do_not_stay_behind_to_start_the_server_again(host, agent):
    helpers = ("pg_dump@15-main.timer", "pg_receivewal@15-main.service")
    host.run(["systemctl", "enable", *helpers])
    try:
        assert agent.validate([DB]) == []
        for end in (agent.stop, agent.kill):
            agent.start(DB, 1)
            wait_for(lambda: states(host, *helpers) == ["active"] * 2, "the helpers", timeout=20)
            end(DB)
            assert states(host, SERVER, *helpers) == ["inactive"] * 3
        agent.start(DB, 2)
        host.run(["systemctl", "stop", *helpers])
        assert agent.probe(DB) == ProbeResult(Presence.RUNNING)
    finally:
        host.run(["systemctl", "disable", "--now", *helpers])
        agent.stop(DB)


@pytest.mark.parametrize("link", ["Requires", "Wants", "BindsTo"])
def test_a_socket_that_its_service_pulls_in_does_not_stay_behind(host, agent, link):
    install(
        host,
        {
            "served.socket": "[Socket] | ListenStream=/run/served",
            "served.service": f"[Unit] | {link}=served.socket motor.service | After=motor.service | {SLEEP}",
            "motor.service": f"[Unit] | Wants=served.service | {SLEEP}",
        },
    )
    served = managed("served.service")
    know(agent, served)
    for end in (agent.stop, agent.kill):
        agent.start(served, 1)
        assert agent.probe(served) == ProbeResult(Presence.RUNNING)
        end(served)
        host.run("nc -zU /run/served", check=False)
        assert states(host, "served", "served.socket", "motor") == ["inactive", "inactive", "active"]


def test_a_helper_that_restarts_does_not_undo_the_stop(host, agent):
    install(
        host,
        {
            "slow.service": "[Unit] | Wants=tail.service chore.timer | [Service] | ExecStart=sleep 300"
            " | ExecStartPost=sh -c 'touch /run/slow; echo start >> /run/slow.log'"
            " | ExecStop=sh -c 'rm /run/slow; sleep 1'",
            "tail.service": "[Unit] | Wants=slow.service | After=slow.service | StartLimitIntervalSec=0 | [Service]"
            " | ExecStart=sh -c 'while test -e /run/slow; do sleep 0.05; done' | Restart=always"
            " | ExecStopPost=sh -c 'test -e /run/slow || echo too late >> /run/slow.log'",
            "chore.timer": "[Timer] | OnActiveSec=1h",
            "chore.service": f"[Unit] | Wants=slow.service | {SLEEP}",
        },
    )
    slow = managed("slow.service")
    agent.start(slow, 1)
    wait_for(lambda: states(host, "tail", "chore.timer") == ["active"] * 2, "the helpers")
    agent.stop(slow, limit=10)
    assert states(host, "slow", "tail", "chore.timer") == ["inactive"] * 3
    assert host.out("cat /run/slow.log") == "start"


def test_companions_stop_in_their_order_and_before_what_they_follow(host, agent):
    def service(name, links):
        return (
            f"[Unit] | {links} | {SLEEP} | ExecStop=sh -c 'echo {name} >> /run/chain; sleep 0.3; echo . >> /run/chain'"
        )

    install(
        host,
        {
            "base.service": service("base", "Wants=relay.service front.service"),
            "relay.service": service("relay", "Wants=base.service | After=base.service"),
            "front.service": service("front", "Wants=base.service | After=base.service relay.service"),
        },
    )
    base = managed("base.service")
    agent.start(base, 1)
    wait_for(lambda: states(host, "relay", "front") == ["active"] * 2, "the companions")
    agent.stop(base, limit=10)
    assert host.out("cat /run/chain").split() == ["front", ".", "relay", ".", "base", "."]


def test_companions_that_it_upholds_do_not_keep_it_from_stopping(host, agent):
    companion = f"[Unit] | StartLimitIntervalSec=0 | Wants=hub.service | After=hub.service {{}} | {SLEEP}".format
    install(
        host,
        {
            "hub.service": f"[Unit] | Upholds=inner.service outer.service | {SLEEP}",
            "inner.service": companion(""),
            "outer.service": companion("inner.service") + " | ExecStop=sleep 1",
        },
    )
    hub = managed("hub.service")
    agent.start(hub, 1)
    wait_for(lambda: states(host, "inner", "outer") == ["active"] * 2, "the companions")
    agent.stop(hub, limit=15)
    assert states(host, "hub", "inner", "outer") == ["inactive"] * 3


def test_vetting_finds_what_the_host_starts_at_boot(host, agent):
    early = f"[Unit] | Wants=postgresql.service | {SLEEP} | [Install] | WantedBy=multi-user.target"
    install(host, {"early.service": early})
    host.run("systemctl enable early")
    remarks = agent.validate([DB])
    host.run("systemctl disable early")
    assert ["early.service pulls in postgresql.service at boot" in each.text for each in remarks] == [True]
    assert [each.error for each in agent.validate([managed("multi-user.target")])] == [True]

    host.write("/etc/init.d/legacy", "#!/bin/sh\n", 0o755)
    host.run("mkdir -p /etc/rc2.d; ln -s ../init.d/legacy /etc/rc2.d/S01legacy; systemctl daemon-reload")
    [remark] = agent.validate([managed("legacy.service")])
    host.run("rm /etc/init.d/legacy /etc/rc2.d/S01legacy")
    assert remark.fix.startswith("take legacy.service out of multi-user.target")


def test_resources_that_overlap_and_run_already_keep_running(host, agent):
    install(host, {"twin.socket": "[Socket] | ListenStream=/run/twin", "twin.service": SLEEP})
    host.run("systemctl start twin.socket twin.service")
    both = managed("twin.socket", "door"), managed("twin.service", "room")
    know(agent, *both)
    assert [presence(agent, each) for each in both * 2] == [Presence.RUNNING] * 4
    for each in both:
        agent.stop(each)
    assert states(host, "twin.socket", "twin.service") == ["inactive"] * 2

    agent.know({"door": both[0]})
    agent.start(both[0], 1)
    host.run("systemctl start twin.service")
    agent.know({"door (leaving)": both[0], "room": both[1]})
    assert presence(agent, both[1]) is Presence.UNKNOWN
    agent.stop(both[0])


def test_an_upgrade_restarts_nothing_for_a_part_that_was_down_already(host, agent):
    part = f"[Unit] | PartOf=duo.target | {SLEEP}"
    install(host, {"duo.target": "[Unit] | Wants=up.service down.service", "up.service": part, "down.service": part})
    duo = managed("duo.target")
    host.run("systemctl start duo.target; systemctl kill --signal=KILL down")
    wait_for(lambda: states(host, "down") == ["failed"], "the crash")
    assert presence(agent, duo) is Presence.BROKEN
    hold = helper_name("hold", "duo.target")
    host.run(["systemd-run", f"--unit={hold}", "--service-type=oneshot", "--remain-after-exit", "true"])
    assert agent.probe(duo) == ProbeResult(Presence.RUNNING)
    assert any("runs on without down.service" in event.text for event in agent.events())
    agent = restart_agent(host)
    assert agent.probe(duo) == ProbeResult(Presence.RUNNING)
    host.run("systemctl start down")
    assert agent.probe(duo) == ProbeResult(Presence.RUNNING)
    host.run("systemctl stop down")
    assert presence(agent, duo) is Presence.BROKEN
    agent.stop(duo)


def test_parts_are_owned_and_what_is_only_needed_is_not(host, agent):
    part = "[Unit] | PartOf=site.target"
    install(
        host,
        {
            "site.target": "[Unit] | Wants=front.service once.service off.service unmet.service dbus.service tmp.mount"
            " network-online.target halrm.service",
            "front.service": f"{part} | Requires=engine.service | Wants=sidecar.service | RefuseManualStop=yes"
            f" | {SLEEP}",
            "sidecar.service": f"[Unit] | BindsTo=front.service | After=front.service | {SLEEP}",
            "enabled.service": f"{SLEEP} | [Install] | WantedBy=site.target",
            "once.service": f"{part} | [Service] | Type=oneshot | ExecStart=true",
            "unmet.service": f"{part} | ConditionPathExists=/none | {SLEEP}",
            "spare.service": f"{part} | {SLEEP}",
            "engine.service": SLEEP,
        },
    )
    host.run("systemctl enable enabled; systemctl mask off")
    site, members = managed("site.target"), ("front", "sidecar", "enabled")
    assert agent.validate([site]) == []
    for end in ("stop", "kill"):
        agent.start(site, 7)
        assert states(host, *members, "spare") == ["active"] * 3 + ["inactive"]
        assert environment(host, "sidecar") == {"HA_TOKEN=7", "HA_RESOURCE=site", "HA_NODE=node1"}
        assert agent.probe(site) == ProbeResult(Presence.RUNNING)
        host.run("systemctl start spare")
        getattr(agent, end)(site)
        assert states(host, *members, "spare") == ["inactive"] * 4
        assert states(host, "engine", "dbus", "halrm") == ["active"] * 3

    before = reloads(host)
    agent.start(site, 8)
    assert "HA_TOKEN=8" in environment(host, "front")
    assert reloads(host) == before > 0
    host.run("systemctl disable enabled")
    agent = restart_agent(host)
    agent.stop(site)
    assert states(host, *members) == ["inactive"] * 3
    assert not host.out("systemctl list-units --no-legend 'hacrm-*'")


def test_a_target_that_would_leave_a_member_behind_is_refused(host, agent):
    install(host, {"loose.target": "[Unit] | Wants=vague.service", "vague.service": SLEEP})
    unprotected = managed("loose.target")
    with pytest.raises(AgentError, match=r"add PartOf=loose.target to vague.service"):
        agent.start(unprotected, 1)
    assert "add PartOf=" in agent.validate([unprotected])[0].fix
    assert states(host, "vague") == ["inactive"]
    agent.stop(unprotected)


@pytest.mark.parametrize(
    ("unit", "text", "poke", "job"),
    [
        ("tick.timer", "[Timer] | OnActiveSec=10ms | AccuracySec=10ms", "true", "tick.service"),
        ("spool.path", "[Path] | PathChanged=/run/spool", "touch /run/spool", "spool.service"),
        ("gate.socket", "[Socket] | ListenStream=/run/gate | Accept=yes", "nc -zU /run/gate", "gate@.service"),
    ],
)
def test_what_is_triggered_is_owned_and_may_fail(host, agent, unit, text, poke, job):
    install(host, {unit: text, job: SLEEP})
    each = managed(unit)

    def running():
        listed = host.out(f"systemctl list-units --plain --no-legend --state=running '{each.name}*.service'")
        return [line.split()[0] for line in listed.splitlines()]

    for end in ("crash", "stop", "kill"):
        agent.start(each, 5)
        host.run(poke)
        [name] = wait_for(running, "the job")
        assert "HA_TOKEN=5" in environment(host, name)
        if end == "crash":
            host.run(["systemctl", "kill", "--signal=KILL", name])
            wait_for(lambda: not running(), "its end")
        host.run("systemctl daemon-reload")
        assert agent.probe(each) == ProbeResult(Presence.RUNNING)
        (agent.kill if end == "kill" else agent.stop)(each)
        assert not running()
        assert agent.probe(each) == ProbeResult(Presence.STOPPED)


def wrapper(host, name, start="true", stop="true", more="", **policy):
    work = f"ExecStart=touch /run/{name} | ExecStart={start} | ExecStop={stop} | ExecStop=rm -f ${{WORK}}"
    settings = f"[Service] | Type=oneshot | RemainAfterExit=yes | WorkingDirectory=-/run | Environment=WORK={name}"
    install(host, {f"{name}.service": f"{settings} | {work} | {more}"})
    return managed(f"{name}.service", **policy)


@pytest.mark.parametrize("force", [True, False])
def test_a_wrappers_failed_stop_stays_one(host, agent, force):
    each = wrapper(host, "stack", stop="test ! -e /run/jammed", force=force)
    assert [remark.fix for remark in agent.validate([each])] == ["add force = false"] * force
    for way_out, cleaned in (("rm /run/jammed", True), ("systemctl reset-failed stack.service", False)):
        agent.start(each, 1)
        host.run("touch /run/jammed")
        for _ in range(2):
            with pytest.raises(AgentError, match=r"systemctl reset-failed stack.service"):
                agent.stop(each)
            agent.abort(each)
            with pytest.raises(AgentError):
                agent.kill(each)
            agent = restart_agent(host)
        assert presence(agent, each) is Presence.BROKEN
        host.run(way_out)
        agent.stop(each)
        assert host.ok("test ! -e /run/stack") == cleaned
        assert agent.probe(each) == ProbeResult(Presence.STOPPED)
    host.run("rm /run/jammed")


def test_a_wrappers_stop_that_is_killed_or_times_out_is_none(host, agent):
    each = wrapper(host, "hung", stop="-sleep 300")
    agent.start(each, 1)
    with pytest.raises(TimeoutError):
        agent.stop(each, limit=1)
    wait_for(lambda: states(host, "hung") == ["deactivating"])
    with pytest.raises(AgentError, match=r"hung.service was cut short.* run truncate ") as failure:
        agent.kill(each)
    assert presence(restart_agent(host), each) is Presence.BROKEN
    host.run(str(failure.value).rpartition(" run ")[2])
    agent.stop(each)

    each = wrapper(host, "late", stop="sleep 300", more="TimeoutStopSec=200ms", force=False)
    agent.start(each, 1)
    for _ in range(2):
        with pytest.raises(AgentError, match=r"failed \(timeout\)"):
            agent.stop(each)


@pytest.mark.parametrize("start", ["false", "sh -c 'trap \"exit 0\" TERM; touch /run/begun; sleep 300 & wait'"])
def test_a_wrapper_that_started_half_way_gets_its_stop(host, agent, start):
    each = wrapper(host, "half", start=start, force=False)
    starting = agent.begin("start", each, 1)
    wait_for(lambda: host.ok("test -e /run/begun || systemctl is-failed half"), "its start")
    agent.abort(each)
    with pytest.raises(AgentError):
        starting()
    agent.stop(each)
    assert not host.ok("test -e /run/half")
    assert agent.probe(each) == ProbeResult(Presence.STOPPED)


def test_an_ordinary_daemons_crash_is_cleaned_up(host, agent):
    web = managed("nginx.service")
    agent.start(web, 1)
    host.run("systemctl kill --signal=KILL nginx")
    wait_for(lambda: presence(agent, web) is Presence.BROKEN)
    agent.stop(web)
    assert agent.probe(web) == ProbeResult(Presence.STOPPED)


def test_resources_that_overlap_are_refused(host, agent):
    install(host, {"nightly.timer": "[Timer] | OnActiveSec=1h", "nightly.service": SLEEP, "real.service": SLEEP})
    host.run("ln -s real.service /etc/systemd/system/alias.service; systemctl daemon-reload")
    for units in [
        ("postgresql.service", SERVER),
        ("nightly.timer", "nightly.service"),
        ("real.service", "alias.service"),
    ]:
        for first, second in (units, units[::-1]):
            old, new = managed(first, "old"), managed(second, "new")
            assert ["belongs to both" in each.text for each in agent.validate([old, new]) if each.error] == [True]
            know(agent, old)
            agent.start(old, 1)
            know(agent, old, new)
            assert agent.probe_many({"new": new})["new"].presence is Presence.UNKNOWN
            with pytest.raises(AgentError, match="belongs to both new and old"):
                agent.start(new, 2)
            agent.stop(new)
            assert agent.probe(old) == ProbeResult(Presence.RUNNING)
            agent.stop(old)
            assert agent.probe_many({"new": new}) == {}


@pytest.mark.parametrize("link", ["Wants", "Requires", "BindsTo", "Upholds", "OnFailure"])
def test_a_start_that_would_pull_in_another_resource_is_refused(host, agent, link):
    install(
        host,
        {
            "base.service": f"[Unit] | Wants=core.service | {UMBRELLA}",
            "core.service": f"[Unit] | PartOf=base.service | {SLEEP}",
            "top.service": f"[Unit] | {link}={'base' if link == 'BindsTo' else 'between'}.service | {SLEEP}",
            "between.service": f"[Unit] | Wants=core.service | {UMBRELLA}",
        },
    )
    base, top = managed("base.service"), managed("top.service")
    know(agent, base, top)
    assert ["pulls in" in remark.text for remark in agent.validate([base, top])] == [True]
    with pytest.raises(AgentError, match="second copy"):
        agent.start(top, 1)
    agent.stop(top)
    assert states(host, "core") == ["inactive"]
    agent.start(base, 2)
    agent.know({"base (leaving)": base, "top": top})
    assert agent.probe_many({"top": top})["top"].presence is Presence.UNKNOWN
    know(agent, base, top)
    agent.start(top, 3)
    agent.stop(top)
    assert agent.probe(base) == ProbeResult(Presence.RUNNING)
    agent.stop(base)


def test_what_would_pull_a_resource_in_again_stops_with_it(host, agent):
    files = {"dump.timer": "[Timer] | OnActiveSec=1h", "dump.service": f"[Unit] | Wants=data.service | {SLEEP}"}
    install(host, files | {"data.service": SLEEP})
    data = managed("data.service")
    for requires, left in (((), "inactive"), (("data",), "active")):
        dump = managed("dump.timer", requires=requires)
        know(agent, data, dump)
        agent.start(data, 1)
        agent.start(dump, 2)
        agent.stop(data)
        assert states(host, "dump.timer") == [left]
        agent.stop(dump)


def test_parts_stay_up_at_shutdown_and_stop_in_order(host, agent):
    def part(name):
        return f"[Unit] | PartOf=pair.target | {SLEEP} | ExecStop=sh -c 'echo {name} >> /shared/node1.drained.order'"

    install(
        host,
        {
            "pair.target": "[Unit] | Wants=a.service b.service",
            "a.service": part("a"),
            "b.service": f"{part('$(sleep 0.3; echo b)')} | [Unit] | After=a.service".replace("$", "$$"),
        },
    )
    agent.start(DB, 1)
    agent.start(managed("pair.target"), 1)
    host.shut_down()
    assert (host.lab.shared / "node1.drained").read_text() == "db RUNNING STOPPED\npair RUNNING STOPPED\n"
    assert (host.lab.shared / "node1.drained.order").read_text() == "b\na\n"
