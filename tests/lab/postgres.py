"""Debian's PostgreSQL on lab hosts, and a client that writes to it. It needs root, to become the user `postgres`."""

import itertools
import os
import select
import shutil
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

from psycopg import OperationalError, pq

from tests.lab.host import DAEMONS, PATIENCE, wait_until

VERSION = max((path.parents[1].name for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")), key=int, default="")
BIN = Path(f"/usr/lib/postgresql/{VERSION}/bin")
ADDRESS = "192.0.2.100"
AS_POSTGRES = ["setpriv", "--reuid=postgres", "--regid=postgres", "--init-groups", "env", "--chdir=/"]
ANY_SERVER = r"PGOPTIONS=-c default_transaction_isolation=read\ committed"  # A standby refuses `serializable`.
OWN_FOLDERS = ("/etc/postgresql", "/var/lib/postgresql", "/var/log/postgresql")
# The role `root` lets the harness in through a host's own socket, by Debian's peer rule.
APPLICATION = """
create role app login password 'app'
create role root login
create table rows (number bigint primary key)
grant all on rows to app, root
"""


def config(more=""):
    """A cluster.toml. `more` holds further keys of the database."""
    return f"""
[resources.db]
type = "postgres"
cluster = "{VERSION}/main"
replicas = "all"
clients = ["192.0.2.0/24"]
{more}
[resources.db-address]
type = "ip"
address = "{ADDRESS}/24"
beside = ["db/primary"]
"""


class Postgres:
    def __init__(self, lab, data_on=None, application=True, settings=""):
        """Each host in `data_on`, by default the first, keeps the data of its own `pg_createcluster`.

        `application` adds the role `app` and the table `rows`. `settings` are lines for every host's conf.d.
        """
        self.lab = lab
        self._data_on = lab.hosts[:1] if data_on is None else data_on
        self._application = application
        self._settings = settings

    def start(self, text=None, settings=""):
        """As `Lab.start`. It does not wait for the database."""
        self.lab.start(config() if text is None else text, settings, before_daemons=self.prepare)
        return self

    def boot(self, host):
        host.power_on(services=[name for name in host.services if name not in DAEMONS])
        self.prepare(host)
        for daemon in [name for name in DAEMONS if name in host.services]:
            host.start(daemon)

    def prepare(self, host):
        """Mount the host's own folders after a power-on. The first time, create its cluster too."""
        new = not self.disk(host, OWN_FOLDERS[0]).exists()
        # Shared memory would otherwise outlast a power cut, and the lab.
        script = ["mount -t tmpfs tmpfs /dev/shm", "install -d -m 2775 -o postgres -g postgres /run/postgresql"]
        for inside in OWN_FOLDERS:
            own = self.disk(host, inside)
            own.mkdir(parents=True, exist_ok=True)
            shutil.chown(own, "postgres", "postgres")
            script.append(f"mount --bind {own} {inside}")
        _must(host.run("sh", "-ec", "\n".join(script)))
        if new:
            self._create(host)

    def _create(self, host):
        _must(host.run("pg_createcluster", VERSION, "main"))
        etc = f"/etc/postgresql/{VERSION}/main"
        if self._settings:
            (self.disk(host, etc) / "conf.d/lab.conf").write_text(self._settings)
        if host not in self._data_on:
            shutil.rmtree(self.data(host))
        elif self._application:
            alone = [BIN / "postgres", "--single", "-D", etc, "-c", "exit_on_error=on", "postgres"]
            _must(host.run(*AS_POSTGRES, *alone, input=APPLICATION))

    def disk(self, host, inside):
        """Where the harness finds a path in one of the host's own folders, even while the host is off."""
        return host.folder / "postgres" / inside.lstrip("/")

    def data(self, host):
        return self.disk(host, f"/var/lib/postgresql/{VERSION}/main")

    def log(self, host):
        files = sorted(path for path in self.disk(host, "/var/log/postgresql").iterdir() if path.is_file())
        return "".join(path.read_text(errors="replace") for path in files)

    def sql(self, host, query, check=True):
        """What `psql -At` prints. Without `check`, a failure gives None."""
        patience = f"PGCONNECT_TIMEOUT={PATIENCE if check else 2}"
        done = host.run(*AS_POSTGRES, patience, ANY_SERVER, BIN / "psql", "-XAtq", "-c", query)
        return None if done.returncode and not check else _must(done).strip()

    def rows(self, host):
        return set(map(int, self.sql(host, "select number from rows").split()))

    def writable(self, hosts=None):
        powered = [host for host in hosts or self.lab.hosts if host.on]
        return [host for host in powered if self.sql(host, "select pg_is_in_recovery()", check=False) == "f"]

    def primary(self, hosts=None):
        """Wait until one of these hosts says itself that it takes writes."""
        (host,) = wait_until(lambda: self.writable(hosts), "a writable server", every=0.2)
        return host

    def streaming(self, primary):
        query = "select application_name from pg_stat_replication where state = 'streaming'"
        return set((self.sql(primary, query, check=False) or "").split())

    def health(self, hosts=None, synchronous=True):
        """The primary if all is well among these hosts, by default the powered ones. Otherwise a sentence."""
        hosts = hosts or [host for host in self.lab.hosts if host.on]
        if len(writable := self.writable(hosts)) != 1:
            return f"the writable servers are {writable}"
        (primary,) = writable
        standbys = {host.name for host in hosts if host is not primary}
        if missing := standbys - self.streaming(primary):
            return f"{sorted(missing)} do not stream from {primary}"
        if f" {ADDRESS}/" not in primary.run("ip", "-brief", "address").stdout:
            return f"{primary} lacks the address"
        record = self.lab.state().resources.get("db/primary")
        election = record and record.election
        if not election or election.primary != primary.name or record.status.state != "started":
            return f"{primary} is writable, but the record is {record}"
        if synchronous and set(election.quorum.members if election.quorum else ()) - {primary.name} != standbys:
            return f"the synchronous set is {election.quorum}"
        return primary

    def wait_healthy(self, hosts=None, synchronous=True, timeout=PATIENCE):
        """Returns the primary. It has the address, and the others stream from it and are recorded as synchronous."""
        deadline = time.monotonic() + timeout
        while isinstance(found := self.health(hosts, synchronous), str):
            assert time.monotonic() < deadline, f"the database is not healthy after {timeout} s: {found}"
            time.sleep(0.25)
        return found

    def processes(self, host, title=""):
        """The server's processes whose title holds this text, as the harness numbers them. The oldest comes first."""
        found = []
        for pid in sorted(host.processes().values()):
            with suppress(OSError):
                command = Path(f"/proc/{pid}/cmdline").read_text()
                if title in command and Path(f"/proc/{pid}/exe").readlink() == BIN / "postgres":
                    found.append(pid)
        return found

    def postmaster(self, host):
        """Its pid, or None. The file may be left from before a power cut, and name some other process."""
        with suppress(OSError, ValueError, IndexError):
            pid = host.processes().get(int((self.data(host) / "postmaster.pid").read_text().split()[0]))
            return pid if pid in self.processes(host) else None
        return None

    def kill(self, host, title=""):
        return self._signal(host, signal.SIGKILL, title)

    def freeze(self, host, title=""):
        """With the title "walreceiver", it makes a standby lag."""
        return self._signal(host, signal.SIGSTOP, title)

    def thaw(self, host):
        return self._signal(host, signal.SIGCONT, "")

    def _signal(self, host, number, title):
        """Returns the pids that it was sent to."""
        host.note(f"{number.name} to postgres {title}".strip())
        pids = self.processes(host, title)
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        return pids

    def wipe(self, host, only_data=False):
        """As with a new disk, hacrm's own files beside the data go too, unless `only_data`. A running server dies."""
        host.note("wipe")
        gone = self.data(host).parents[1] / "wiped"
        gone.mkdir()
        # A rename comes before the kill, so that a restart cannot find half of the data.
        for path in [self.data(host)] if only_data else list(self.data(host).parent.iterdir()):
            with suppress(FileNotFoundError):
                path.rename(gone / path.name)
        if host.on:
            self.kill(host)
        wait_until(lambda: shutil.rmtree(gone, ignore_errors=True) or not gone.exists(), "the data to go")


def _must(done):
    assert done.returncode == 0, f"{done.args}: {done.stdout}{done.stderr}"
    return done.stdout


class Session:
    """A connection whose every wait has a limit finer than libpq's whole seconds. It raises OperationalError."""

    HANDSHAKE = 0.02  # TCP itself would repeat a lost SYN only after a second.
    LOGIN = 2.0

    def __init__(self, conninfo):
        self._conninfo = conninfo

    def __enter__(self):
        self._link = pq.PGconn.connect_start(f"{self._conninfo} dbname=postgres gssencmode=disable".encode())
        try:
            self._wait(select.POLLOUT, self.HANDSHAKE)
            while (step := self._link.connect_poll()) != pq.PollingStatus.OK:
                if step == pq.PollingStatus.FAILED:
                    raise OperationalError("the connection failed")
                self._wait(select.POLLIN if step == pq.PollingStatus.READING else select.POLLOUT, self.LOGIN)
        except OperationalError:
            self._link.finish()
            raise
        return self

    def __exit__(self, *_):
        self._link.finish()

    def ask(self, query, patience):
        """The first value of the answer, if it has one. It never cancels, since a cancelled commit reports success."""
        self._link.send_query(query.encode())
        results = []
        while True:
            while self._link.is_busy():
                self._wait(select.POLLIN, patience)
                self._link.consume_input()
            if (result := self._link.get_result()) is None:
                break
            results.append(result)
        if {result.status for result in results} - {pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK} or not results:
            raise OperationalError("the query failed")
        return results[0].get_value(0, 0).decode() if results[0].ntuples else None

    def _wait(self, event, seconds):
        poll = select.poll()
        poll.register(self._link.socket, event)
        if not poll.poll(1000 * seconds):
            raise OperationalError("no answer came in time")


class Writer:
    """Use it in a `with`. It inserts numbered rows at whichever of the addresses takes writes, with a thread for each.

    After `patience` seconds without an answer it hangs up and connects again, and that row counts as not acknowledged.
    """

    RETRY = 0.01

    def __init__(self, addresses=(ADDRESS,), interval=0.01, patience=2.0, first=1):
        self.acknowledged = []  # pairs of a row's number and the wall time
        self._numbers = itertools.count(first)
        self._interval, self._patience = interval, patience
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._write, args=[address], daemon=True) for address in addresses]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def numbers(self):
        return {number for number, _ in list(self.acknowledged)}

    def wait(self, timeout=PATIENCE):
        """Wait for a row that is both sent and acknowledged after this call."""
        mark = next(self._numbers)
        wait_until(lambda: self.acknowledged and self.acknowledged[-1][0] > mark, "a row to be acknowledged", timeout)

    def longest_gap(self, since=0.0):
        """The longest time between two acknowledgements, of which the later came after `since`."""
        times = sorted(when for _, when in list(self.acknowledged))
        return max(late - early for early, late in itertools.pairwise(times) if late > since)

    def _write(self, address):
        while not self._done.is_set():
            with suppress(OperationalError), Session(f"host={address} user=app password=app") as session:
                while session.ask("select pg_is_in_recovery()", self._patience) == "t":
                    if self._done.wait(self.RETRY):
                        return
                while not self._done.is_set():
                    number = next(self._numbers)
                    session.ask(f"insert into rows values ({number})", self._patience)
                    self.acknowledged.append((number, time.time()))
                    time.sleep(self._interval)
            time.sleep(self.RETRY)
