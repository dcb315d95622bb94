import json
from pathlib import Path

from tests.lab.host import wait_until
from tests.unit.hacrm.monitoring.manager import resources


def notify(script, more=""):
    return f"[notify]\ncommand = {json.dumps(['sh', '-c', script])}\n{more}"


def test_the_event_comes_as_variables_and_json_and_once_per_cluster(manager, tmp_path):
    out = tmp_path / "told"
    script = f'printf "%s\\n" "$HA_EVENT $HA_RESOURCE $HA_HOST $HA_LEVEL $HA_TEXT" "$(cat)" >> {out}'
    first = manager(notify(script, 'events = ["removed"]'), config=resources("web", "db", "dns"))
    wait_until(lambda: first.metric("elected"), "the election")
    manager(notify(script, 'events = ["removed"]'), name="b", config=resources("web", "db", "dns"))
    wait_until(lambda: "no manager has taken" not in first.get("/v1/status")[1], "the records")
    first.apply(resources("web"))
    lines = wait_until(lambda: out.exists() and len(lines := out.read_text().splitlines()) >= 4 and lines, "two runs")
    assert lines[0::2] == [f"removed {name} a info {name} has left the cluster" for name in ("db", "dns")]
    assert json.loads(lines[1]).items() >= {"kind": "removed", "resource": "db", "cluster": "default"}.items()


def test_one_that_hangs_is_killed_with_its_children(manager, tmp_path):
    running = manager(notify(f"sleep 600 & echo $! > {tmp_path}/pid; wait", 'events = ["elected"]\ntimeout = "2s"'))
    assert "a is the manager" in wait_until(lambda: running.said("was killed after 2s"), "the timeout")[0]
    status = Path(f"/proc/{(tmp_path / 'pid').read_text().strip()}/status")
    wait_until(lambda: not status.exists() or "zombie" in status.read_text(), "its child to go")
    assert running.metric("notify_failures_total") == 1


def test_one_that_fails_or_is_missing_is_logged(manager):
    first = manager(notify("echo no route to mail >&2; exit 3", 'events = ["elected"]'))
    wait_until(lambda: first.said("exited with status 3 (no route to mail)"), "the failure")
    first.stop()
    second = manager('[notify]\ncommand = ["/nonexistent"]\nevents = ["elected"]', name="b")
    wait_until(lambda: second.said("cannot be started (/nonexistent"), "the failure")
