import pytest

from hacore.config.mistakes import InvalidConfig
from hacore.config.node import NodeConfig, NotifyConfig, StoreConfig
from hacore.config.node_reader import load_node, parse_node

STORE = '[store]\nendpoints = ["https://192.0.2.1:2379/"]\n'


def node_of(text, host_name="one.example.org"):
    return parse_node("/etc/ha/node.toml", text, host_name)


def test_defaults():
    assert node_of(STORE) == NodeConfig("one", StoreConfig(("https://192.0.2.1:2379",)), "/etc/ha")


def test_file_names_start_from_the_files_folder():
    node = node_of(f'state_dir = "../state"\n{STORE}ca = "ca.pem"\n[peers]\nlisten = "[::1]:7946"\nkey_file = "/k"')
    assert (node.state_dir, node.store.ca, node.peers.key_file) == ("/etc/state", "/etc/ha/ca.pem", "/k")


def test_notify():
    node = node_of(STORE + '[notify]\ncommand = ["mail"]\ntimeout = "5s"\nevents = ["fence"]')
    assert node.notify == NotifyConfig(("mail",), 5, ("fence",))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "store: is missing"),
        ("[store]", "store.endpoints: is missing"),
        (STORE + 'path = "a.db"', "keep one"),
        (STORE + 'cert = "a"', "store.key: is missing"),
        (STORE + 'name = "a"', "before the first table"),
        ('[store]\nendpoints = ["192.0.2.1:2379"]', "not a URL"),
        ('[store]\nendpoints = ["http://a:2379"]\nca = "a"', "does not use TLS"),
        ('mac = "52:54"\n' + STORE, "not a MAC address"),
        ('cluster = "a/b"\n' + STORE, "not a name"),
        (STORE + "[cluster]\nlock_timeout = 1", "cluster.toml"),
        (STORE + "[resources.a]", "belongs in cluster.toml"),
        (STORE + '[watchdog]\ndevice = "/dev/w"\nreset_command = ["x"]', "remove one"),
        (STORE + '[watchdog]\ntimeout = "500ms"', "whole seconds"),
        (STORE + '[watchdog]\ntimeout = "2h"', "too long"),
        (STORE + '[peers]\nlisten = "[::]:7946"\nkey_file = "k"', "this host's own"),
        ('store = {\npath = "a",\n}', "node.toml:1:"),
        (STORE + '[http]\nlisten = "9410"', "HOST:PORT"),
        (STORE + '[mqtt]\nurl = "mqtt://me:pw@broker"', "password_file"),
        (STORE + '[mqtt]\nurl = "mqtt://broker"\nca = "a"', "mqtts://"),
        (STORE + '[mqtt]\nurl = "mqtt://broker"\npassword_file = "a"', "mqtt.username: is missing"),
    ],
)
def test_mistakes(text, words):
    with pytest.raises(InvalidConfig) as caught:
        node_of(text)
    (mistake,) = caught.value.mistakes
    assert words in str(mistake)


def test_a_host_name_that_is_no_name():
    with pytest.raises(InvalidConfig, match="add name ="):
        node_of(STORE, "(none)")


def test_the_file_is_found_by_argument_then_by_environment(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / name).write_text(f'\ufeffname = "{name}"\r\n{STORE}')
    monkeypatch.setenv("HACRM_CONFIG", str(tmp_path / "a"))
    assert (load_node(None).name, load_node(str(tmp_path / "b")).name) == ("a", "b")
    with pytest.raises(InvalidConfig, match="No such file"):
        load_node(str(tmp_path / "c"))


TWO_HOSTS = """name = "a"
[store]
endpoints = ["http://192.0.2.1:2379"]
[peers]
listen = "192.0.2.1:7946"
key_file = "peers.key"
[two_hosts]
other = "b"
address = "192.0.2.2:7946"
"""


@pytest.mark.parametrize(
    ("right", "wrong", "key"),
    [
        ('other = "b"', 'other = "a"', "two_hosts.other"),
        ("192.0.2.2:7946", "192.0.2.1:7946", "two_hosts.address"),
        (':2379"]', ':2379", "http://192.0.2.2:2379"]', "store.endpoints"),
        ('[peers]\nlisten = "192.0.2.1:7946"\nkey_file = "peers.key"\n', "", "peers"),
    ],
)
def test_each_of_two_hosts_names_the_other_and_uses_only_its_own_member(right, wrong, key):
    assert parse_node("/etc/hacrm/node.toml", TWO_HOSTS, "a").two_hosts.other == "b"
    with pytest.raises(InvalidConfig) as raised:
        parse_node("/etc/hacrm/node.toml", TWO_HOSTS.replace(right, wrong), "a")
    assert [mistake.key for mistake in raised.value.mistakes] == [key]
