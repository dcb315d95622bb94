"""schemathesis sends what the OpenAPI document allows, and what it does not."""

import os
import subprocess

from tests.unit.hactl.api.served import BIN

EXAMPLES = os.environ.get("API_EXAMPLES", "10")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# With names that the cluster has, requests get past the first check.
SETTINGS = """
[dictionaries.resources]
values = ["web"]
[dictionaries.nodes]
values = ["node1", "node2", "node3"]
[parameters]
"path.name" = { dictionary = "resources", probability = 0.5 }
"query.resource" = { dictionary = "resources", probability = 0.5 }
"body.resource" = { dictionary = "resources", probability = 0.7 }
"body.resources[*]" = { dictionary = "resources", probability = 0.7 }
"body.node" = { dictionary = "nodes", probability = 0.7 }
"query.wait" = 1
"""


def test_no_request_gets_a_500_or_an_answer_outside_the_schema(running, tmp_path):
    _, api, tokens = running
    (tmp_path / "api.json").write_text(api.hactl("schema", "api"))
    (tmp_path / "schemathesis.toml").write_text(f'headers = {{ Authorization = "Bearer {tokens["admin"]}" }}{SETTINGS}')
    options = [
        "--checks",
        f"{CHECKS},negative_data_rejection",
        "--phases=coverage,fuzzing",
        f"--max-examples={EXAMPLES}",
    ]
    options += ["--generation-deterministic", "--suppress-health-check=all", "--request-timeout=120"]
    options += ["--exclude-path=/v1/live"]  # It never ends.
    command = [BIN / "st", "run", "api.json", "--url", api.url, *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env={"NO_PROXY": "*"})
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)
    assert " asks for stop" in api.log()
