"""`hactl init`."""

import secrets
import shlex
import ssl
from collections.abc import Sequence
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import click
import msgspec

from hacore.local.membership import Invitation
from hactl.cli.call import Call
from hactl.cli.command import command
from hactl.cli.failure import Exit, Failure
from hactl.cli.output import Output
from hactl.setup import bundle, roster
from hactl.setup.bundle import Bundle, Credentials, Written
from hactl.setup.roster import HostEntry, Role

FOLDER = click.Path(file_okay=False, path_type=Path)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PORT = click.IntRange(1, 65534)
NO_FAILOVER = "Nothing fails over until both hosts have a fence device: set `fence` under [nodes.NAME] in cluster.toml."
_DUTIES = {Role.MEMBER: "node and etcd member", Role.CLIENT: "node", Role.WITNESS: "witness: etcd member only"}


class Bundles(msgspec.Struct):
    cluster: str
    bundles: list[Written]
    warnings: list[str]


@command(output=Bundles, simulated=False)
@click.argument("hosts", metavar="NAME=ADDRESS...", nargs=-1, required=True)
@click.option("--witness", metavar="NAME", help="This host only votes: it gets an etcd member and runs no resources.")
@click.option("--two-hosts", is_flag=True, help="Exactly two hosts and no witness. Each needs a fence device.")
@click.option("--members", type=click.Choice(["3", "5"]), help="How many etcd members. Default: 5 from five hosts on.")
@click.option("--cluster", metavar="NAME", default="default", show_default=True, help="The cluster's name.")
@click.option("--output-dir", type=FOLDER, default=".", help="Where to write the bundles. Default: here.")
@click.option("--etcd-port", type=_PORT, default=2379, show_default=True, help="etcd uses this port and the next.")
@click.option("--peers-port", type=_PORT, default=7946, show_default=True, help="For riding out a store outage.")
@click.option("--etcd", "endpoints", metavar="URL", multiple=True, help="Use an existing etcd. Once for each member.")
@click.option("--etcd-ca", type=_FILE, help="The existing etcd's certificate authority.")
@click.option("--etcd-cert", type=_FILE, help="A client certificate for the existing etcd.")
@click.option("--etcd-key", type=_FILE, help="That certificate's key.")
def init(
    call: Call,
    hosts: tuple[str, ...],
    witness: str | None,
    two_hosts: bool,
    members: str | None,
    cluster: str,
    output_dir: Path,
    etcd_port: int,
    peers_port: int,
    endpoints: tuple[str, ...],
    etcd_ca: Path | None,
    etcd_cert: Path | None,
    etcd_key: Path | None,
) -> Bundles:
    """Write one bundle for each host of a new cluster: its certificate, its keys and where the store is.

    Run it once, anywhere; it changes nothing but the bundles. Then copy each NAME.bundle to its host, and run
    `hactl join NAME.bundle` there. The first hosts named get the etcd members.

    \b
    hactl init node1=192.0.2.1 node2=192.0.2.2 node3=192.0.2.3
    hactl init node1=192.0.2.1 node2=192.0.2.2 pi=192.0.2.9 --witness pi
    hactl init node1=192.0.2.1 node2=192.0.2.2 --two-hosts
    """
    roster.check_name(cluster)
    entries = roster.parse_entries(hosts)
    if two_hosts:
        _check_two_hosts(witness, members, endpoints)
    if endpoints:
        if witness or members:
            raise Failure("With --etcd no host gets an etcd member. Leave out --witness and --members.", Exit.USAGE)
        credentials = _credentials(etcd_ca, etcd_cert, etcd_key)
        made = _for_existing_etcd(cluster, entries, tuple(map(_check_url, endpoints)), credentials, peers_port)
    else:
        if etcd_ca or etcd_cert or etcd_key:
            raise Failure("Certificates are given only for an existing etcd. Name it with --etcd URL.", Exit.USAGE)
        if peers_port in (etcd_port, etcd_port + 1):
            raise Failure(f"etcd takes {etcd_port} and {etcd_port + 1}. Choose another --peers-port.", Exit.USAGE)
        count = int(members) if members else None
        entries = roster.as_two_hosts(entries) if two_hosts else roster.assign_roles(entries, witness, count)
        made = _for_own_etcd(cluster, entries, etcd_port, peers_port)
        made = [for_one_of_two(each) if two_hosts else each for each in made]
    nodes = Invitation(tuple(sorted(entry.name for entry in entries if entry.role is not Role.WITNESS)))
    made = [msgspec.structs.replace(each, invitation=nodes) for each in made]
    written = _save(made, output_dir, call.out)
    return announce(call.out, Bundles(cluster, written, [NO_FAILOVER] if two_hosts else warnings_about(made[0])))


def _check_two_hosts(witness: str | None, members: str | None, endpoints: Sequence[str]) -> None:
    if witness is not None:
        raise Failure("--two-hosts is for a cluster with no witness. With one, leave out --two-hosts.", Exit.USAGE)
    if members:
        raise Failure("With --two-hosts each of the two gets an etcd member. Leave out --members.", Exit.USAGE)
    if endpoints:
        raise Failure("An existing etcd settles which of two hosts goes on. Leave out --two-hosts.", Exit.USAGE)


def for_one_of_two(made: Bundle) -> Bundle:
    """The host uses only its own member, since the other one's data may be out of date."""
    return msgspec.structs.replace(made, two_hosts=True, endpoints=(made.client_url,))


