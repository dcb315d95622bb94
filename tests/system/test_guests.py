"""Guests on a real libvirt: odd names, pauses, tokens, and a libvirtd that fails during a migration."""

import bisect
import json
import shutil
import uuid

import pytest

from hacore.config.model import Vm
from hacore.config.reader import parse
from halrm.seams import AgentError, Presence, ProbeResult
from tests.lab.agent import resource
from tests.system.guests import DESTINATION_URI, define_guest, domain_xml, enable_libvirt, running_guests
from tests.system.image import add_packages
from tests.system.manual import block_in
from tests.system.nspawn import Lab, wait_for
from tests.system.qemu import initrd, kernel
from tests.system.test_agent_host import STAND_IN, presence, restart_agent

# libvirt calls this at each step in the life of a guest, with the guest's definition on stdin.
HOOK = '#!/bin/sh\ncat > "/run/hook-$1-$2"\n'
FW_CFG = "name=opt/hacrm/HA_TOKEN,string="
# QEMU lets go of its disk at the end of a dump. This takes the byte that stands for writing, so the resume fails.
TAKE_DISK = (
    "import fcntl, time; disk = open('/run/disk', 'r+'); fcntl.lockf(disk, fcntl.LOCK_EX, 1, 101); time.sleep(300)"
)

LINUX = """<domain type="qemu">
  <name>mail</name>
  <memory unit="MiB">256</memory>
  <os>
    <type machine="pc">hvm</type>
    <kernel>/shared/vmlinuz</kernel>
    <initrd>/shared/initrd.cpio</initrd>
    <cmdline>console=ttyS0 loglevel=1</cmdline>
  </os>
  <features><acpi/></features>
  <devices><serial type="file"><source path="/run/console"/></serial></devices>
</domain>"""


@pytest.fixture(scope="module")
def lab():
    with Lab(["node1", "node2"]) as lab:
        for host in lab.hosts:
            host.write("/etc/systemd/system/halrm.service", STAND_IN)
            host.write("/etc/libvirt/hooks/qemu", HOOK, 0o755)
            host.write("/etc/systemd/system/libvirtd.service.d/stay-dead.conf", "[Service]\nRestart=no\n")
            enable_libvirt(host)
        yield lab


@pytest.fixture
def host(lab):
    return lab.hosts[0]


@pytest.fixture
def agent(host):
    return restart_agent(host)


def guest(domain, xml=None):
    return resource(Vm(domain, destination_uri=DESTINATION_URI, xml=xml), name=f"vm-{domain}")


def uuid_of(name):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def qemu_of(host, name):
    return host.out(f"tr '\\0' ' ' < /proc/$(cat /run/libvirt/qemu/{name}.pid)/cmdline")


def test_a_name_that_looks_like_an_id_or_a_uuid_means_no_other_guest(lab, host, agent):
    other = restart_agent(lab.hosts[1])
    define_guest(host, "bystander")
    host.run("virsh start bystander")
    number, before = host.out("virsh domid bystander"), host.out("virsh dumpxml bystander")
    for name in (number, uuid_of("bystander"), "--help"):
        for each in lab.hosts:
            define_guest(each, name)
        odd = guest(name)
        agent.start(odd, 1)
        assert presence(agent, odd) is Presence.RUNNING
        agent.migrate(odd, "node2")
        assert running_guests(lab.hosts[1]) == [name]
        other.kill(odd)
        agent.start(odd, 2)
        agent.kill(odd)
        assert running_guests(host) == ["bystander"]
    assert host.out("virsh dumpxml bystander") == before
    host.run(f"virsh autostart {uuid_of(number)}")
    assert uuid_of(number) in agent.validate([guest(number)])[0].fix
    host.run(f"virsh autostart --disable {uuid_of(number)}; virsh destroy bystander")


def test_a_stop_resumes_only_a_guest_that_the_node_has_held_since_it_ran(host, agent):
    paused = guest("paused")
    define_guest(host, "paused")

    def stop_destroys_it():
        agent.stop(paused)  # it has no system, so once resumed it would never shut down
        assert presence(agent, paused) is Presence.STOPPED

    host.run("virsh start --paused paused")
    assert presence(agent, paused) is Presence.RUNNING
    stop_destroys_it()

    agent.start(paused, 1)
    agent.probe_many({paused.name: paused})  # as while it is ignored
    host.run("virsh suspend paused")
    stop_destroys_it()

    agent.start(paused, 2)
    host.run("virsh suspend paused")
    stop = agent.begin("stop", paused)
    wait_for(lambda: host.out("virsh domstate paused") == "running", "the guest to be resumed")
    host.run("virsh destroy paused")  # as its system would power off
    stop()


