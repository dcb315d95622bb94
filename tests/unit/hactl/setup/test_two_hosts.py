import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from hacore.cluster.state import State
from hacore.cluster.status import why_no_failover
from hacore.cluster.two_hosts import hosts_of_two
from hacore.config.node import TwoHostsConfig
from hacore.config.node_reader import load_node, parse_node
from hacore.records.locks import Candidate, Ending, Lock, Terms
from hactl.cli.failure import Failure
from hactl.setup import bundle, disk, layout, preflight
from hactl.setup.two_hosts import node_text
from tests.unit.hactl.setup.test_init import THREE, hactl, here, init  # noqa: F401

TWO = [*THREE[:2], "--two-hosts"]
OWN, OTHER = "https://192.0.2.1:2379", "https://192.0.2.2:2379"
PEERS = 'peers = { listen = "192.0.2.1:7946", key_file = "k" }\n'
TABLE = '[two_hosts]\nother = "b"\naddress = "192.0.2.2:7946"\n'


def set_up(made, folder):
    where = layout.Layout(folder, folder / "data", folder / "state")
    for path, text in layout.secret_files(made, where).items():
        disk.write(path, text, disk.SECRET)
    disk.write(where.node_config, 'state_dir = "state"\n' + layout.node_toml(made, where, None), disk.PUBLIC)
    return where


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        (THREE[:2], "best way .* --witness .* --two-hosts"),
        ([*THREE, "--two-hosts"], "exactly two hosts, not 3"),
        (TWO[1:], "exactly two hosts, not 1"),
        ([*TWO, "--witness=a"], "with no witness"),
        ([*TWO, "--members=3"], "Leave out --members"),
        ([*TWO, "--etcd=https://192.0.2.9:2379"], "Leave out --two-hosts"),
    ],
)
def test_bad_arguments_write_nothing(argv, complaint, tmp_path):
    with pytest.raises(Failure, match=complaint) as refusal:
        init(*argv)
    assert refusal.value.status == 2
    assert not list(tmp_path.iterdir())


def test_only_the_bundles_of_two_hosts_have_the_new_format():
    assert "fence device" in hactl("init", *TWO).warnings[0]
    init(*THREE, "--output-dir=three")
    assert json.loads(Path("a.bundle").read_text())["hacrm_bundle"] == 2
    ordinary = json.loads(Path("three/a.bundle").read_text())
    assert ordinary["hacrm_bundle"] == 1
    assert "two_hosts" not in ordinary["content"]


@pytest.mark.parametrize("form", ["192.0.2.{}", "[2001:db8::{}]"])
def test_each_host_knows_the_other_and_uses_only_its_own_member(form, tmp_path):
    made = init(f"a={form.format(1)}", f"b={form.format(2)}", "--two-hosts")["b"]
    where = set_up(made, tmp_path / "etc")
    config = load_node(str(where.node_config))
    assert config.two_hosts == TwoHostsConfig("a", f"{form.format(1)}:7946")
    assert config.store.endpoints == (f"https://{form.format(2)}:2379",)
    settings = layout.etcd_settings_for_keeper(made, where)
    assert "ETCD_NAME=b\n" in settings
    assert "ETCD_DATA_DIR" not in settings
    assert "ETCD_INITIAL_CLUSTER" not in settings

    hactl(f"--config={where.node_config}", "invite", f"a={form.format(1)}", "--output-dir=again")
    first, again = bundle.load(Path("a.bundle")), bundle.load(Path("again/a.bundle"))
    assert again.credentials.cert != first.credentials.cert
    assert replace(again, credentials=first.credentials, invitation=first.invitation) == first


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        (["c=192.0.2.3"], "hactl prepare-third"),
        (["c=192.0.2.3", "--witness"], "hactl prepare-third"),
        (["b=192.0.2.2", "--witness"], "Leave out --witness"),
        (["b=192.0.2.2", "--no-member"], "--no-member"),
        (["b=192.0.2.9"], "on a, change two_hosts.address"),
    ],
)
def test_only_the_two_hosts_are_invited(argv, complaint, tmp_path):
    where = set_up(init(*TWO)["a"], tmp_path / "etc")
    with pytest.raises(Failure, match=complaint):
        hactl(f"--config={where.node_config}", "invite", *argv, "--output-dir=again")
    assert not Path("again").exists()


