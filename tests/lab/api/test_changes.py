"""Changes: their plans, following them, making them once, and replacing the config."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.host import wait_until
from tests.unit.hactl.api.served import Api

MORE = """
[resources.db]
type = "process"
command = ["sleep", "1000"]
[resources.app]
type = "process"
command = ["sleep", "1000"]
requires = ["db"]
[resources.slow]
type = "process"
command = ["sh", "-c", "trap 'while [ -e FOLDER/hold ]; do sleep 0.1; done; exit' TERM; while :; do sleep 0.1; done"]
"""


@pytest.fixture
def configured(running):
    cluster, api, tokens = running
    assert api.configure(tokens["admin"], MORE.replace("FOLDER", str(cluster.folder))).status == 200
    return running


def times_told(api, token, text):
    return sum(text in each["text"] for each in api.ask(token, "GET", "/v1/events").json["events"])


def test_a_plan_says_what_the_change_then_does(configured):
    _, api, tokens = configured

    def places():
        resources = api.ask(tokens["viewer"], "GET", "/v1/status").json["resources"]
        return {name: each["node"] for name, each in resources.items()}

    other = next(node for node in ("node1", "node2") if node != places()["db"])
    for word, body, verbs in [
        ("restart", {"resources": ["db"]}, {"db": "restart", "app": "restart"}),
        ("move", {"resource": "db", "node": other}, {"db": "move", "app": "restart"}),
        ("stop", {"resources": ["db"]}, {"db": "stop", "app": "stop"}),
        ("start", {"resources": ["db"]}, {"db": "start", "app": "start"}),
        ("maintenance", {"node": other, "switch": "on"}, None),
        ("maintenance", {"node": other, "switch": "off"}, None),
    ]:
        before = places()
        plan = api.ask(tokens["viewer"], "POST", f"/v1/plan/{word}", body).json
        assert verbs in (None, {each["resource"]: each["action"] for each in plan["actions"]}), word
        assert plan["actions"] and places() == before
        assert api.ask(tokens["operator"], "POST", f"/v1/{word}", body).status == 200
        wait_until(lambda plan=plan: places() == plan["placement"], f"the placement that {word} was to give")


def test_one_key_makes_one_change_on_any_host_and_across_a_restart(configured):
    cluster, api, tokens = configured
    token, before = tokens["operator"], times_told(api, tokens["operator"], "app: to be restarted")

    def restart(where, name="app"):
        return where.ask(token, "POST", "/v1/restart", {"resources": [name]}, {"Idempotency-Key": "one"})

    with Api(cluster, "second") as second:
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(restart, [api, second] * 4))
        second.stop()
        second.start()
        replies.append(restart(second))
        assert restart(second, "db").status == 422
    assert {(each.status, each.json["id"], each.json["ok"]) for each in replies} == {(200, replies[0].json["id"], True)}
    assert times_told(api, token, "app: to be restarted") == before + 1


def test_a_change_is_followed_and_is_not_made_again_after_the_service_was_killed(configured):
    cluster, api, tokens = configured
    token, hold = tokens["operator"], cluster.folder / "hold"

    def restart(key):
        return api.ask(token, "POST", "/v1/restart?wait=0", {"resources": ["slow"]}, {"Idempotency-Key": key})

    hold.touch()
    begun, lines = restart("followed"), []
    assert (begun.status, begun.json["finished"]) == (202, False)
    for change in api.follow(token, f"/v1/changes/{begun.json['id']}/live"):
        lines += (each["text"] for each in change["progress"])
        if any("stopping" in line for line in lines):
            hold.unlink(missing_ok=True)
    assert change["ok"] and lines[0] == "slow: to be restarted." and lines[-1] == "Done."
    assert lines == [each["text"] for each in api.ask(token, "GET", f"/v1/changes/{change['id']}").json["progress"]]

    hold.touch()
    restart("killed")
    wait_until(lambda: times_told(api, token, "slow: to be restarted") == 2, "the second restart")
    api.process.kill()
    api.process.wait()
    hold.unlink()
    api.start()
    again = restart("killed")
    assert again.status == 409 and "stopped during this change" in again.json["error"]
    wait_until(lambda: api.ask(token, "GET", "/v1/resources/slow").json["status"]["state"] == "started", "slow")
    assert times_told(api, token, "slow: to be restarted") == 2


def test_a_field_or_parameter_that_is_not_known_changes_nothing(configured):
    _, api, tokens = configured
    for path, body in [("/v1/stop?dry_run=true", {"resources": ["db"]}), ("/v1/cluster-stop", {"dry_run": True})]:
        reply = api.ask(tokens["admin"], "POST", path, body)
        assert reply.status == 400 and "dry_run" in reply.json["error"]
    assert api.ask(tokens["admin"], "GET", "/v1/resources/db").json["status"]["wanted"] == "started"


def test_the_config_is_replaced_whole_and_only_over_the_revision_that_was_read(configured):
    cluster, api, tokens = configured
    admin = tokens["admin"]
    old = api.ask(admin, "GET", "/v1/config").json

    def with_file(text, name="cluster.d/new.toml"):
        return old | {"files": old["files"] | {name: text}}

    for method, path in [("POST", "/v1/plan/config"), ("PUT", "/v1/config")]:
        invalid = api.ask(admin, method, path, with_file('[resources.new]\ntype = "process"\ncomand = ["x"]\n'))
        assert invalid.status == 422
        assert ("cluster.d/new.toml", 3) in {(each["file"], each["line"]) for each in invalid.json["mistakes"]}
        for name in ("../node.toml", "node.toml", "cluster.d/../../x.toml", f"cluster.d/{'n' * 300}.toml"):
            assert api.ask(admin, method, path, with_file("", name)).status == 422
        removal = api.ask(admin, method, path, old | {"files": {"cluster.toml": old["files"]["cluster.toml"]}})
        assert removal.status == 409 and "may be running" in removal.json["error"]

    new = with_file('\ufeff[resources.new]\r\ntype = "process"\r\ncommand = ["sleep", "1000"]\r\n')
    plan = api.ask(admin, "POST", "/v1/plan/config", new).json
    assert [(each["action"], each["resource"]) for each in plan["actions"]] == [("start", "new")]
    assert api.ask(admin, "GET", "/v1/config").json == old

    rivals = [new, with_file(new["files"]["cluster.d/new.toml"] + "priority = 1\n")]
    with ThreadPoolExecutor(2) as pool:
        replies = sorted(pool.map(lambda body: api.ask(admin, "PUT", "/v1/config", body), rivals))
    assert [each.status for each in replies] == [200, 409] and "Read it again" in replies[1].json["error"]
    now = api.ask(admin, "GET", "/v1/config").json
    assert now["revision"] == old["revision"] + 1
    assert api.ask(admin, "GET", "/v1/resources/new").json["status"]["state"] == "started"
    on_disk = cluster.folder / "node2/cluster.d/new.toml"
    wait_until(lambda: on_disk.exists() and on_disk.read_text() == now["files"]["cluster.d/new.toml"], "the files")
