"""Holds how this host stands, and writes each change down before anybody learns of it."""

from contextlib import suppress

from msgspec.structs import replace

from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.local import two_hosts
from hacore.local.two_hosts import MemberRecord, Race, Session
from hacore.records.codec import Damaged
from hacore.records.events import Event, Level
from hacore.records.two_hosts import Stage, Statement
from hacore.waiting import Signal
from hacrm.two_hosts import wording
from hacrm.two_hosts.rules import Standing, statement_of


class Position:
    """Every change is made without an await, so no answer to the other host falls between a decision and its record.

    A session's file that lags is harmless: the record's stage and pairing void what it says of an earlier one.
    """

    def __init__(self, host: Host, other: str) -> None:
        self._host = host
        self._other = other
        self._unwritten = LogOnce(host, "two-hosts")
        self.unreadable, record = "", MemberRecord()  # While the record cannot be read, this says why.
        try:
            record = two_hosts.load_record(host)
        except (OSError, Damaged) as error:
            self.unreadable = wording.unreadable(two_hosts.record_path(host), error)
        session = two_hosts.load_session(host) or Session(host.machine.new_id(), host.machine.boot_id())
        if record.stage is Stage.ALONE:
            session = replace(session, addressee="")  # The other host is invited afresh.
        self.standing = Standing(record, session)
        self.leaving = False
        self.changed = Signal()
        self.keep_session()

    @property
    def record(self) -> MemberRecord:
        return self.standing.record

    @property
    def session(self) -> Session:
        return self.standing.session

    @property
    def race(self) -> Race:
        return self.session.race

    @property
    def statement(self) -> Statement:
        return statement_of(self._host.config.name, self.standing, leaving=self.leaving)

    @property
    def problem(self) -> str:
        return self._unwritten.text

    def become(self, standing: Standing) -> None:
        """Changes nothing if the record cannot be written."""
        before = self.standing
        if standing == before or (standing.record != before.record and not self.write(standing.record)):
            return
        self.standing = standing
        self.keep_session()
        self.changed.notify()
        if (stage := standing.record.stage) is not before.record.stage:
            level = Level.INFO if stage is Stage.PAIRED or not before.record.rank else Level.WARNING
            text = wording.change(self._other, before.record, standing.record)
            self._host.log(Event("two-hosts", text, node=self._host.config.name, level=level))

    def write(self, record: MemberRecord) -> bool:
        try:
            two_hosts.save_record(self._host, record)
        except OSError as error:
            path = two_hosts.record_path(self._host)
            self._unwritten.note(f"{path} cannot be written ({error.strerror}); make room there", Level.ERROR)
            return False
        self._unwritten.clear()
        return True

    def note(self, session: Session) -> None:
        self.become(Standing(self.record, session))

    def keep_session(self) -> None:
        """Writes the session's file, if it is out of date or somebody has deleted it."""
        if not self.leaving and two_hosts.load_session(self._host) != self.session:
            with suppress(OSError):
                two_hosts.save_session(self._host, self.session)

    def leave(self) -> None:
        """Ends the session, so that the next manager in this boot relies on no promise. Raises OSError."""
        two_hosts.remove_session(self._host)
        self.leaving = True
        self.note(replace(self.session, armed=0))

    def come_back(self) -> None:
        self.leaving = False
        self.note(Session(self._host.machine.new_id(), self.session.boot, race=self.race))
