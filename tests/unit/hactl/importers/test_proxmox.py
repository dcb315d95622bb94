import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hacore.config.model import Affinity, NodeAffinity, Rebalance, ResourceAffinity, SystemdUnit, Vm, Wanted
from hacore.config.reader import parse
from hacore.config.selectors import matches
from hactl.importers.proxmox.convert import convert

FILES = {
    "resources.cfg": """\
vm: 700
\tcomment the%20shop%0Asecond line
\tgroup fast
\tmax_restart 3
\tstate started

ct: 701
\tfailback 0
\tstate stopped

vm: 702
""",
    "groups.cfg": "group: fast\n\tnodes ash:5,elm\n\tnofailback 1\n\trestricted 1\n",
    "rules.cfg": """\
node-affinity: near
\tnodes ash,oak
\tresources ct:701
\tdisable 0

resource-affinity: split
\taffinity negative
\tresources vm:700,vm:702
\tdisable
""",
    "datacenter.cfg": """\
keyboard: en-us
crs: ha=static,ha-rebalance-on-start=1,ha-auto-rebalance=1,\
ha-auto-rebalance-threshold=45,ha-auto-rebalance-hold-duration=6
ha: shutdown_policy=freeze
""",
}
GUESTS = "vm: 1\nvm: 2\nvm: 3\n"


def imported(texts):
    draft = convert(texts)
    return parse({"cluster.toml": draft.toml()}).config, [str(note) for note in draft.notes], draft.toml()


def hactl(*arguments):
    program = os.path.join(os.path.dirname(sys.executable), "hactl")
    return subprocess.run([program, "import", "proxmox", *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize(("line", "rebalance"), [("auto-rebalance 0", False), ("auto-rebalance 1", True), ("", True)])
def test_auto_rebalance(line, rebalance):
    config, notes, _ = imported({"resources.cfg": f"vm: 100\n\t{line}\n\nct: 101\n\t{line}\n"})
    assert notes == [] and [each.rebalance for each in config.resources.values()] == [rebalance] * 2


def test_everything_comes_across():
    config, notes, text = imported(FILES)
    shop, container, _ = config.resources.values()
    assert notes == []
    assert (shop.name, shop.run, shop.max_restart, shop.failback) == ("vm:700", Vm("vm700"), 3, False)
    assert (container.run, container.state) == (SystemdUnit("pve-container@701.service"), Wanted.STOPPED)
    assert config.rules == {
        "fast": NodeAffinity(("vm:700",), True, {"ash": 5, "elm": 0}),
        "near": NodeAffinity(("ct:701",), False, {"ash": 0, "oak": 0}),
        "split": ResourceAffinity(("vm:700", "vm:702"), Affinity.NEGATIVE, enabled=False),
    }
    cluster = config.cluster
    assert (cluster.scheduler, cluster.shutdown_policy, cluster.rebalance_on_start) == ("static", "freeze", True)
    assert (cluster.rebalance, cluster.lock_timeout) == (Rebalance(True, 0.45, 60), 60)
    assert "# the shop\n# second line\n" in text


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", "    ").rstrip(),
        lambda text: text.replace("\t", "").replace("\n\n", "\n"),
        lambda text: text.replace("\n", "  \n\n").replace(",", ", "),
        lambda text: "# saved by hand\n" + text.replace(": ", ":").replace("started", "started  # for now"),
    ],
)
def test_files_as_people_save_them(save):
    assert imported({name: save(text) for name, text in FILES.items()})[:2] == imported(FILES)[:2]


def test_contradictory_rules_are_all_kept_disabled_and_listed():
    rules = (
        "resource-affinity: with\n affinity positive\n resources vm:1,vm:2\n"
        "resource-affinity: without\n affinity negative\n resources vm:1,vm:2\n"
        "node-affinity: fine\n nodes ash\n resources 3\n strict 1\n"
    )
    config, notes, _ = imported({"resources.cfg": GUESTS, "rules.cfg": rules})
    assert {name: rule.enabled for name, rule in config.rules.items()} == {
        "with": False,
        "without": False,
        "fine": True,
    }
    assert notes == [
        "rules.cfg:1: the rule with is disabled, because it conflicts with without",
        "rules.cfg:4: the rule without is disabled, because it conflicts with with",
    ]


