"""The agents on hosts with a real systemd and a real libvirt."""

import pytest
from msgspec.structs import replace

from hacore.config.model import Ocf, Process, SystemdUnit, Vm
from hacore.records.nodes import Use
from halrm.seams import AgentError, Presence, ProbeResult
from tests.lab.agent import CLUSTER, Remote, resource
from tests.system.guests import DESTINATION_URI, define_guest, domain_xml, enable_libvirt, running_guests
from tests.system.nspawn import Lab, wait_for

STAND_IN = """
[Unit]
After=dbus.service
StartLimitIntervalSec=0
[Service]
WorkingDirectory=/lab/checkout
ExecStart=/usr/bin/python3 -m tests.lab.agent /shared/%H /run/hacrm
RestartKillSignal=SIGKILL
OOMScoreAdjust=-500
"""


@pytest.fixture(scope="module")
def lab():
    with Lab(["node1", "node2"]) as lab:
        for host in lab.hosts:
            host.write("/etc/systemd/system/halrm.service", STAND_IN)
            enable_libvirt(host)
        yield lab


def restart_agent(host):
    host.run("systemctl daemon-reload; systemctl restart halrm")
    agent = Remote(host.lab.shared / host.name)
    wait_for(agent.ready, "the agent")
    return agent


@pytest.fixture
def host(lab):
    return lab.hosts[0]


@pytest.fixture
def agent(host):
    return restart_agent(host)


def unit(host, name, service, more=""):
    host.write(f"/etc/systemd/system/{name}.service", f"[Service]\n{service}\n{more}")
    host.run("systemctl daemon-reload")
    return resource(SystemdUnit(f"{name}.service"), name=name)


def state(host, name):
    return host.out(["systemctl", "is-active", name], check=False)


def presence(agent, each):
    return agent.probe(each).presence


def test_a_probe_of_a_new_definition_leaves_the_old_unit_alone(host, agent):
    old, other = (unit(host, name, "ExecStart=sleep 300") for name in ("before", "after"))
    agent.start(old, 1)

    def everything():
        return host.out("grep -r . /run/hacrm/agents/units; systemctl show before after -p MainPID -p ActiveState")

    before = everything()
    missing = ProbeResult(Presence.UNFIT, "typo.service is not installed")
    for run, found in [(other.run, {}), (SystemdUnit("typo.service"), {"before": missing})]:
        new = replace(old, run=run)
        agent.know({"before (leaving)": old, "before": new})
        assert agent.probe_many({"before": new}) == found
        assert presence(agent, old) is Presence.RUNNING
        assert everything() == before
    agent.stop(old)


def test_a_process_has_a_scope_and_a_user(host, agent):
    host.run("useradd --groups adm web")
    script = "id -nG > /dev/stderr; echo $HOME; cat /proc/self/oom_score_adj /proc/self/cgroup; exec sleep 301"
    web = resource(Process(("sh", "-c", script), user="web"))
    agent.start(web, 1)
    wait_for(lambda: len(agent.events()) >= 4, "its output")
    lines = [event.text.removeprefix("web: ") for event in agent.events()]
    assert lines[:3] == ["web adm", "/home/web", "0"]
    scope = wait_for(lambda: [e.text for e in agent.events() if "0::/system.slice/hacrm-web-" in e.text])[0]
    cgroup = scope.partition("0::")[2]
    stowaway = host.spawn(f"echo $$ > /sys/fs/cgroup{cgroup}/cgroup.procs; exec setsid -w sleep 302")
    wait_for(lambda: len(host.out(f"cat /sys/fs/cgroup{cgroup}/cgroup.procs").split()) > 1, "the stowaway")
    agent = restart_agent(host)
    assert presence(agent, web) is Presence.RUNNING
    agent.stop(web)
    stowaway.wait(60)
    wait_for(lambda: not host.out("systemctl list-units --all --no-legend 'hacrm-web-*'"), "the scope to go")


def test_an_ocf_agents_daemon_outlives_a_restart(host, agent):
    params = {"binfile": "/usr/bin/sleep", "cmdline_options": "303", "pidfile": "/run/sleep.pid"}
    web = resource(Ocf("heartbeat:anything", params), name="anything")
    agent.start(web, 1)
    agent = restart_agent(host)
    assert presence(agent, web) is Presence.RUNNING
    agent.stop(web)
    assert presence(agent, web) is Presence.STOPPED


def test_the_scope_finds_a_daemon_that_a_failed_start_has_hidden(host, agent):
    path = "/usr/lib/ocf/resource.d/heartbeat/Hiding"
    hide = "prlimit --locks=unlimited setsid --fork sleep 304"
    host.write(path, f"#!/bin/sh\ncase $1 in start) {hide}; exit 1;; monitor) exit 7;; *) exit 1;; esac\n")
    host.run(f"chmod +x {path}")
    web = resource(Ocf("heartbeat:Hiding"), name="hiding")
    with pytest.raises(AgentError):
        agent.start(web, 1)
    with pytest.raises(AgentError, match="left process"):
        restart_agent(host).stop(web)


