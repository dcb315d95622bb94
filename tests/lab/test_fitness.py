"""A real host says what it is unfit for, and takes that back by itself."""

import json

from tests.lab.host import wait_until
from tests.lab.lab import SHORT

VIP = """
[resources.vip]
type = "ip"
address = "198.51.100.10/24"
interface = "front"
node_check = { command = ["test", "!", "-e", "/run/sick"], interval = "0.2s" }
"""
LINK = "link add front type veth peer name plug\nlink set front up\nlink set plug up\n"


def test_a_link_a_node_check_and_a_full_run_dir_show_and_go_away(lab):
    lab = lab(hosts=1, members=1, timings=SHORT._replace(lock_timeout=6))
    lab.start(VIP)
    (host,) = lab.hosts

    def until_unfit(text):
        def agrees(state):
            found = state.probe_rounds.get(host.name)
            return found and found.round is not None and found.unfit.get("vip", "fit").startswith(text)

        lab.until(agrees, f"the verdict {text!r}")

    until_unfit("there is no link front")
    host.run("ip", "-batch", "-", input=LINK, check=True)
    wait_until(lambda: lab.status()["resources"]["vip"]["state"] == "started", "the address")

    host.run("ip", "link", "set", "plug", "down", check=True)
    until_unfit("front has no carrier")
    host.run("ip", "link", "set", "plug", "up", check=True)
    until_unfit("fit")

    host.path("/run/sick").touch()
    until_unfit("its node check failed")
    assert "unfit for vip: its node check failed" in host.hactl("status")
    host.path("/run/sick").unlink()
    until_unfit("fit")

    host.run("sh", "-c", "mount -o remount,size=1m /run && ! cat /dev/zero > /run/ballast", check=True)
    wait_until(lambda: "No space left on device" in " ".join(lab.status()["warnings"]), "the warning")
    findings = json.loads(host.hactl("doctor", "--json", status=1))["findings"]
    assert [each["severity"] for each in findings if each["check"] == "run-dir"] == ["problem"]
    host.path("/run/ballast").unlink()
    wait_until(lambda: not lab.status()["nodes"][host.name]["run_dir_problem"], "the warning to go")

    assert host.log().count("vip has started on this node") == 1 and "vip is stopped on this node" not in host.log()
    assert lab.resets() == []


def test_an_edit_with_a_typo_leaves_the_old_copy_running(lab):
    lab = lab(hosts=1, members=1, timings=SHORT._replace(lock_timeout=6))
    config = VIP + '[resources.job]\ntype = "ocf"\nagent = "heartbeat:Dummy"\n'
    lab.start(config)
    (host,) = lab.hosts
    host.run("ip", "-batch", "-", input=LINK, check=True)

    def shown(field):
        return [each[field] for each in lab.status()["resources"].values()]

    wait_until(lambda: shown("state") == ["started"] * 2, "both resources")
    path = host.etc / "cluster.toml"
    path.write_text(path.read_text().replace('"front"', '"fronr"').replace("Dummy", "Dumny"))
    assert host.hactl("apply", "--force").count("runs under its old definition") >= 2
    assert shown("state") == ["started"] * 2 and all("is unfit" in each for each in shown("reason"))

    host.hactl("config", "rollback", "1", "--force")
    wait_until(lambda: shown("reason") == [""] * 2, "the edit to be forgotten")
    assert "is stopped on this node" not in host.log()