def with_devices(name, devices):
    return domain_xml(name).replace("</domain>", f"<devices>{devices}</devices></domain>")


def test_a_guest_whose_resume_has_failed_is_broken_until_it_is_stopped(host, agent):
    disk = '<disk type="file"><driver type="raw"/><source file="/run/disk"/><target dev="vda"/></disk>'
    stuck = guest("stuck", with_devices("stuck", disk))
    host.run("truncate -s 1M /run/disk")
    agent.start(stuck, 1)
    host.run(["systemd-run", "--unit=take-disk", "python3", "-c", TAKE_DISK])
    wait_for(lambda: host.out("virsh dump stuck /run/dump >&2 || true; virsh domstate stuck") == "paused", "the fault")
    found = agent.probe(stuck)
    assert found.presence is Presence.BROKEN
    assert "left paused after a dump" in found.detail or "failed resume" in found.detail  # The latter is from 9.2 on.
    assert stuck.name in agent.probe_many({stuck.name: stuck})
    agent.stop(stuck)
    assert "stuck" not in running_guests(host)
    host.run("systemctl stop take-disk")


def test_a_long_dump_is_no_failure_and_a_pause_that_qemu_has_made_is(host, agent):
    slow = guest("slow", domain_xml("slow"))
    agent.start(slow, 1)
    host.run("mkfifo /run/pipe; systemd-run --unit=stall sh -c 'exec sleep 300 <> /run/pipe'")
    host.run("systemd-run --unit=dump virsh dump slow /run/pipe")
    wait_for(lambda: host.out("virsh domstate --reason slow") == "paused (dumping)", "the dump")
    assert presence(agent, slow) is Presence.RUNNING
    assert host.out("virsh domstate slow") == "paused"
    host.run("systemd-run --unit=drain dd if=/run/pipe of=/dev/null")
    wait_for(lambda: host.out("virsh domstate slow") == "running", "the dump to end")
    host.run("systemctl stop stall")

    host.run("virsh qemu-monitor-command --hmp slow stop")  # libvirt sees the same after an internal error.
    wait_for(lambda: host.out("virsh domstate --reason slow") == "paused (unknown)", "the pause")
    assert agent.probe(slow) == ProbeResult(
        Presence.BROKEN, "the guest was left paused by QEMU, and nothing resumes it"
    )
    agent.start(slow, 2)
    assert host.out("virsh domstate slow") == "running"
    agent.kill(slow)


def test_a_tpm_is_warned_of_exactly_where_its_state_is_lost(host, agent):
    add_packages([host], "swtpm", "swtpm-tools")

    def state_is_kept(each):
        agent.start(each, 1)
        host.run(f"touch /var/lib/libvirt/swtpm/$(virsh domuuid {each.run.domain})/tpm2/mark")
        agent.kill(each)
        agent.start(each, 2)
        kept = host.ok(f"test -e /var/lib/libvirt/swtpm/$(virsh domuuid {each.run.domain})/tpm2/mark")
        agent.kill(each)
        return kept

    def xml(name, attribute=""):
        return with_devices(name, f'<tpm model="tpm-tis"><backend type="emulator" version="2.0" {attribute}/></tpm>')

    keep = 'persistent_state="yes"'
    nameless = xml("nameless", keep).replace(f"<uuid>{uuid_of('nameless')}</uuid>", "")
    for name, text, kept in [
        ("lost", xml("lost"), False),
        ("nameless", nameless, False),
        ("kept", xml("kept", keep), True),
    ]:
        config = f'[resources.guest]\ntype = "vm"\ndomain = "{name}"\nxml = {json.dumps(text)}'
        assert (state_is_kept(guest(name, text)), not parse({"cluster.toml": config}).warnings) == (kept, kept)
    host.run("virsh define /dev/stdin", input=xml("defined"))
    assert state_is_kept(guest("defined"))


@pytest.mark.parametrize("defined", [True, False])
def test_a_guest_gets_its_token_and_keeps_it_through_a_migration(lab, host, agent, defined):
    name, target = f"token-{defined}", lab.hosts[1]
    each = guest(name, None if defined else domain_xml(name))
    if defined:
        define_guest(host, name)
        define_guest(target, name)
        stored = host.out(f"virsh dumpxml {name}")
        host.run(f"virsh start {name}; virsh managedsave {name}")
    agent.start(each, 41)
    assert ">41</hacrm-token:token>" in host.out(f"cat /run/hook-{name}-prepare")
    assert f"{FW_CFG}41 " in qemu_of(host, name)

    agent.migrate(each, "node2")
    other = restart_agent(target)
    other.start(each, 42)  # it runs already
    assert target.out(f"virsh metadata {name} urn:hacrm:token:1") == "<token>41</token>"
    assert f"{FW_CFG}41 " in qemu_of(target, name)
    other.kill(each)
    if defined:
        assert [end.out(f"virsh dumpxml {name}") for end in lab.hosts] == [stored, stored]
        assert name not in host.out("virsh list --all --with-managed-save --name")