def test_a_wrapper_of_another_user_stops_cleanly_after_a_restart(host, agent):
    script = "trap 'exit 0' TERM; id -un; sleep 305 & wait"
    web = resource(Process(("sh", "-c", script), user="nobody"), name="wrapper", force=False)
    agent.start(web, 1)
    wait_for(lambda: "wrapper: nobody" in [event.text for event in agent.events()], "its output")
    agent = restart_agent(host)
    agent.stop(web)
    assert agent.probe(web) == ProbeResult(Presence.STOPPED)


def test_a_unit_is_followed_through_crashes(host, agent):
    web = unit(host, "crashy", "ExecStart=sleep 300")
    assert agent.probe_many({"crashy": web}) == {}
    for _ in range(7):  # more than systemd's own limit on starts
        agent.start(web, 1)
        assert agent.probe(web) == ProbeResult(Presence.RUNNING)
        change = agent.begin("changed", web)
        host.run("systemctl kill --signal=KILL crashy")
        change()
        assert agent.probe(web) == ProbeResult(Presence.BROKEN, "crashy.service was killed by SIGKILL")
        agent.stop(web)
    assert agent.probe(web) == ProbeResult(Presence.STOPPED)


def test_a_unit_that_will_not_start_says_why(host, agent):
    for each, reason in [
        (unit(host, "failing", "Type=notify\nExecStart=sh -c 'exit 3'"), "exited with status 3; see journalctl"),
        (unit(host, "skipped", "ExecStart=sleep 300", "[Unit]\nConditionPathExists=/none"), "conditions"),
        (unit(host, "brief", "Type=oneshot\nExecStart=true"), "RemainAfterExit"),
        (resource(SystemdUnit("none.service")), "not found"),
        (resource(SystemdUnit("no name")), "(?i)invalid|not valid"),
    ]:
        with pytest.raises(AgentError, match=reason):
            agent.start(each, 1)
        agent.stop(each)
    names = ["no name", "failing.service", *(f"none{number}.service" for number in range(300))]
    findings = agent.probe_many({name: resource(SystemdUnit(name), name=name) for name in names})
    assert {name for name in findings if findings[name].presence is Presence.UNFIT} == set(names) - {"failing.service"}


def test_no_stop_is_confirmed_while_anything_is_left_or_queued(host, agent):
    stubborn = unit(host, "stubborn", "ExecStart=env --ignore-signal=TERM sleep 300\nRestart=always")
    agent.start(stubborn, 1)
    wait_for(lambda: host.ok("grep -q sleep /proc/$(systemctl show -P MainPID stubborn)/comm"))
    with pytest.raises(TimeoutError):
        agent.stop(stubborn, limit=0.5)
    agent.kill(stubborn)
    assert state(host, "stubborn") == "inactive"

    leaky = unit(host, "leaky", "Type=oneshot\nRemainAfterExit=yes\nExecStart=setsid -f sleep 300\nKillMode=process")
    agent.start(leaky, 1)
    with pytest.raises(AgentError, match="left process"):
        agent.stop(leaky)
    agent.kill(leaky)
    agent.stop(leaky)

    unit(host, "slow", "Type=oneshot\nExecStart=sleep 300")
    queued = unit(host, "queued", "ExecStart=sleep 300", "[Unit]\nWants=slow.service\nAfter=slow.service")
    host.run("systemctl start --no-block queued")
    assert presence(agent, queued) is Presence.UNKNOWN
    agent.stop(queued)
    host.run("systemctl stop slow")
    assert state(host, "queued") == "inactive"
    assert "queued" not in host.out("systemctl list-jobs")


def test_a_lost_bus_is_no_stop(host, agent):
    web = unit(host, "steady", "ExecStart=sh -c 'while :; do sleep 0.01; done'")
    agent.start(web, 1)
    agent.use({"steady": web})
    assert wait_for(lambda: (use := agent.use({"steady": web})["steady"]).cpu and use).memory > 100_000
    change = agent.begin("changed", web)
    host.run("systemctl stop dbus.socket dbus.service")
    change()
    assert presence(agent, web) is Presence.UNKNOWN
    host.run("systemctl start dbus.socket dbus.service")
    wait_for(lambda: presence(agent, web) is Presence.RUNNING, "the bus")
    host.run("systemctl daemon-reexec")
    wait_for(lambda: presence(agent, web) is Presence.RUNNING, "systemd")
    change = agent.begin("changed", web)
    host.run("systemctl stop steady")
    change()
    assert presence(agent, web) is Presence.STOPPED
    agent.stop(web)


