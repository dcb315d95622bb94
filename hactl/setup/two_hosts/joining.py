"""The steps of `hactl join` that differ for one of two hosts, whose etcd member only its manager may start."""

import time
from contextlib import suppress

from hacore.config.node import NodeConfig
from hacore.records.two_hosts import Stage
from hactl.cli.failure import Exit, Failure
from hactl.setup import units
from hactl.setup.bundle import Bundle
from hactl.setup.members import MemberChangeRefused, Members, NoMajority
from hactl.setup.two_hosts import keeper

NO_WATCHDOG = "Two hosts with no witness use no watchdog, so the option for one was ignored."


def check_still_two(bundle: Bundle) -> None:
    """A host that joined a grown cluster as one of two would wait for ever, and suggest founding a second store."""
    assert bundle.etcd_port
    url = bundle.other.url(bundle.etcd_port)
    with suppress(NoMajority, MemberChangeRefused):
        if len(Members([url], bundle.credentials).as_seen_by(url)) > 2:
            raise Failure(
                "This bundle is for one of two hosts, but the cluster has got a third since. Nothing was changed. "
                f"Make a new one on {bundle.other.name}, with `hactl invite`."
            )


def start(*, renewed: bool) -> list[str]:
    """Starts the daemons, and returns their units."""
    if any(units.show(name, "LoadState") == "not-found" for name in (*units.DAEMONS, units.ETCD)):
        units.place()
    if f"{keeper.UNIT_RUN_DIR}/{keeper.SETTINGS}" not in units.show(units.ETCD, "EnvironmentFiles"):
        raise Failure(f"{units.ETCD} is that of an older hacrm. Run `hactl install-units`, and then this again.")
    units.systemctl("disable", units.ETCD)
    units.systemctl("enable", *units.DAEMONS)
    if renewed:
        # Were both down at once, the other host might hear nothing. etcd reads its certificate at every connection.
        units.systemctl("try-restart", units.MANAGER)
        units.systemctl("try-restart", units.NODE)
    units.systemctl("start", *units.DAEMONS)
    return list(units.DAEMONS)


def await_store(bundle: Bundle, config: NodeConfig, timeout: float) -> list[str]:
    """Waits until both hosts hold the store. Returns the other's name at once if it does not answer."""
    if not keeper.other_answers(config):
        return [bundle.other.name]
    store, give_up = Members(bundle.endpoints, bundle.credentials), time.monotonic() + timeout
    while True:
        problem = f"it is not yet paired with {bundle.other.name}"
        try:
            if keeper.record_of(config).stage is Stage.PAIRED:
                store.current()
                return []
        except (NoMajority, MemberChangeRefused) as error:
            problem = str(error)
        if time.monotonic() > give_up:
            raise Failure(
                f"This host is set up, but does not hold the store yet: {keeper.obstacle(config) or problem}. Check "
                "that no firewall blocks etcd's ports, and `journalctl -u hacrm -u hacrm-etcd` on both hosts.",
                Exit.UNDER_WAY,
            )
        time.sleep(0.1)


def waiting_text(bundle: Bundle) -> str:
    other = bundle.other
    return (
        f"{bundle.entry.name} is ready, and waits for {other.name}. If that has joined already, check that hacrm runs "
        f"there, and that no firewall blocks UDP port {bundle.peers_port}."
    )