def test_a_bundle_never_changes_whether_a_host_is_one_of_two(tmp_path):
    made = init(*TWO)["a"]
    ordinary = replace(made, two_hosts=False)
    assert preflight.present_setup(made, set_up(made, tmp_path / "two")).two_hosts
    with pytest.raises(Failure, match="hactl prepare-third"):
        preflight.present_setup(ordinary, set_up(made, tmp_path / "two"))
    with pytest.raises(Failure, match="no longer is"):
        preflight.present_setup(made, set_up(ordinary, tmp_path / "three"))


def test_the_record_of_another_clusters_member_is_not_taken_over(tmp_path):
    where = layout.Layout(tmp_path / "etc", tmp_path / "data", tmp_path / "state")
    disk.write(where.state / "two-hosts.json", "{}", disk.PUBLIC)
    with pytest.raises(Failure, match="earlier etcd member"):
        preflight.present_setup(init(*TWO)["a"], where)


def test_join_finds_the_data_where_the_settings_have_it(tmp_path):
    settings = tmp_path / "etcd.env"
    settings.write_text("ETCD_NAME=a\n#ETCD_DATA_DIR=/old\n")
    assert layout.data_folder(settings) is None
    settings.write_text('ETCD_DATA_DIR=/old\nETCD_DATA_DIR="/var/lib/hacrm-etcd/0123"\n')
    assert layout.data_folder(settings) == Path("/var/lib/hacrm-etcd/0123")


@pytest.mark.parametrize(
    "text",
    [
        f'{PEERS}[store]\nendpoints = [\n  "{OWN}",  # mine\n]\n{TABLE}',
        f"{PEERS}{TABLE}# mine\n[store]\n# Not \"{OWN}\" twice.\nendpoints = ['{OWN}']",
        f'{PEERS}two_hosts = {{ other = "b", address = "192.0.2.2:7946" }}\nstore = {{ endpoints = ["{OWN}"] }} # mine',
        f'{PEERS}two_hosts.other = "b"\n"two_hosts".address = "192.0.2.2:7946"\nstore.endpoints = ["{OWN}"] # mine\n',
        f'{PEERS}store.endpoints = ["{OWN}"]\n[notify]\ncommand = ["""\n[two_hosts]\n# mine\n"""]\n{TABLE}',
        f'\N{BYTE ORDER MARK}# mine\n{PEERS}store.endpoints = ["{OWN}"]\n{TABLE}'.replace("\n", "\r\n"),
    ],
)
def test_node_toml_loses_only_the_table(text):
    def read(text):
        return parse_node("/etc/hacrm/node.toml", text.removeprefix("\N{BYTE ORDER MARK}"), "a")

    before, edited = read(text), node_text.without_two_hosts(text, OTHER, {"reset_command": ("true",)})
    watchdog = replace(before.watchdog, reset_command=("true",))
    store = replace(before.store, endpoints=(OWN, OTHER))
    assert read(edited) == replace(before, two_hosts=None, store=store, watchdog=watchdog)
    assert "# mine" in edited
    assert edited.count(OTHER) == 1


def test_an_endpoint_that_cannot_be_found_is_not_guessed_at():
    assert node_text.without_two_hosts(f'store.endpoints = ["\\u0068{OWN[1:]}"]\n{TABLE}', OTHER, None) is None


def test_a_host_is_one_of_two_until_both_its_lock_and_its_manager_say_otherwise():
    plain = Lock("epoch", "generation", Terms(0, 8.0, 2.0, None), "holder")
    state = State(locks={"a": plain, "b": replace(plain, boot="boot", ended=Ending.FENCED)}, enrolments={"b": None})
    assert hosts_of_two(state) == ["b"]
    assert list(why_no_failover(state)) == ["`hactl prepare-third` has been run on a, but not yet on b"]
    state.locks["b"], state.candidates["b"] = plain, Candidate(keeper=True)
    assert hosts_of_two(state) == ["b"]
    state.candidates["b"] = Candidate()
    assert hosts_of_two(state) == list(why_no_failover(state)) == []