def announce(out: Output, result: Bundles) -> Bundles:
    rows = [(each.name, each.address, each.file, _DUTIES[each.role]) for each in result.bundles]
    out.table(["host", "address", "bundle", "role"], rows)
    example = shlex.quote(Path(result.bundles[0].file).name)
    out.line(f"\nCopy each bundle to its host, install hacrm there, and run, for example: hactl join {example}")
    out.line("A bundle gives root on every node. Delete every copy once its host has joined.")
    for warning in result.warnings:
        out.warn(warning)
    return result


def warnings_about(made: Bundle) -> list[str]:
    if len(made.founders) == 1:
        return ["One host cannot fail over. Add two more later with `hactl invite`."]
    exposed = [url for url in made.endpoints if url.startswith("http:") and not _is_loopback(url)]
    if exposed:
        return [f"{exposed[0]} has no TLS. Whoever can reach it can run anything as root on every node."]
    return []


def own_first(endpoints: Sequence[str], own: str) -> tuple[str, ...]:
    return tuple(sorted(endpoints, key=lambda url: url != own))


def _for_own_etcd(cluster: str, entries: Sequence[HostEntry], etcd_port: int, peers_port: int) -> list[Bundle]:
    from hacore.certificates.authority import issue, new_authority

    authority, peers_key = new_authority(cluster), secrets.token_hex(32)
    founders = tuple(entry for entry in entries if entry.role is not Role.CLIENT)
    endpoints = [founder.url(etcd_port) for founder in founders]
    made = [
        Bundle(
            cluster=cluster,
            entry=entry,
            endpoints=own_first(endpoints, entry.url(etcd_port)),
            credentials=Credentials(
                authority.cert, *issue(authority, entry.name, entry.address, witness=entry.role is Role.WITNESS)
            ),
            etcd_port=etcd_port,
            founders=founders,
            authority_key=authority.key,
            peers_port=peers_port,
            peers_key=peers_key,
        )
        for entry in entries
    ]
    return [need_to_know(each) for each in made]


def need_to_know(made: Bundle) -> Bundle:
    if made.entry.role is not Role.WITNESS:
        return made
    return msgspec.structs.replace(
        made, authority_key=None, peers_port=None, peers_key=None, peers_accepted=None, peers_first=None
    )


def _for_existing_etcd(
    cluster: str, entries: Sequence[HostEntry], endpoints: tuple[str, ...], credentials: Credentials, peers_port: int
) -> list[Bundle]:
    if len({urlsplit(url).scheme for url in endpoints}) > 1:
        raise Failure("Some --etcd URLs have TLS and some have not. Use https:// for all.", Exit.USAGE)
    if credentials != Credentials() and endpoints[0].startswith("http:"):
        raise Failure("Certificates would not be used with http://. Write --etcd https://...", Exit.USAGE)
    key = secrets.token_hex(32)
    return [Bundle(cluster, entry, endpoints, credentials, peers_port=peers_port, peers_key=key) for entry in entries]


def _credentials(ca: Path | None, cert: Path | None, key: Path | None) -> Credentials:
    from hactl.setup.members import tls_context

    if (cert is None) != (key is None):
        raise Failure("Give both --etcd-cert and --etcd-key, or neither.", Exit.USAGE)
    try:
        credentials = Credentials(*(path.read_text("utf-8") if path else None for path in (ca, cert, key)))
        if "" in msgspec.structs.astuple(credentials):
            raise ValueError("a file is empty")
        tls_context(credentials)
    except (ssl.SSLError, ValueError) as error:
        raise Failure(
            f"--etcd-ca, --etcd-cert or --etcd-key cannot be used ({error}). They must be PEM files, and the key "
            "must be the certificate's own, with no passphrase.",
            Exit.USAGE,
        ) from None
    return credentials


def _check_url(text: str) -> str:
    try:
        url = urlsplit(text.rstrip("/"))
        if (
            url.scheme in ("http", "https")
            and url.hostname
            and url.port
            and not (url.path or url.query or url.username)
        ):
            return f"{url.scheme}://{url.netloc}"
    except ValueError:
        pass
    raise Failure(f"{text!r} is not an etcd endpoint. Write it as https://192.0.2.1:2379.", Exit.USAGE)


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _save(made: Sequence[Bundle], folder: Path, out: Output) -> list[Written]:
    paths = [bundle.path_for(folder, each.entry) for each in made]
    present = [path for path in paths if path.exists()]
    if not present:
        for each, path in zip(made, paths, strict=True):
            bundle.save(each, path)
    elif present == paths and _repeats(made, [bundle.load(path) for path in paths]):
        out.line("These bundles exist already, and were left as they are.\n")
    else:
        raise Failure(
            f"{present[0]} is left from another `hactl init`, and hosts may have joined with its keys. To add a host "
            "to that cluster use `hactl invite`. To start a new one, delete the old bundles or use --output-dir."
        )
    return [bundle.describe(each, path) for each, path in zip(made, paths, strict=True)]


def _repeats(made: Sequence[Bundle], found: Sequence[Bundle]) -> bool:
    """Returns whether one earlier run, with the same arguments, wrote all the bundles that were found."""

    def asked_for(each: Bundle) -> Bundle:
        credentials = Credentials() if each.etcd_port else each.credentials
        return msgspec.structs.replace(
            each, credentials=credentials, authority_key=None, peers_key=None, invitation=Invitation()
        )

    one_run = len({each.credentials.ca if each.etcd_port else each.peers_key for each in found}) == 1
    return one_run and list(map(asked_for, made)) == list(map(asked_for, found))
