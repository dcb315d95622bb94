import json

from hypothesis import given
from hypothesis import strategies as st

from hacore.cluster.state import State
from hacore.config.reader import parse
from hactl.api.cluster.censor import Censor, private_values

CONFIG = """
[nodes.node1]
fence = { agent = "fence_ipmilan", params = { ip = "192.0.2.101", action_word = "reboot" } }
[resources.app-data-fs]
type = "ocf"
agent = "heartbeat:Filesystem"
params = { label = "app-data", device = "/dev/vg/one", passwd = "plum" }
[resources.web]
type = "process"
command = ["/usr/bin/serve", "start", "--verbose", "--password", "cherry", "--dsn=pg://u:p4ss@db"]
env = { KEY = "first line 1\\nsecond line 2" }
check = { http = "http://127.0.0.1/health?token=abc123" }
"""


def blanked(values, text):
    return json.loads(Censor(values).json(json.dumps({"reason": text}).encode()))["reason"]


def test_what_could_be_a_secret_is_private_and_ordinary_words_and_names_are_not():
    assert private_values(State(config=parse({"cluster.toml": CONFIG}).config)) == {
        *("192.0.2.101", "/dev/vg/one", "plum", "cherry", "--dsn=pg://u:p4ss@db", "pg://u:p4ss@db"),
        *("first line 1", "second line 2", "token=abc123", "abc123", "p4ss"),
    }


def test_the_words_of_a_script_are_private_one_by_one():
    script = "echo starting; KEY=plum exec serve --token 'Xy-12345' --password cherry"
    config = parse({"cluster.toml": f'[resources.web]\ntype = "process"\ncommand = ["sh", "-c", "{script}"]'}).config
    assert private_values(State(config=config)) >= {script, "plum", "Xy-12345", "cherry"}
    assert not private_values(State(config=config)) & {"starting", "serve", "--token"}


def test_a_value_that_a_node_has_cut_off_is_blanked_and_a_word_that_begins_alike_is_not():
    key = "database-" + "Zq8x7Lk2" * 50
    assert blanked({key}, f"database failed: {key}"[:200] + "; it is tried again") == (
        "database failed: ***; it is tried again"
    )


def test_the_values_of_attributes_and_pools_are_blanked_and_names_are_not():
    def document(value):
        return {"node": "s3cr3t", "a": {"value": value}, "b": {"values": {"key": value, "port": "8080"}}}

    sent = json.dumps(document("s3cr3t"), separators=(",", ":")).encode()
    assert json.loads(Censor({"s3cr3t"}).json(sent)) == document("***")


def test_values_that_overlap_are_blanked_whole():
    assert blanked({"abcdef1", "def1-ghi", "abcd"}, "x abcdef1-ghi y abcd") == "x *** y ***"
    assert blanked({"abcd", "abcde1", "abcde9"}, "x abcde5") == "x ***e5"


@given(st.text('ab"\\\né€', min_size=4), st.text('c "\\'), st.text('c "\\'))
def test_a_value_is_found_however_json_writes_it(value, before, after):
    assert value not in blanked({value}, f"{before} {value} {after}")
    assert blanked({"unrelated"}, before + after) == before + after