def test_a_linux_guest_and_its_host_read_the_token_as_the_manual_says(lab, host, agent):
    inside, outside = block_in("docs/guests.md", "## HA_TOKEN", "sh").split("# On its host:")
    start = "#!/bin/busybox sh\n/bin/busybox --install -s /bin\nmkdir /sys\nmount -t sysfs sysfs /sys\n"
    initrd(lab.shared, f'{start}echo "read <$({inside})>"\nsleep 600\n')
    shutil.copy(kernel() / "vmlinuz", lab.shared)
    mail = guest("mail", LINUX)
    agent.start(mail, 1798286400123000000)
    seen = wait_for(lambda: host.out("grep -ao 'read <.*>' /run/console", check=False), "the guest to boot", 600)
    assert seen == "read <1798286400123000000>"
    assert host.out(outside) == "<token>1798286400123000000</token>"
    agent.kill(mail)


def test_a_start_that_fails_leaves_the_stored_definition_and_no_copy_of_it(host, agent):
    devices = '<devices><disk type="file"><source file="/absent"/><target dev="vda"/></disk></devices>'
    host.run("virsh define /dev/stdin", input=domain_xml("broken").replace("</domain>", f"{devices}</domain>"))
    stored = host.out("virsh dumpxml broken")
    with pytest.raises(AgentError, match="/absent"):
        agent.start(guest("broken"), 1)
    assert host.out("virsh dumpxml broken") == stored
    assert host.out("stat -c %a /run/hacrm/agents/xml; ls /run/hacrm/agents/xml") == "700"


def test_a_guest_whose_fw_cfg_is_full_starts_without_the_token_there(host, agent):
    def xml(count):
        entries = "".join(f'<entry name="opt/test/{number}">x</entry>' for number in range(count))
        return domain_xml("full").replace("</domain>", f'<sysinfo type="fwcfg">{entries}</sysinfo></domain>')

    def fits(count):
        return not host.run("virsh create /dev/stdin && virsh destroy full", input=xml(count), check=False).returncode

    full = guest("full", xml(bisect.bisect(range(40), False, key=lambda count: not fits(count)) - 1))
    agent.start(full, 7)
    assert FW_CFG not in qemu_of(host, "full")
    assert host.out("virsh metadata full urn:hacrm:token:1") == "<token>7</token>"
    assert "no-token" in [event.kind for event in agent.events()]
    agent.kill(full)


@pytest.mark.parametrize(
    ("fault", "cure", "reason"),
    [
        (
            "systemctl kill --kill-whom=main -s KILL libvirtd; systemctl stop 'libvirtd*'",
            "systemctl reset-failed; systemctl start libvirtd.socket libvirtd-tcp.socket",
            "failed to connect",
        ),
        (
            "systemctl kill --kill-whom=main -s STOP libvirtd",
            "systemctl kill --kill-whom=main -s CONT libvirtd",
            "libvirt does not answer",
        ),
    ],
    ids=["dead", "hung"],
)
def test_no_abort_succeeds_until_libvirt_says_that_the_migration_is_over(lab, host, agent, fault, cure, reason):
    big, target = guest("big", domain_xml("big")), lab.hosts[1]
    agent.start(big, 1)
    host.run("tc qdisc add dev eth0 root tbf rate 100kbit burst 16k latency 1s")
    agent.begin("migrate", big, "node2")
    wait_for(lambda: target.out("ss -Htn state established 'sport >= 49152 and sport <= 49215'"), "QEMU to send")
    host.run(fault)
    agent = restart_agent(host)
    with pytest.raises(AgentError, match=f"cannot tell whether its migration is over: .*{reason}"):
        agent.abort(big)
    assert not host.ok("pgrep -f '^virsh .* migrate'")
    wait_for(lambda: "big" not in running_guests(target), "the target to give up")

    agent = restart_agent(host)
    probe, migration = agent.begin("probe", big), agent.begin("migrate", big, "node2")
    assert reason in probe().detail
    with pytest.raises(AgentError, match=f"cannot tell whether its migration is over: .*{reason}"):
        migration()

    host.run(f"tc qdisc delete dev eth0 root; {cure}")
    agent.abort(big)
    assert host.out("virsh domjobinfo big").split() == ["Job", "type:", "None"]
    assert (presence(agent, big), host.out("virsh domstate big")) == (Presence.RUNNING, "running")
    agent.kill(big)
