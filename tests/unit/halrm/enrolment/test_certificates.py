import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

from hacore.config.node import NodeConfig, StoreConfig
from hacore.records.nodes import Certificates
from halrm.enrolment import certificates

WELL = Certificates(members={"https://192.0.2.1:2379": 1.0})


class Enough(Exception):
    pass


async def looks(monkeypatch, outcome, seconds, *, writes):
    """Returns when the daemon looked. With `writes`, each look changes the certificate's folder."""
    now, times = [0.0], []

    async def sleep(pause):
        now[0] += pause
        if now[0] > seconds:
            raise Enough

    async def offload(_):
        times.append(now[0])
        if isinstance(outcome, Exception):
            raise outcome
        return [], outcome

    monkeypatch.setattr(certificates, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(certificates, "stamp_of", lambda *_: writes and len(times))
    monkeypatch.setattr(certificates, "_with_learnt_members", lambda host: host.config)
    host = SimpleNamespace(
        config=NodeConfig("a", StoreConfig(tuple(WELL.members), "/tls/ca", "/tls/cert", "/tls/key")),
        clock=SimpleNamespace(now=lambda: now[0], wall=lambda: now[0]),
        machine=SimpleNamespace(offload=offload),
        log=lambda _: None,
    )
    with suppress(Enough):
        await certificates.tend_certificates(host, lambda _: None)
    return times


async def test_the_first_look_waits_until_the_start_is_over_and_the_next_for_an_hour(monkeypatch):
    assert await looks(monkeypatch, WELL, 4000, writes=False) == [31, 3632]


@pytest.mark.parametrize(
    "outcome",
    [Certificates(problem="No space left"), subprocess.TimeoutExpired("x", 1), RuntimeError("can't start new thread")],
)
async def test_a_renewal_that_fails_is_not_tried_again_at_once(monkeypatch, outcome):
    assert len(await looks(monkeypatch, outcome, 400, writes=True)) == 2


def test_the_daemons_do_not_load_cryptography():
    modules = "halrm.main, halrm.daemon, halrm.enrolment.certificates, halrm.agents.postgres.link, hacrm.main"
    code = f"import sys, {modules}, hacore.store.etcd, hacore.cluster.status; sys.exit('cryptography' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
