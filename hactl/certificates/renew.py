"""`hactl cert renew`."""

import time
from datetime import UTC, datetime

import click
import msgspec

from hacore.certificates import renewal
from hacore.certificates.authority import signer, validity
from hacore.cluster.expiry import day
from hactl.certificates import own_keys, restarts
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Exit, Failure

PATIENCE = 5.0


class Renewed(msgspec.Struct):
    files: list[str]
    expires: float  # Both are seconds since 1970.
    authority_expires: float
    etcd_restarted: bool


@command(output=Renewed, simulated=False)
@click.option(
    "--restart-etcd",
    is_flag=True,
    help="Restart this host's etcd member if it refuses the renewed files. Give it on all nodes at the same time.",
)
def renew(call: Call, restart_etcd: bool) -> Renewed:
    """Renew this node's certificate now, and its copy of the authority's if that is due. It needs no store.

    Nodes do this by themselves, years ahead. The daemons and etcd take the new certificate up without a restart. Only
    an etcd member that was started with an authority that has since expired has to be restarted.
    """
    config = call.node_config()
    files = own_keys.with_authority(config)
    try:
        written = renewal.renew(files, datetime.now(UTC), early=True)
    except renewal.CannotRenew as error:
        raise Failure(f"{error}. Copy it from a backup, or run `hactl invite` on another node for this one.") from None
    until = validity(own_keys.text(files.cert)).last.timestamp()
    authority = signer(own_keys.text(files.ca), own_keys.text(files.authority_key))
    result = Renewed([str(path) for path in written], until, validity(authority.cert).last.timestamp(), False)
    call.out.line(f"The certificate of {config.name} is renewed, and valid until {day(until)}.")
    if files.ca in written:
        call.out.line(f"The authority is renewed, and valid until {day(result.authority_expires)}.")
    if (url := own_keys.member_url(config)) is None or not restarts.listens(url):
        return result
    store, give_up = own_keys.members(files, url), time.monotonic() + (0 if restart_etcd else PATIENCE)
    while not store.answers(url):
        if restart_etcd:
            restarts.kill_member()
            call.out.line("This host's etcd member is restarting. See `hactl status`.")
            result.etcd_restarted = True
            break
        if time.monotonic() > give_up:
            raise Failure(
                "This host's etcd member does not answer yet. If the authority had expired, run `hactl cert renew` on "
                "every node, and then `hactl cert renew --restart-etcd` on all of them at the same time. A node whose "
                "member is restarted alone is cut off, and stops its resources.",
                Exit.UNDER_WAY,
                document=result,
            )
        time.sleep(0.5)
    return result
