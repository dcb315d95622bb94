"""A daemon that dies between two writes leaves a journal that is whole, and a missing entry is still noticed."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from hacore.config.model import Process, Resource
from hacore.config.node import NodeConfig, StoreConfig
from hacore.host.files import DiskFiles
from hacore.host.machine import LinuxMachine
from hacore.local.held_lock import HeldLock
from hacore.local.journal_files import Holder, JournalEntry, entry_file
from hacore.records.codec import encode
from hacore.records.locks import Lock, Terms
from hacore.records.orders import Action, Order
from halrm.run_dir.journal import Journal

HELD_LOCK = HeldLock(Lock("e", "g", Terms(1, 8, 2, 2)), 1, 0.0)


class Died(Exception):
    pass


class Dying(DiskFiles):
    left = -1

    def write(self, path, data, *, durable=False):
        self._count()
        super().write(path, data)

    def remove(self, path):
        self._count()
        super().remove(path)

    def _count(self):
        self.left -= 1
        if self.left == -1:
            raise Died


@pytest.fixture
def host(tmp_path):
    config = NodeConfig("a", StoreConfig(), run_dir=str(tmp_path))
    return SimpleNamespace(config=config, files=Dying(), machine=LinuxMachine(config))


def entry(name):
    return JournalEntry(Order(1, "e", Action.START, Resource(name, Process(("serve",)))))


@pytest.mark.parametrize("writes", range(6))
def test_death_between_any_two_writes(host, tmp_path, writes):
    journal = Journal(host)
    journal.save_held_lock(HELD_LOCK)
    journal.save_entry(entry("db"))
    (db,) = (tmp_path / "halrm/charges").iterdir()
    host.files.left = writes
    with pytest.raises(Died):
        journal.save_entry(entry("web"))
        journal.drop_entry("web")
    heir = Journal(host)
    assert (heir.held_lock, heir.unreadable, heir.holder.token) == (HELD_LOCK, [], journal.holder.token)
    db.unlink()
    for _ in range(2):  # what the heir writes hides nothing from the one after it
        heir = Journal(host)
        assert heir.unreadable
        heir.restore()


def test_the_first_versions_journal_is_inherited_only_with_its_holder(host, tmp_path):
    holder = tmp_path / "halrm/holder.json"
    host.files.write(str(tmp_path / "halrm/permit.json"), encode(HELD_LOCK))
    host.files.write(str(holder), encode(Holder(host.machine.boot_id(), "token")))
    assert (Journal(host).held_lock, Journal(host).holder.unchecked) == (HELD_LOCK, False)
    holder.unlink()
    assert (Journal(host).held_lock, Journal(host).holder.unchecked) == (None, True)


def harmless(name):
    return JournalEntry(Order(1, "e", Action.START, Resource(name, Process(("serve",)), exclusive=False)))


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("{")], ids=["lost", "damaged"])
@pytest.mark.parametrize(("victim", "whole"), [("db", False), ("proxy", True)])
def test_only_the_loss_of_an_exclusive_entry_counts(host, tmp_path, harm, victim, whole):
    journal = Journal(host)
    journal.save_held_lock(HELD_LOCK)
    journal.save_entry(entry("db"))
    journal.save_entry(harmless("proxy"))
    harm(tmp_path / "halrm/charges" / entry_file(victim))
    for _ in range(2):
        heir = Journal(host)
        assert (not heir.unreadable, heir.held_lock) == (whole, HELD_LOCK)
        heir.restore()


@pytest.mark.parametrize("writes", range(6))
def test_death_while_exclusive_changes_loses_nothing(host, writes):
    journal = Journal(host)
    journal.save_held_lock(HELD_LOCK)
    journal.save_entry(harmless("proxy"))
    journal.save_entry(harmless("db"))
    host.files.left = writes
    with pytest.raises(Died):
        journal.save_entry(entry("db"))
        journal.save_entry(harmless("db"))
    heir = Journal(host)
    assert (heir.unreadable, sorted(heir.entries)) == ([], ["db", "proxy"])


def test_an_entry_that_has_become_exclusive_is_missed(host, tmp_path):
    journal = Journal(host)
    journal.save_held_lock(HELD_LOCK)
    for each in (harmless("proxy"), harmless("db"), entry("db")):
        journal.save_entry(each)
    (tmp_path / "halrm/charges" / entry_file("db")).unlink()
    assert Journal(host).unreadable


def test_a_journal_with_only_exclusive_entries_has_nothing_that_is_new_to_an_older_daemon(host, tmp_path):
    journal = Journal(host)
    journal.save_held_lock(HELD_LOCK)
    journal.save_entry(entry("db"))
    texts = [path.read_text() for path in tmp_path.rglob("*.json")]
    assert len(texts) == 3 and all(text.startswith('{"format":1,') and "exclusive" not in text for text in texts)
