"""hactl as a process, against the demo's nine real daemons on SQLite."""

import time

from hactl.demo import cluster as demo
from tests.unit.hactl.commands.running import conforming, process


def test_an_operators_day(monkeypatch):
    # The demo's own timings are too brisk for a loaded machine.
    monkeypatch.setattr(demo, "CLUSTER_TOML", demo.CLUSTER_TOML.replace('lock_timeout = "2s"', 'lock_timeout = "30s"'))
    with demo.running_cluster() as cluster:

        def hactl(*argv):
            done = process("--config", str(cluster.node_toml("node1")), *argv, "--json")
            assert (done.returncode, done.stderr) == (0, ""), done.stdout
            return conforming(argv, done.stdout)

        def is_up():
            status = hactl("status")
            promises = [node["promise"] for node in status["nodes"].values() if node["state"] == "online"]
            return len(promises) == 3 and all(promises) and status["resources"].get("web", {}).get("state") == "started"

        deadline = time.monotonic() + 120
        while not is_up():
            assert time.monotonic() < deadline, cluster.log("node1").read_text()

        home = hactl("status")["resources"]["web"]["node"]
        assert hactl("node", "maintenance", home, "on")["resources"]["web"]["node"] != home
        assert hactl("node", "maintenance", home, "off")["resources"]["web"]["node"] == home
        assert hactl("stop", "web")["resources"]["web"]["state"] == "stopped"

        config = cluster.node_toml("node1").with_name("cluster.toml")
        config.chmod(0o644)  # As a shell or an editor makes a new file.
        with open(config, "a") as file:
            file.write('[resources.nap]\ntype = "process"\ncommand = ["sleep", "1000"]\n')
        assert any("not applied" in warning for warning in hactl("status")["warnings"])
        assert hactl("apply")["resources"]["nap"]["state"] == "started"
        assert hactl("events", "--resource", "nap", "-n", "1")["events"][0]["kind"] == "started"
        doctor = hactl("doctor")
        assert doctor["ok"]
        assert "file-modes" not in [finding["check"] for finding in doctor["findings"]]
        assert config.stat().st_mode & 0o777 == 0o600