def test_nodes_to_avoid_become_a_selector():
    config, *_ = imported({"rules.cfg": GUESTS + "node-affinity: a\n affinity negative\n nodes ash\n resources vm:1\n"})
    assert not matches(config.rules["a"].selector, config.nodes["ash"].labels)
    assert matches(config.rules["a"].selector, {})


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("groups.cfg", "group: idle\n nodes ash", "the group idle has no members"),
        ("resources.cfg", "vm: 1\n group gone", "its group gone is not defined"),
        ("resources.cfg", "vm: 1\n colour blue", "`colour blue` has no counterpart"),
        ("resources.cfg", "vm: 1\n state paused", "vm:1 is ignored until"),
        ("resources.cfg", "vm: 1\n state disabled", "same as stopped"),
        ("resources.cfg", "vm: 1\nvm: 01", "vm:1 is defined twice"),
        ("resources.cfg", "fa: 1", "type fa are not known"),
        ("resources.cfg", "state started", "in no section"),
        ("rules.cfg", "node-affinity: a\n nodes ash\n resources vm:9", "added as ignored"),
        ("rules.cfg", "node-affinity: a\n resources vm:9", "no usable nodes"),
        ("rules.cfg", GUESTS + "node-affinity: a\n nodes ash\n resources vm:1\n strict maybe", "a is disabled until"),
        ("rules.cfg", GUESTS + "node-affinity: a\n nodes ash\n resources vm:1\n" * 2, "the name a is taken"),
        ("rules.cfg", GUESTS + "resource-affinity: a\n affinity positive\n resources vm:1", "does nothing"),
        ("datacenter.cfg", "crs: ha-auto-rebalance-method=topsis", "no counterpart"),
        ("datacenter.cfg", "fencing: hardware", "fence device"),
        ("datacenter.cfg", "max_workers: 4", "max_workers: 4 has no counterpart; set max_workers"),
        ("datacenter.cfg", "migration: secure,network=10.0.0.0/24", "migration: secure,network=10.0.0.0/24 has no"),
        ("datacenter.cfg", "migration_unsecure: 1", "destination_uri"),
        ("datacenter.cfg", "bwlimit: migration=1000", "bandwidth"),
        ("datacenter.cfg", "notify: fencing=always", "notify: fencing=always has no counterpart"),
        ("datacenter.cfg", "ha: shutdown_policy=never", "left at its default"),
    ],
)
def test_nothing_is_dropped_silently(name, text, words):
    _, notes, output = imported({name: text})
    assert any(words in note for note in notes)
    assert words in output.replace("\n# ", " ")


WORDS = st.sampled_from(
    ["vm:1", "vm:2", "ct:3", "1", "0", "ash", "elm:2", "positive", "negative", "ignored", "%0A[", '"']
)
VALUE = st.lists(WORDS, max_size=3).map(",".join) | st.text(max_size=8)
KEYS = ["vm:", "ct:", "group:", "node-affinity:", "resource-affinity:", "crs:", "group", "comment", "state", "affinity"]
LINE = st.tuples(st.sampled_from([*KEYS, "resources", "nodes", "strict", "disable", "restricted", ""]), VALUE).map(
    " ".join
)
RULE = st.builds(
    "{}-affinity: {}\nresources {}\n{}".format,
    st.sampled_from(["node", "resource"]),
    VALUE,
    st.sampled_from(["vm:1", "1,2", "vm:2,ct:3", "vm:1,3"]),
    st.sampled_from(["nodes ash\nstrict", "nodes elm\nstrict", "affinity positive", "affinity negative\nnodes a.b"]),
)
EXAMPLES = os.environ.get("FUZZ_EXAMPLES")


@settings(deadline=None, derandomize=not EXAMPLES, max_examples=int(EXAMPLES or 100), database=None)
@given(st.lists(LINE | RULE, max_size=15).map("\n".join))
def test_the_output_always_passes_the_check(text):
    config, *_ = imported({"rules.cfg": text, "datacenter.cfg": text})
    assert config.cluster.lock_timeout == 60


def test_the_command_finds_the_files_as_proxmox_lays_them_out(tmp_path):
    (tmp_path / "ha").mkdir()
    for name, text in (FILES | {"groups.cfg": FILES["groups.cfg"] + "group: idle\n"}).items():
        (tmp_path / ("" if name == "datacenter.cfg" else "ha") / name).write_text(text)
    done = hactl(tmp_path)
    assert (done.returncode, done.stderr) == (0, "warning: groups.cfg:5: the group idle has no members\n")
    assert parse({"cluster.toml": done.stdout}).config == imported(FILES)[0]
    assert json.loads(hactl(tmp_path / "ha", "--json").stdout)["config"] == done.stdout


def test_a_folder_without_the_files_is_bad_usage(tmp_path):
    done = hactl(tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "has none of resources.cfg" in done.stderr
