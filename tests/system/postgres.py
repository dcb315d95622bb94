"""The database `db` of the manual on nspawn hosts, and a client that writes to it."""

import subprocess
from contextlib import contextmanager

from tests.system.cluster import lab_cluster
from tests.system.manual import follow, hand_out_package, start_postgres, steps_in
from tests.system.nspawn import wait_for

ADDRESS = "192.0.2.20"
# It prints each row's number once that is acknowledged, and ends with its input.
WRITER = """
export PGPASSWORD=change-me PGCONNECT_TIMEOUT=2
for ((n = 1; ; n++)); do
    timeout 10 psql -XAtq -d "{target} user=app" -c "INSERT INTO notes VALUES ($n)" 2>/dev/null && echo $n >> {path}
    read -rt 0.1 || (($? > 128)) || exit 0
done
"""


@contextmanager
def recipes_database():
    """The hosts have the Debian package, and node1 had a table `earlier` before hacrm came."""
    with lab_cluster(["node1", "node2", "node3"], checkout=False) as made:
        hand_out_package(made.lab)
        start_postgres(made.nodes)
        local(made.nodes[0], "CREATE TABLE earlier AS SELECT 'kept'")
        follow(made.lab, steps_in("README.md", "## A first cluster")[:3])
        follow(made.lab, steps_in("docs/recipes.md", "## A database")[:-1])  # The last step is a move.
        yield made


def local(host, query, database="postgres"):
    return host.out(["runuser", "-u", "postgres", "--", "psql", "-XAtq", "-c", query, database])


def role(cluster):
    return cluster.status()["replicated"]["db"]["primary"]


def wait_for_standbys(cluster, *beside):
    """Returns the primary's host."""
    wait_for(lambda: len(role(cluster)["could_take_over"]) == 2, "two synchronous standbys")
    return cluster.wait_started("db/primary", *beside)


class Writer:
    def __init__(self, path):
        self._path = path

    def acknowledged(self):
        return set(self._path.read_text().split())

    def wait_for_a_row(self):
        rows = len(self.acknowledged())
        wait_for(lambda: len(self.acknowledged()) > rows, "another row")


@contextmanager
def writing(lab, target=f"host={ADDRESS}"):
    (path := lab.shared / "acknowledged").write_text("")
    with lab.spawn(WRITER.format(target=target, path=path), stdin=subprocess.PIPE):
        yield Writer(path)
