"""The Redis example of docs/replicas.md, as it stands, on lab hosts. It needs root, for the user `redis`."""

import os
import shutil
import signal
from pathlib import Path

from tests.lab.host import wait_until

EXAMPLES = Path(__file__).parents[2] / "etc/examples"
PASSWORD = "correct-horse"


def set_up(host):
    """Does on one host what the manual says."""
    for inside in ("/etc/redis", "/usr/local/bin", "/var/lib/redis", "/var/log/redis"):
        (host.folder / inside.replace("/", "-")).mkdir()
    etc, settings = host.folder / "-etc-redis", f"bind 0.0.0.0\nrequirepass {PASSWORD}\nmasterauth {PASSWORD}\n"
    (etc / "redis.conf").write_text(Path("/etc/redis/redis.conf").read_text() + settings)
    (etc / "password").write_text(PASSWORD + "\n")
    shutil.copy(EXAMPLES / "redis-role", host.folder / "-usr-local-bin")
    for own in host.folder.glob("-*"):
        shutil.chown(own, "redis")
        host.run("mount", "--bind", own, own.name.replace("-", "/"), check=True)


def ask(host, *words):
    return host.run("env", f"REDISCLI_AUTH={PASSWORD}", "redis-cli", *words).stdout.strip()


def crash_and_wipe(host):
    pid = int(ask(host, "INFO", "server").partition("process_id:")[2].split()[0])
    (host.folder / "-var-lib-redis/dump.rdb").unlink(missing_ok=True)
    os.kill(host.processes()[pid], signal.SIGKILL)


def test_it_moves_and_fails_over_and_an_empty_primary_wipes_nobody(lab):
    lab = lab()
    lab.folder.chmod(0o755)
    lab.start((EXAMPLES / "redis.toml").read_text(), before_daemons=set_up)
    first, second, third = lab.hosts

    def role():
        status = lab.status()
        return status["replicated"]["kv"]["primary"] | {"reason": status["resources"]["kv/primary"]["reason"]}

    def followed_by(count):
        return lab[wait_until(lambda: len((now := role())["following"]) == count and now["node"], "the followers")]

    wait_until(lambda: role()["reason"].count("it has no replicated data") == 3, "the role to wait")
    first.hactl("promote", "kv", "node1", "--accept-loss")
    assert followed_by(2) is first
    wait_until(lambda: ask(third, "-h", "192.0.2.11", "SET", "key", "value") == "OK", "a write through the address")

    first.hactl("promote", "kv", "node2")
    assert (followed_by(2), ask(second, "GET", "key")) == (second, "value")

    crash_and_wipe(second)
    wait_until(lambda: role()["node"] in ("node1", "node3"), "the failover")
    primary = followed_by(2)
    assert [ask(host, "GET", "key") for host in lab.hosts] == ["value"] * 3

    followers = [f"kv@{host.name}" for host in lab.others(primary)]
    first.hactl("stop", *followers)
    crash_and_wipe(primary)
    wait_until(lambda: "it has no replicated data" in role()["reason"], "the role to wait")
    first.hactl("start", *followers)
    assert role()["node"] is None
    first.hactl("promote", "kv", lab.others(primary)[0].name, "--accept-loss")
    followed_by(2)
    assert [ask(host, "GET", "key") for host in lab.hosts] == ["value"] * 3
