"""Somebody deletes run_dir, or breaks node.toml, under running daemons."""

import json
import signal

from tests.lab.host import DAEMONS, wait_until
from tests.lab.lab import SHORT

TIMINGS = SHORT._replace(lock_timeout=10)  # Beside other labs, a daemon can take six seconds to start.


def restart(lab, host, number):
    for daemon in DAEMONS:
        before = host.pid(daemon)
        with host.until_ready(daemon):
            host.signal(daemon, number)
            wait_until(lambda: host.pid(daemon) not in (None, before), f"{daemon} to be back")  # noqa: B023
    # If run_dir was deleted, there is no pid file until the new daemon writes one.
    own, supervised = host.path("/run/hacrm/halrm.pid"), host.path("/run/lab/halrm.pid")
    wait_until(lambda: own.exists() and own.read_text() == supervised.read_text(), "it")
    lab.heartbeat(host)


def test_a_deleted_run_dir_is_put_back_and_a_journal_that_is_lost_for_good_costs_a_reset(lab):
    lab = lab(timings=TIMINGS)
    lab.start(lab.witness.resource("web"))
    copy = lab.started("web")
    owner = lab[copy.node]
    owner.run("mv", "/run/hacrm", "/run/gone", check=True)
    wait_until(lambda: "the record process/web" in owner.log() and "the socket" in owner.log(), "the files")
    restart(lab, owner, signal.SIGKILL)
    lab.undisturbed(copy, 2)

    owner.signal("halrm", signal.SIGSTOP)
    owner.run("rm", "-r", "/run/hacrm/agents", check=True)
    restart(lab, owner, signal.SIGKILL)
    lab.undisturbed(copy, 2)

    owner.signal("halrm", signal.SIGSTOP)
    owner.run("rm", "-r", "/run/hacrm/halrm", check=True)
    lab.isolate(owner)
    owner.signal("halrm", signal.SIGKILL)
    lab.started("web", on=lab.others(owner))
    assert lab.resets() == [owner]
    assert "its journal in run_dir is lost" in owner.log()


def test_restarts_with_a_bad_node_toml_disturb_nothing_and_no_file_shows_a_secret(lab):
    lab = lab(timings=TIMINGS)
    lab.start(lab.witness.resource("web") + 'env = { PASSWORD = "hunter2" }\n')
    copy = lab.started("web")
    owner = lab[copy.node]
    file = owner.etc / "node.toml"
    good = file.read_text()
    owner.run("chmod", "-R", "go+r", "/run/hacrm/halrm", "/run/hacrm/agents", check=True)  # as version 0.1.0 left them
    for text, said in [
        (good + "[stor\n", "node.toml:"),
        ('run_dir = "/run/other"\n' + good.replace(f'"{owner.name}"', '"other"'), "name: cannot change"),
        (None, "cannot be read"),
    ]:
        file.unlink()
        if text:
            file.write_text(text)
        restart(lab, owner, signal.SIGUSR2)
        findings = json.loads(owner.hactl("doctor", "--json", status=1))["findings"]
        assert any(each["check"] == "node-config" and said in each["text"] for each in findings)
        assert any("last good node.toml" in line and said in line for line in owner.log().splitlines())
        lab.undisturbed(copy)
    lab.undisturbed(copy, 2)
    assert lab.resets() == []

    search = ["find", "/run/hacrm", owner.folder, "-type", "f", "-exec", "grep", "-l", "hunter2", "{}", "+"]
    holding = owner.run(*search).stdout.split()
    assert len(holding) >= 2
    assert set(owner.run("stat", "-c", "%a", *holding).stdout.split()) == {"600"}


def test_the_kept_records_do_not_hide_how_a_wrapper_has_ended(lab):
    lab = lab(timings=TIMINGS)
    lab.start(lab.witness.resource("web") + "force = false\n")
    copy = lab.started("web")
    lab[copy.node].run("kill", "-KILL", str(copy.pid), check=True)
    wait_until(lambda: "its work may still run" in lab.status()["resources"]["web"]["reason"], "the block")
    assert len(lab.witness.copies("web")) == 1
