"""A full disk, a hung mount or a blocked log never stalls the heartbeat."""

import os
import signal
from contextlib import suppress

from tests.lab.host import DAEMONS, wait_until
from tests.lab.lab import SHORT

TIMINGS = SHORT._replace(lock_timeout=6)
# A FUSE mount that nobody serves, over each of the folders: whatever touches it waits for ever.
HANG = """
for folder; do
    exec 3<>/dev/fuse
    mount --no-canonicalize --internal-only -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hung "$folder" || exit 2
    sleep infinity &
done
wait
"""
FILL = """
set -e
for folder; do
    cd "$folder"
    mount -t tmpfs -o size=64k full "$folder"
    cp -a --no-preserve=ownership . "$folder"
    ! cat /dev/zero > "$folder/ballast"
done
"""


def pinned(lab):
    """One resource on each host, named after it."""
    rule = '[rules.{0}]\ntype = "node-affinity"\nresources = ["on-{0}"]\nnodes = ["{0}"]\nstrict = false\n'
    return "".join(lab.witness.resource(f"on-{host}") + rule.format(host) for host in lab.hosts)


def hang(host, *folders):
    host.services["hang"] = ["sh", "-c", HANG, "hang", *folders]
    host.start("hang")
    wait_until(lambda: host.run("cat", "/proc/mounts").stdout.count("hung ") == len(folders), "the mounts")


def block_log(host, path):
    """Its daemons' stderr becomes a pipe that is full, and that nobody reads."""
    os.mkfifo(path)
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        while True:
            os.write(pipe, b"x")
    for daemon in DAEMONS:
        host.services[daemon] = ["sh", "-c", 'exec "$0" 1<>"$1" 2>&1', daemon, path]


def daemons_and_epochs(lab):
    locks = lab.until(lambda state: state.locks, "the locks")
    return [(locks[host.name].epoch, locks[host.name].ended, *map(host.pid, DAEMONS)) for host in lab.hosts]


def crash(lab, copy):
    os.kill(lab[copy.node].processes()[copy.pid], signal.SIGKILL)


def test_hosts_with_a_full_disk_a_hung_mount_or_a_blocked_log_ride_out_a_store_outage(lab, tmp_path):
    lab = lab(timings=TIMINGS, peers=True)
    hung, full, mute = lab.hosts
    node_toml, key = hung.etc / "node.toml", hung.etc / "peers.key"
    key.hardlink_to(lab.folder / key.name)
    node_toml.write_text(node_toml.read_text().replace(str(lab.folder / key.name), str(key)))
    block_log(mute, tmp_path / "pipe")
    lab.start(pinned(lab))
    copies = [lab.started(f"on-{host}", on=[host]) for host in lab.hosts]
    lab.until(lambda state: all(len(lock.terms.managers) == 3 for lock in state.locks.values()), "listed managers")
    before = daemons_and_epochs(lab)
    hang(hung, hung.etc, hung.folder / "state")
    full.run("sh", "-c", FILL, "fill", full.etc, full.folder / "state", check=True)

    lab.write_config(
        pinned(lab) + lab.witness.resource("new"),
        f'managers = "role=boss"\n[nodes.{hung}.labels]\nrole = "boss"',
        [mute],
    )
    mute.hactl("apply")
    lab.until(lambda state: state.leader and state.leader.node == hung.name, f"{hung} to be the manager")
    lab.started("new")
    wait_until(lambda: "No space left on device" in full.log(), f"{full} to say that its files do not follow")

    for host in lab.members:
        host.stop("etcd", signal.SIGKILL)
    for copy in copies:
        crash(lab, copy)
    copies = [lab.witness.running(copy.resource, [lab[copy.node]], started_after=copy.first) for copy in copies]
    lab.undisturbed(copies[0], TIMINGS.promise)
    for host in lab.members:
        host.start("etcd")
    for host, copy in zip(lab.hosts, copies, strict=True):
        lab.heartbeat(host)
        lab.undisturbed(copy)
    assert daemons_and_epochs(lab) == before


def test_a_host_with_a_full_run_dir_keeps_its_lock_and_what_runs_and_gives_up_what_it_cannot_restart(lab):
    lab = lab(timings=TIMINGS)
    lab.start(lab.witness.resource("steady") + lab.witness.resource("crashing"))
    full = lab.manager()
    steady, crashing = lab.place("steady", full), lab.place("crashing", full)
    before = daemons_and_epochs(lab)
    full.run("sh", "-c", "mount -o remount,size=1m /run && ! cat /dev/zero > /run/ballast", check=True)
    crash(lab, crashing)
    lab.witness.running("crashing", started_after=crashing.first)
    lab.undisturbed(steady, TIMINGS.promise)
    assert daemons_and_epochs(lab) == before
    lab.others(full)[0].hactl("move", "steady", lab.others(full)[0].name)
