"""Has this host's certificates renewed in good time, and learns when they expire."""

import asyncio
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec.structs import replace

from hacore.config.node import NodeConfig
from hacore.host.file_stamps import stamp_of
from hacore.host.log_once import LogOnce
from hacore.host.seams import Host
from hacore.records.events import Event
from hacore.records.nodes import Certificates

GLANCE = 5.0
FIRST_LOOK = 30.0  # A look would slow the start down, and a renewal has years to spare.
EVERY = 3600.0
RETRY = 300.0
TIMEOUT = 60.0
# It is a program of its own, so that the daemon never holds the authority's key or the library that uses it.
_COMMAND = (sys.executable, "-I", "-m", "hacore.certificates.survey")


async def tend_certificates(host: Host, tell: Callable[[Certificates], None]) -> None:
    """Runs until it is cancelled. It looks hourly, and whenever the files change or the clock jumps."""
    store, failures = host.config.store, LogOnce(host, "certificates")
    if not any(url.startswith("https:") for url in store.endpoints):
        await asyncio.Event().wait()
    # A renewal, and each step of a rotation, replaces a file in the certificate's folder.
    stamp = partial(stamp_of, store.ca, store.cert, store.cert and store.cert.rpartition("/")[0])
    seen, looked, pause = stamp(), host.clock.wall(), FIRST_LOOK
    while True:
        while stamp() == seen and abs(host.clock.wall() - looked) < pause:
            await asyncio.sleep(GLANCE)
        await asyncio.sleep(GLANCE / 5)
        seen, looked, pause = stamp(), host.clock.wall(), RETRY
        config = _with_learnt_members(host)
        secured = sum(url.startswith("https:") for url in config.store.endpoints)
        try:
            renewed, found = await host.machine.offload(partial(_survey, msgspec.json.encode(config)))
        except (OSError, RuntimeError, subprocess.SubprocessError, msgspec.DecodeError) as error:
            seen = stamp()  # A write that fails changes the folder too, and must not bring on the next look.
            failures.note(f"cannot look at this host's certificates, so none is renewed: {error}")
        else:
            tell(found)
            for path in renewed:
                host.log(Event("certificates", f"renewed {path}", node=host.config.name))
            if found.problem:
                seen = stamp()
                failures.note(f"cannot renew this host's certificate: {found.problem}")
            else:
                failures.clear("this host's certificate can be renewed again")
                pause = EVERY if len(found.members) == secured else RETRY


def _with_learnt_members(host: Host) -> NodeConfig:
    """A witness that came after node.toml was written has nobody else to warn of its certificate."""
    from hacore.store.etcd import EtcdStore

    assert isinstance(host.store, EtcdStore)
    return replace(host.config, store=replace(host.config.store, endpoints=tuple(host.store.client.endpoints.urls)))


def _survey(config: bytes) -> tuple[list[str], Certificates]:
    done = subprocess.run(_COMMAND, input=config, stdout=subprocess.PIPE, timeout=TIMEOUT, check=True)
    return msgspec.json.decode(done.stdout, type=tuple[list[str], Certificates])
