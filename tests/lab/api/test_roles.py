"""Every route, with every role, with none, and with tokens that have ended."""

import json

from tests.lab.host import wait_until

ROLES = ["viewer", "operator", "admin"]
SECRETS = ["s3cr3t-argument", "s3cr3t-variable", "tulip", "s3cr3t-check"]
MORE = """
[resources.job]
type = "process"
command = ["sh", "-c", "exec sleep 1000", "s3cr3t-argument"]
env = { GREETING = "s3cr3t-variable", DB_PASSWORD = "tulip" }
check = { command = ["true", "--key=s3cr3t-check"] }

[rules.apart]
type = "resource-affinity"
resources = ["web", "job"]
affinity = "negative"
strict = false

[groups.pool]
instances = 0
min = 0
max = 2
[groups.pool.members.worker]
type = "process"
command = ["sleep", "1000"]
"""
JOB = {"resources": ["job"]}
# In this order. Each has the least role, the body, and the status that those get who may use it.
OPERATORS = [
    ("stop", JOB, 200),
    ("start", JOB, 200),
    ("restart", JOB, 200),
    ("clear", JOB, 200),
    ("move", {"resource": "job", "node": "node3"}, 200),
    ("promote", {"resource": "job", "node": "node3"}, 409),
    ("scale", {"group": "pool", "count": 1}, 200),
    ("maintenance", {"node": "node1", "switch": "off"}, 200),
]
ADMINS = [
    ("reinit", {"replicas": ["job"]}, 409),
    ("forget", {"resource": "job"}, 409),
    ("fence", {"node": "node1"}, 409),
    ("confirm-off", {"node": "node1"}, 409),
    ("disarm", {}, 200),
    ("arm", {}, 200),
    ("cluster-stop", {}, 200),
    ("cluster-start", {}, 200),
    ("ignore", JOB, 200),
]
LOOKS = ["caller", "status", "live", "events", "rules", "rules/{name}", "resources/{name}", "explain", "plan"]
FILLED = {"/v1/rules/{name}": "/v1/rules/apart", "/v1/resources/{name}": "/v1/resources/job"}
FILLED |= {"/v1/explain": "/v1/explain?resource=job", "/v1/plan": "/v1/plan?fail=node3"}


def test_every_route_with_every_role(running):
    _, api, tokens = running
    assert api.configure(tokens["admin"], MORE).status == 200
    ended = [api.token("gone", "admin"), api.token("late", "admin", "--expires", "1ms")]
    assert api.ask(ended[0], "GET", "/v1/caller").status == 200
    api.hactl("token", "revoke", "gone")
    wait_until(lambda: api.ask(ended[0], "GET", "/v1/caller").status == 401, "the revocation")
    assert "expired" in api.ask(ended[1], "GET", "/v1/caller").json["error"]
    config = api.ask(tokens["admin"], "GET", "/v1/config").json
    change = api.ask(tokens["operator"], "POST", "/v1/clear", JOB).json["id"]
    cases = [
        *(("viewer", "GET", f"/v1/{word}", None, 200) for word in LOOKS),
        *(("viewer", "POST", f"/v1/plan/{word}", body, status) for word, body, status in OPERATORS),
        *(("operator", "POST", f"/v1/{word}", body, status) for word, body, status in OPERATORS),
        ("operator", "GET", "/v1/changes/{id}", None, 200),
        ("operator", "GET", "/v1/changes/{id}/live", None, 200),
        ("admin", "POST", "/v1/promote", {"resource": "job", "node": "node3", "accept_loss": True}, 409),
        ("admin", "GET", "/v1/config", None, 200),
        ("admin", "POST", "/v1/plan/config", config, 200),
        ("admin", "PUT", "/v1/config", config, 200),
        *(("admin", "POST", f"/v1/{word}", body, status) for word, body, status in ADMINS),
    ]
    paths = json.loads(api.hactl("schema", "api"))["paths"]
    assert {case[1:3] for case in cases} == {(method.upper(), path) for path in paths for method in paths[path]}

    for least, method, pattern, body, status in cases:
        path, begun = FILLED.get(pattern, pattern.replace("{id}", change)), api.log().count(" asks for ")
        assert api.ask(None, method, path, body).status == 401, path
        for token in ended:
            assert api.ask(token, method, path, body).status in (401, 429), path
        for role in ROLES[: ROLES.index(least)]:
            refusal = api.ask(tokens[role], method, path, body)
            assert refusal.status == 403 and "hactl token create" in refusal.json["error"], (role, path)
        assert api.log().count(" asks for ") == begun
        for role in ROLES[ROLES.index(least) :]:
            reply = api.ask(tokens[role], method, path, body)
            assert reply.status == status, (role, path, reply.text)
            assert role == "admin" or not [each for each in SECRETS if each in reply.text], (role, path)

    assert SECRETS[0] in api.ask(tokens["admin"], "GET", "/v1/resources/job").text
    commands = [each["text"] for each in api.ask(tokens["viewer"], "GET", "/v1/events").json["events"]]
    assert "job: to be stopped (asked by ope (token) on front)" in commands
    assert any(each.startswith("config revision") and "adm (token)" in each for each in commands)
    admins = api.ask(tokens["admin"], "POST", "/v1/ignore", JOB).json["id"]
    assert api.ask(tokens["operator"], "GET", f"/v1/changes/{admins}").status == 403


def test_a_program_that_repeats_its_secrets_as_it_fails_shows_them_only_to_an_admin(running):
    _, api, tokens = running
    loud = """
[resources.loud]
type = "process"
command = ["sleep", "1000"]
node_check = { command = ["sh", "-c", "echo cannot log in with $0 >&2; exit 1", "s3cr3t-login"], interval = "1s" }
"""
    api.configure(tokens["admin"], loud)
    wait_until(lambda: "s3cr3t-login" in api.ask(tokens["admin"], "GET", "/v1/status").text, "the failure")
    for role in ROLES[:2]:
        for path in ("status", "live", "explain?resource=loud", "plan", "events", "resources/loud"):
            assert "s3cr3t" not in api.ask(tokens[role], "GET", f"/v1/{path}").text, path
        assert "cannot log in with ***" in api.ask(tokens[role], "GET", "/v1/status").text
    assert "s3cr3t" not in api.ask(tokens["operator"], "POST", "/v1/move", {"resource": "loud", "node": "node1"}).text
    for path in ("/v1/plan/stop", "/v1/stop"):
        guess = api.ask(tokens["operator"], "POST", path, {"resources": ["s3cr3t-login"]})
        assert "no resource named 's3cr3t-login'" in guess.json["error"]


def test_the_store_and_the_log_hold_no_token_and_a_revoked_one_loses_its_stream(running):
    cluster, api, _ = running
    token = api.token("watcher", "viewer")
    api.hactl("token", "create", "watcher", "--role", "admin", status=1)
    frames = api.follow(token, "/v1/live")
    assert next(frames)["whole"]
    listed = api.hactl("token", "list", "--json")
    stored = b"".join(path.read_bytes() for path in cluster.folder.glob("store.db*") if path.is_file())
    assert b"watcher" in stored and "watcher" in listed
    assert token.encode() not in stored and token not in listed + api.log()
    api.hactl("token", "revoke", "watcher")
    assert len([frame for frame, _ in zip(frames, range(100), strict=False)]) < 100
