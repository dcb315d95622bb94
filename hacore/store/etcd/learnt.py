"""What a host has learnt from etcd's member list, and which of the addresses there it may use."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from hacore.config.node import NodeConfig
from hacore.frozen import Frozen
from hacore.host import network
from hacore.host.seams import Files
from hacore.records.codec import Damaged, decode, encode
from hacore.store.etcd import wire

FILE = "etcd-members.json"
MOST_FORMER = 50


class Learnt(Frozen, frozen=True):
    """One etcd cluster's members, as this host last saw them."""

    cluster_id: int
    revision: int  # The store had reached this revision.
    members: tuple[int, ...]
    urls: dict[str, int] = {}  # At each of these, which node.toml does not list, that member has answered this host.
    former: tuple[int, ...] = ()  # These members have left. One that serves all the same has an earlier store.

    def objection(self, url: str, header: wire.Header) -> str:
        """Returns why what answers at a learnt address is not what was learnt, or an empty string."""
        if url not in self.urls:
            return ""
        if header.cluster_id != self.cluster_id:
            found = "another etcd cluster"
        elif header.member_id != self.urls[url]:
            found = "another member"
        elif header.revision < self.revision:
            found = "a store that has gone back"
        else:
            return ""
        return f"this learnt address now has {found}; if that is the store, add it to store.endpoints in node.toml"


class _Saved(Frozen, frozen=True):
    """The file's content. It holds only while node.toml names the same store, so an edit there always takes effect."""

    cluster: str
    configured: tuple[str, ...]
    learnt: Learnt


def path_of(config: NodeConfig) -> str:
    return f"{config.state_dir}/{FILE}"


def load(files: Files, config: NodeConfig) -> Learnt | None:
    """A file that cannot be used counts as absent, and the daemons write it anew."""
    with suppress(OSError, Damaged):
        saved = decode(files.read(path_of(config)) or b"", _Saved)
        if saved == _saved(config, saved.learnt):
            return saved.learnt
    return None


def save(files: Files, config: NodeConfig, learnt: Learnt | None) -> None:
    if learnt is None:
        files.remove(path_of(config))
    else:
        files.write(path_of(config), encode(_saved(config, learnt)), durable=True)


def _saved(config: NodeConfig, learnt: Learnt) -> _Saved:
    return _Saved(config.cluster, tuple(sorted({url.rstrip("/") for url in config.store.endpoints})), learnt)


def is_direct(configured: Sequence[str], advertised: Sequence[Sequence[str]]) -> bool:
    """Whether node.toml names a member by an address that it alone advertises. If not, a proxy may be in between."""
    return any(sum(url in (each.rstrip("/") for each in urls) for urls in advertised) == 1 for url in configured)


def why_unusable(url: str, configured: Sequence[str]) -> str:
    """Returns why an advertised address is not even tried, or an empty string."""
    try:
        parts = urlsplit(url)
        host, plain = parts.hostname or "", url == f"{parts.scheme}://{parts.netloc}" and parts.port != 0
    except ValueError:
        host, plain = "", False
    if not (host and plain and url.isprintable()) or "@" in url:
        return "it is not a plain URL"
    scheme = "https" if any(each.startswith("https:") for each in configured) else "http"
    if parts.scheme != scheme:
        return f"it is not {scheme}, as store.endpoints is"
    address = network.address_of(host)
    all_local = all(map(network.is_loopback, network.hosts_of(configured)))
    if (address and address.is_unspecified) or (network.is_loopback(host) and not all_local):
        return "it means another machine on each host"
    return ""


def candidates(configured: Sequence[str], members: Sequence[wire.MemberEntry]) -> dict[str, int]:
    """Maps the addresses worth trying to their members. A member that has never started advertises none."""
    found: dict[str, int] = {}
    for member in members:
        urls = [url.rstrip("/") for url in member.client_urls]
        if not member.learner and set(urls).isdisjoint(configured):
            found |= {url: member.id for url in urls if not why_unusable(url, configured)}
    return found


def updated(before: Learnt | None, header: wire.Header, members: Sequence[int], urls: Mapping[str, int]) -> Learnt:
    """Returns `before` itself unless there is news, so that the file is not written for each new revision."""
    ids, former = tuple(sorted(members)), tuple[int, ...]()
    if before is not None and before.cluster_id == header.cluster_id:
        if (before.members, before.urls) == (ids, urls) and before.revision <= header.revision:
            return before
        former = tuple(each for each in (*before.former, *before.members) if each not in ids)[-MOST_FORMER:]
    return Learnt(header.cluster_id, header.revision, ids, dict(urls), former)
