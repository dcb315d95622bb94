"""Commands against the released manager, and a command that is killed while it waits for a manager."""

import signal

from tests.lab.test_upgrade import released


def test_commands_across_an_upgrade_and_a_killed_one_never_fires(lab):
    lab = lab(hosts=1, members=1)
    [host], old = lab.hosts, released(lab.folder / "release")
    # The old halrm stays, or the store would be raised to a format that the old hactl cannot read.
    host.services |= {daemon: old[daemon] for daemon in ("hacrm", "halrm")}
    lab.start(lab.witness.resource("web"))
    copy = lab.started("web")
    host.hactl("start", "web")
    refused = host.run("hactl", "restart", "web")
    assert refused.returncode == 1 and "too old for this command" in refused.stderr

    host.stop("hacrm")
    host.services["hacrm"] = ["hacrm"]
    host.start("hacrm")
    assert "web: to be started" in host.run(*old["hactl"], "start", "web").stdout
    host.signal("hacrm", signal.SIGSTOP)
    # The command is killed when it warns that the manager is late. It has 2 s left then.
    host.run("sh", "-c", "mkfifo /run/e; hactl cluster stop --timeout 4s 2>/run/e & read _ </run/e; kill -9 $!")
    [request] = lab.state().requests
    lab.undisturbed(copy, 2)
    host.signal("hacrm", signal.SIGCONT)
    assert lab.until(lambda state: state.answers.get(request), "an answer").expired
    lab.undisturbed(copy)

    host.hactl("restart", "web")
    assert lab.witness.copies("web")[0].word == "stopped" and lab.started("web") != copy
