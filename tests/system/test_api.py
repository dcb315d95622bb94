"""hacrm-api under its own unit, with real users, as docs/api.md describes it."""

import json
import re

from tests.system.cluster import lab_cluster
from tests.system.nspawn import CHECKOUT, wait_for

WEB = '[resources.web]\ntype = "process"\ncommand = ["sleep", "3000"]\n'
AS_ALICE = "setpriv --reuid=alice --regid=alice --clear-groups"
PAGE = (CHECKOUT / "docs/api.md").read_text()


def test_users_without_root_and_a_program_with_a_token():
    with lab_cluster(["node1", "node2", "node3"]) as cluster:
        first = cluster.nodes[0]
        cluster.found(cluster.nodes)
        cluster.apply(WEB)
        enabling, calling = re.findall(r"(?s)```sh\n(.*?)```", PAGE)
        first.run("useradd alice; useradd bob; useradd eve")

        def hactl(user, *words, status=0):
            done = first.run(
                ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "hactl", *words], check=False
            )
            assert done.returncode == status, done.stdout + done.stderr
            return done.stdout + done.stderr

        assert "systemctl enable --now hacrm-api" in hactl("alice", "status", status=3)
        first.run(enabling)
        assert "usermod -aG hacrm-viewer eve" in hactl("eve", "status", status=1)
        for words in (["status"], ["status", "--json"], ["rules"], ["explain", "web"], ["plan", "--fail", "node1"]):
            wait_for(
                lambda words=words: hactl("alice", *words) == first.run(["hactl", *words]).stdout, f"{words} as root's"
            )
        assert "usermod -aG hacrm-operator alice" in hactl("alice", "stop", "web", status=1)
        assert "Did you mean web?" in hactl("alice", "explain", "wep", status=1)
        assert "Run it as root" in hactl("bob", "disarm", status=1)
        assert "needs root" in hactl("bob", "token", "create", "mine", "--role=admin", status=1)
        assert "needs root" in hactl("bob", "snapshot", status=1)

        assert "Done." in hactl("bob", "move", "web", "node3")
        assert json.loads(hactl("bob", "restart", "web", "--json"))["resources"]["web"]["node"] == "node3"
        assert not json.loads(hactl("bob", "move", "web", "node9", "--json", status=1))["ok"]
        assert "web: to be restarted (asked by bob on node1)" in hactl("alice", "events")
        for words, wanted in [("status --watch", "node3"), ("events --follow", "web is started")]:
            first.run(f"{AS_ALICE} hactl {words} > /tmp/seen 2>&1 & echo $! > /tmp/pid")
            wait_for(lambda wanted=wanted: wanted in first.out("cat /tmp/seen"), words)
            hactl("bob", "stop", "web")
            wait_for(
                lambda: re.search(r"web +(is )?stopped", first.out("cat /tmp/seen").rpartition("started")[2]),
                "the stop",
            )
            hactl("bob", "start", "web")
            first.run("kill $(cat /tmp/pid)")
        first.run("gpasswd -d bob hacrm-operator")
        wait_for(lambda: not first.ok("setpriv --reuid=bob --regid=bob --clear-groups hactl status"), "bob to be out")

        table = re.search(r"(?s)```toml\n(.*?)```", PAGE)[1]
        first.run(f"cat >> /etc/hacrm/node.toml <<'END'\n{table}END\nsystemctl restart hacrm-api")
        first.run(calling)
        cluster.wait_started("web", on=cluster.nodes[1])
        assert "(asked by deploy (token) on node1)" in first.out(["hactl", "events"])
        assert not first.ok("curl -sS http://192.0.2.1:8470/v1/status")
        first.run("systemctl stop hacrm-api && test -d /run/hacrm/halrm")
        assert "Internal error" not in first.journal("--unit=hacrm-api")
        assert cluster.resets() == []
