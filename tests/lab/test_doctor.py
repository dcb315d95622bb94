"""`hactl doctor` against three real etcd members, over mutual TLS."""

from tests.lab.host import wait_until
from tests.lab.lab import DEFAULT
from tests.unit.hactl.commands.running import conforming


def test_doctor_follows_the_loss_of_quorum(lab):
    cluster = lab(tls=True, timings=DEFAULT)
    first, second, third = cluster.hosts
    cluster.start(cluster.witness.resource("web"))
    cluster.started("web")

    def says(check, words):
        findings = conforming(["doctor"], first.hactl("doctor", "--json", status=None))["findings"]
        return {each["check"]: each for each in findings} if _found(findings, check, words) else None

    found = wait_until(lambda: says("quorum", "3 of etcd's 3"), "a healthy etcd")
    assert [found[check]["severity"] for check in ("quorum", "encryption", "store-size", "failover")] == ["ok"] * 4

    third.stop("etcd")
    assert wait_until(lambda: says("quorum", "can lose no more"), "one member less")["quorum"]["severity"] == "problem"

    second.stop("etcd")
    assert wait_until(lambda: says("quorum", "no quorum"), "no quorum")["store"]["severity"] == "problem"


def _found(findings, check, words):
    return any(each["check"] == check and words in each["text"] for each in findings)
