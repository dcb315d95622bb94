"""Maintenance, disarming, a crash loop, and stopping and restarting halrm, on real processes."""

import signal

from tests.lab.host import wait_until
from tests.lab.lab import SHORT


def test_maintenance_drains_a_node_survives_its_reboot_and_brings_the_service_back(lab):
    lab = lab()
    lab.start(lab.witness.resource("web"))
    home = lab[lab.started("web").node]
    home.hactl("node", "maintenance", home.name, "on")
    assert lab.witness.copies("web")[0].word == "stopped"  # the command waited
    away = lab.started("web", on=lab.others(home))
    epoch = lab.state().locks[home.name].epoch
    home.power_off()
    home.power_on()
    lab.until(lambda state: state.nodes[home.name].epoch not in ("", epoch), f"{home} to be back")
    assert lab.status()["nodes"][home.name]["state"] == "maintenance"
    lab.undisturbed(away)
    home.hactl("node", "maintenance", home.name, "off")
    lab.started("web", on=[home])


def test_a_disarmed_cluster_sits_out_the_loss_of_its_network_and_protects_again_once_armed(lab):
    lab = lab()
    lab.start(lab.witness.resource("web"))
    copy = lab.started("web")
    owner = lab[copy.node]
    owner.hactl("disarm")
    assert lab.status()["cluster"]["armed"] is False
    lab.isolate(owner)
    owner.signal("halrm", signal.SIGSTOP)
    lab.undisturbed(copy, SHORT.promise + 2)
    owner.signal("halrm", signal.SIGCONT)
    lab.network.heal()
    lab.heartbeat(owner)
    lab.others(owner)[0].hactl("arm")
    lab.started("web")
    lab.undisturbed(copy)
    owner.signal("halrm", signal.SIGSTOP)
    lab.started("web", on=lab.others(owner))
    assert lab.resets() == [owner]


def test_a_crash_loop_fails_over(lab):
    lab = lab()
    prefer = '[rules.home]\ntype = "node-affinity"\nresources = ["web"]\nnodes = ["node1"]\nstrict = false\n'
    lab.start(lab.witness.resource("web", "crash-on=node1") + "max_restart = 2\n" + prefer)
    node1 = lab["node1"]
    crashed = lambda: [copy for copy in lab.witness.copies("web") if copy.word == "crashed"]  # noqa: E731
    wait_until(lambda: len(crashed()) >= 3, "a start and two restarts")
    new = lab.started("web", on=lab.others(node1))
    lab.undisturbed(new, 2)
    assert [copy.node for copy in crashed()] == ["node1"] * 3
    assert lab.status()["resources"]["web"]["failed_on"] == ["node1"]


def test_a_clean_stop_of_halrm_moves_the_service_and_releases_the_watchdog(lab):
    lab = lab()
    lab.start(lab.witness.resource("web"))
    owner = lab[lab.started("web").node]
    assert owner.stop("halrm") == 0
    assert lab.witness.copies("web")[0].word == "stopped"
    away = lab.started("web", on=lab.others(owner))
    lab.until(lambda state: state.nodes[owner.name].state == "offline", f"{owner} to be offline")
    lab.undisturbed(away, SHORT.promise)
    assert owner.stop("halrm-watchdog") == 0
    owner.start("halrm-watchdog")
    owner.start("halrm")
    lab.started("web", on=[owner])


def test_a_restart_of_halrm_disturbs_nothing_even_if_it_is_slow(lab):
    lab = lab()
    lab.start(lab.witness.resource("web"))
    copy = lab.started("web")
    owner = lab[copy.node]
    assert owner.stop("halrm", signal.SIGUSR2) == 0
    lab.undisturbed(copy, SHORT.promise + 1)
    owner.start("halrm")
    lab.heartbeat(owner)
    lab.undisturbed(copy, 1)
    lab.place("web", lab.others(owner)[0])