def test_units_and_domains_are_vetted(host, agent):
    booted = unit(host, "booted", "ExecStart=sleep 300", "[Install]\nWantedBy=multi-user.target")
    define_guest(host, "early")
    host.run("systemctl enable booted; virsh autostart early")
    others = {"c": SystemdUnit("ngnix.service"), "d": Vm("early"), "e": Vm("erly"), "f": Vm("f", xml=domain_xml("g"))}
    remarks = agent.validate([booted, *(resource(how, name=name) for name, how in others.items())])
    host.run("systemctl disable booted; virsh undefine early")
    assert [(remark.fix, remark.error) for remark in remarks] == [
        ("run systemctl disable booted.service on every host", False),
        ("did you mean 'nginx.service'?", False),
        ("run virsh autostart --disable early on every host", False),
        ("did you mean 'early'?", False),
        ("name it 'f'", True),
    ]


def test_a_defined_guest(lab, host, agent):
    other, guest = restart_agent(lab.hosts[1]), resource(Vm("db", destination_uri=DESTINATION_URI), name="db")
    define_guest(host, "db")
    assert other.probe(guest) == ProbeResult(Presence.UNFIT, "there is no domain db")
    other.stop(guest)
    assert (agent.size({"db": guest}), other.size({"db": guest})) == ({"db": Use(1, 32 << 20)}, {})
    agent.start(guest, 1)
    assert CLUSTER in host.out("virsh dumpxml db")
    assert CLUSTER not in host.out("virsh dumpxml --inactive db")
    agent.use({"db": guest})
    assert agent.use({"db": guest})["db"].memory > 1 << 20

    host.run("systemctl stop 'libvirtd*'")
    assert presence(agent, guest) is Presence.UNKNOWN
    with pytest.raises(AgentError, match="failed to connect"):
        agent.kill(guest)
    host.run("systemctl start libvirtd.socket libvirtd-tcp.socket")
    with pytest.raises(AgentError, match="virsh migrate: unable to connect"):
        agent.migrate(guest, "localhost:1")
    assert presence(agent, guest) is Presence.RUNNING

    define_guest(lab.hosts[1], "db")
    agent.migrate(guest, "node2")
    assert (presence(agent, guest), presence(other, guest)) == (Presence.STOPPED, Presence.RUNNING)
    with pytest.raises(TimeoutError):  # it has no system that could shut down
        other.stop(guest, limit=1)
    change = other.begin("changed", guest)
    other.kill(guest)
    change()
    assert other.probe(guest) == ProbeResult(Presence.STOPPED, "the guest was destroyed")


def test_a_guest_with_xml_leaves_no_definition(lab, host, agent):
    other = restart_agent(lab.hosts[1])
    guest = resource(Vm("app", destination_uri=DESTINATION_URI, xml=domain_xml("app")), name="api/0/vm")
    assert agent.probe_many({guest.name: guest}) == {}
    agent.start(guest, 1)
    first = host.out("virsh domid app")

    agent = restart_agent(host)
    agent.belong_to("0123456789ab")
    with pytest.raises(AgentError, match=f"belongs to the cluster with uid {CLUSTER}"):
        agent.kill(guest)
    agent.belong_to(CLUSTER)
    heir = replace(guest, name="heir", uid="bbbbbbbbbbbb")
    agent.know({guest.name: guest, "heir": heir})
    with pytest.raises(AgentError, match="belongs to the resource api/0/vm"):
        agent.start(heir, 2)
    agent.know({"heir": heir})
    agent.start(heir, 2)
    assert host.out("virsh domid app") != first

    agent.migrate(heir, "node2")
    assert presence(other, heir) is Presence.RUNNING
    stop = other.begin("stop", heir)
    lab.hosts[1].run("virsh destroy app")  # as its system would power off
    stop()
    assert ["app" in each.out("virsh list --all --name") for each in lab.hosts] == [False, False]


def test_the_next_daemon_aborts_a_migration(lab, host, agent):
    guest = resource(Vm("big", destination_uri=DESTINATION_URI, xml=domain_xml("big")), name="big")
    agent.start(guest, 1)
    host.run("tc qdisc add dev eth0 root tbf rate 100kbit burst 16k latency 1s")
    agent.begin("migrate", guest, "node2")
    wait_for(lambda: "big" in running_guests(lab.hosts[1]), "the migration")
    agent = restart_agent(host)
    agent.abort(guest)
    host.run("tc qdisc delete dev eth0 root")
    assert host.out("virsh domjobinfo big").split() == ["Job", "type:", "None"]
    assert presence(agent, guest) is Presence.RUNNING
    wait_for(lambda: "big" not in running_guests(lab.hosts[1]), "the target to give up")
    agent.kill(guest)


@pytest.mark.parametrize("leave", [lambda host: host.run("systemctl stop halrm"), lambda host: host.reboot()])
def test_what_runs_stays_up_until_the_daemon_has_drained(lab, host, agent, leave):
    agent.start(resource(SystemdUnit("nginx.service"), name="nginx"), 1)
    agent.start(resource(Process(("sleep", "300"))), 1)
    host.run("systemctl daemon-reload")
    leave(host)
    assert (lab.shared / "node1.drained").read_text() == "nginx RUNNING STOPPED\nweb RUNNING STOPPED\n"
