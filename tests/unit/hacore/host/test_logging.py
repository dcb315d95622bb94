import os
import re
import socket

from hypothesis import given
from hypothesis import strategies as st

from hacore.host.logging import QueuedLog, Stream, SystemdJournal, harmless, sink_for
from hacore.records.events import Event, Level


@given(st.text(st.characters()))
def test_any_text_becomes_one_printable_line(text):
    assert harmless(text).isprintable()
    assert harmless(text) == text or not text.isprintable()


def test_the_journal_gets_the_fields_and_no_text_can_forge_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
        journal.bind("journal")
        event = Event("failed", "näh\nPRIORITY=0\x1b[2J", node="n1", resource="web", level=Level.ERROR)
        SystemdJournal("halrm", Stream("halrm"), "journal").write(event, 0)
        assert journal.recv(1000).decode().splitlines() == [
            r"MESSAGE=näh\nPRIORITY=0\x1b[2J",
            "PRIORITY=3",
            "SYSLOG_IDENTIFIER=halrm",
            "HA_EVENT=failed",
            "HA_NODE=n1",
            "HA_RESOURCE=web",
        ]


def test_without_a_journal_the_line_goes_to_stderr(tmp_path, capfd):
    SystemdJournal("halrm", Stream("halrm"), str(tmp_path / "absent")).write(Event("x", "Hello."), 0)
    assert re.fullmatch(r"19\d\d-\d\d-\d\d \d\d:\d\d:00\.000 halrm info: Hello\.\n", capfd.readouterr().err)


def test_the_journal_is_used_only_when_stderr_itself_is_its_stream(monkeypatch):
    stderr = os.fstat(2)
    monkeypatch.setenv("JOURNAL_STREAM", f"{stderr.st_dev}:{stderr.st_ino}")
    assert isinstance(sink_for("halrm"), SystemdJournal)
    monkeypatch.setenv("JOURNAL_STREAM", f"{stderr.st_dev}:{stderr.st_ino + 1}")
    assert isinstance(sink_for("halrm"), Stream)


def test_a_blocked_pipe_blocks_nobody_and_the_drops_are_told():
    reader, writer = os.pipe()
    log = QueuedLog(Stream("halrm", writer), backlog=10)
    for _ in range(500):
        log(Event("x", "x" * 4000))
    log.close(wait=0.01)
    kept = told = 0
    with open(reader) as pipe:
        while kept + told < 500:
            drops = re.search(r"(\d+) lines were dropped", pipe.readline())
            kept, told = (kept, told + int(drops[1])) if drops else (kept + 1, told)
    os.close(writer)
    assert told == log.dropped > 400
