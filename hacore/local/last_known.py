"""The manager's last view of the cluster, kept in `run_dir` for `hactl status` while the store is unreachable."""

from collections.abc import Mapping

from hacore.cluster.state import State
from hacore.config.model import Config
from hacore.frozen import Frozen
from hacore.host.seams import Host
from hacore.records.codec import Damaged, decode, encode
from hacore.store.base import Entry


class _Saved(Frozen, frozen=True):
    """The file's content. This host's manager writes it during an outage, and removes it afterwards."""

    entries: dict[str, Entry]
    config: Config


def _path(host: Host) -> str:
    return f"{host.config.run_dir}/last-known.json"


def write(host: Host, entries: Mapping[str, Entry], config: Config) -> None:
    host.files.write(_path(host), encode(_Saved(dict(entries), config)))


def remove(host: Host) -> None:
    host.files.remove(_path(host))


def read(host: Host) -> State | None:
    try:
        saved = decode(host.files.read(_path(host)) or b"", _Saved)
    except (OSError, Damaged):
        return None
    state = State.of(saved.entries)
    state.use_config(state.head, saved.config)
    return state
