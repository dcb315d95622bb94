import shutil
from itertools import permutations
from pathlib import Path

import pytest
from msgspec.structs import replace

from hacore.config.node_reader import load_node
from hacore.host.peer_keys import ACCEPTED, FIRST, parse_accepted
from hacore.records.nodes import NodeRecord, Removal
from hacore.store.base import Put, get
from hacore.store.memory import MemoryStore
from hactl.certificates import restarts, rotation_file
from hactl.certificates.board import Board
from hactl.certificates.participants import check_size, missing_for_restart, participants
from hactl.certificates.rotation_file import Participant, new_rotation
from hactl.certificates.steps import Stage, Steps
from hactl.cli.failure import Failure
from hactl.setup import units
from hactl.setup.members import ListedMember
from tests.unit.hacore.certificates.hosts import cluster, dying, keys, reaches
from tests.unit.hactl.commands.states import healthy

HOSTS = {"a": Participant("1", 1), "b": Participant("2", 2), "w": Participant("", 3, "192.0.2.3")}


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # Only the process dies here, and hundreds of syncs take seconds.
    return cluster(tmp_path)


def begin(hosts):
    return {each.name: each for each in new_rotation("default", keys(hosts["a"]).ca.read_text(), HOSTS)}


def steps_of(hosts):
    return [
        Steps(rotation, keys(hosts[name]), hosts[name].peers and Path(hosts[name].peers.key_file))
        for name, rotation in begin(hosts).items()
    ]


def is_answered(asker, manager):
    accepted = Path(manager.peers.key_file + ACCEPTED)
    known = [
        Path(manager.peers.key_file).read_bytes(),
        *parse_accepted(accepted.read_bytes() if accepted.exists() else b""),
    ]
    return Path(asker.peers.key_file).read_bytes() in known


def assert_all_talk(hosts):
    assert all(reaches(*pair) for pair in permutations(hosts.values(), 2))
    assert is_answered(hosts["a"], hosts["b"]) and is_answered(hosts["b"], hosts["a"])


def test_all_hosts_talk_wherever_a_step_dies_and_the_old_keys_then_open_nothing(hosts, tmp_path):
    shutil.copytree(tmp_path / "b", tmp_path / "old")
    toml = tmp_path / "old/node.toml"
    toml.write_text(toml.read_text().replace(f"{tmp_path}/b/", f"{tmp_path}/old/"))
    old, everyone = load_node(str(toml)), steps_of(hosts)
    assert reaches(old, hosts["a"]) and is_answered(old, hosts["a"])
    for stage in list(Stage)[1:]:
        for steps in everyone:
            for writes in range(10):
                with dying(after=writes):
                    steps.take(stage)
                assert_all_talk(hosts)
                if steps.stage() is stage:
                    break
            assert steps.stage() is stage
    shutil.copy(hosts["a"].store.ca, old.store.ca)  # That is no secret, and leaves the refusal to the server.
    assert not any(reaches(old, host) for host in hosts.values())
    assert not is_answered(old, hosts["a"])
    assert Path(hosts["a"].peers.key_file + FIRST).read_text() == Path(old.peers.key_file).read_text()
    assert not any("KEY" in keys(host).cert.read_text() for host in hosts.values())


@pytest.mark.parametrize("taken", [4, 7])
def test_a_rotation_can_be_begun_anew_at_any_step_and_the_old_files_then_do_not_fit(hosts, taken):
    first = steps_of(hosts)
    for stage, steps in [(stage, steps) for stage in list(Stage)[1:] for steps in first][:taken]:
        steps.take(stage)
    second = steps_of(hosts)
    assert all(steps.fits() for steps in second)
    for stage in list(Stage)[1:]:
        for steps in second:
            steps.take(stage)
            assert steps.stage() is stage
            assert_all_talk(hosts)
    assert not any(steps.fits() for steps in first)


def test_a_witness_gets_no_key_but_its_own_and_a_damaged_file_is_refused(hosts, tmp_path):
    made, path = begin(hosts), tmp_path / "w.keys"
    rotation_file.save(made["w"], path)
    assert rotation_file.load(path) == made["w"]
    assert path.read_text().count("BEGIN PRIVATE KEY") == 1 and made["a"].peers_key not in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_text(path.read_text().replace("192.0.2.3", "192.0.2.4"))
    with pytest.raises(Failure, match="is damaged"):
        rotation_file.load(path)


async def test_a_stage_counts_only_if_that_host_signed_it_in_this_rotation(hosts):
    store, made = MemoryStore(), begin(hosts)
    a, b = Board(store, made["a"]), Board(store, made["b"])
    await b.post(Stage.TRUSTING)
    await store.commit([], [Put("stages/w", (await get(store, "stages/b")).value)])
    assert await a.post(Stage.SWITCHED) == {"a": Stage.SWITCHED, "b": Stage.TRUSTING, "w": Stage.OLD}
    await Board(store, begin(hosts)["b"]).post(Stage.DONE)
    assert (await a.post(Stage.SWITCHED))["b"] is Stage.OLD


async def test_one_host_has_the_turn_until_it_ends_it_or_is_removed(hosts):
    store, made = MemoryStore(), begin(hosts)
    a, b = Board(store, made["a"]), Board(store, made["b"])
    assert [await a.take_turn(), await a.take_turn(), await b.take_turn()] == [None, None, "a"]
    await b.end_turn()
    assert await b.take_turn() == "a"
    await a.end_turn()
    assert [await b.take_turn(), await a.take_turn()] == [None, "b"]
    assert await Board(store, replace(made["a"], hosts={"a": HOSTS["a"]})).take_turn() is None


def listed(names):
    return [ListedMember(str(n), name, (f"https://192.0.2.{n}:2380",)) for n, name in enumerate(names, 1)]


@pytest.mark.parametrize(
    ("members", "serving", "missing"),
    [
        ("abc", "abc", ""),
        ("abc", "bc", ""),
        ("abc", "ab", "c"),
        ("abcd", "abc", "d"),
        ("abcde", "abcd", ""),
        ("abcde", "abc", "de"),
        ("ab", "ab", ""),
        ("ab", "a", "b"),
    ],
)
def test_a_member_restarts_only_while_the_rest_have_a_majority(members, serving, missing):
    assert missing_for_restart(listed(members), "a", serving) == list(missing)


def test_who_takes_part_and_what_is_refused():
    state = healthy()
    found = participants(state, listed("abw"), two_hosts=False)
    assert found == {"a": Participant("a", 1), "b": Participant("b", 2), "c": Participant("c"), "w": HOSTS["w"]}
    state.nodes["c"] = NodeRecord(removal=Removal.DONE)
    assert "c" not in participants(state, listed("abw"), two_hosts=False)
    with pytest.raises(Failure, match="hactl node remove c"):
        participants(state, listed("abc"), two_hosts=False)
    with pytest.raises(Failure, match="never started"):
        participants(state, listed(["a", "b", ""]), two_hosts=False)
    for members, two_hosts in [("a", False), ("ab", False), ("a", True)]:
        with pytest.raises(Failure, match="hactl invite"):
            check_size(listed(members), two_hosts=two_hosts)


@pytest.mark.parametrize(("state", "restarted"), [("active", 3), ("activating", 3), ("reloading", 3), ("inactive", 0)])
def test_every_daemon_that_may_hold_the_old_keys_is_restarted(monkeypatch, state, restarted):
    verbs = []
    monkeypatch.setattr(units, "systemctl", lambda verb, *_: verbs.append(verb) or state)
    restarts.restart_daemons()
    assert verbs.count("try-restart") == restarted
