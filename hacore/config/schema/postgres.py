"""The keys that only a `postgres` resource has."""

import re
from ipaddress import ip_network
from typing import Any

from hacore.config.mistakes import Findings, Path, Wrong, show
from hacore.config.model import Check, Primary, Sync
from hacore.config.syntax import forms
from hacore.config.syntax.scalars import SIZE, integer, text
from hacore.config.syntax.shapes import Key, ListOf, one_of

OLDEST_VERSION = 15  # In an older one, only a superuser may ask for the checkpoint that a rewind needs.

# A server that has stopped answering is an outage, so it is given up sooner than other services are.
MONITOR = Check(interval=5.0, timeout=5.0)
UNKNOWN_TIMEOUT = 20.0


def _cluster(value: str) -> str:
    if not (found := re.fullmatch(r"([0-9]{1,3})/[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}", value)):
        raise Wrong(f"{show(value)} is not VERSION/NAME", 'write it as `pg_lsclusters` shows it, as in "15/main"')
    if int(found[1]) < OLDEST_VERSION:
        raise Wrong(
            f"PostgreSQL {found[1]} is too old", f"upgrade to {OLDEST_VERSION} or later, with pg_upgradecluster"
        )
    return value


def _network(value: str) -> str:
    try:
        if "%" not in value:
            return str(ip_network(value, strict=False))
    except ValueError:
        pass
    raise Wrong(f"{show(value)} is not a network", 'write an address with its prefix length, as in "192.0.2.0/24"')


def _folder(value: str) -> str:
    if not (folder := forms.absolute(forms.one_line(value)).rstrip("/")):
        raise Wrong("this cannot be the root folder", 'name its own folder, as in "/srv/postgres/data"')
    return folder


KEYS = {
    "cluster": Key(text(_cluster), "VERSION/NAME of a cluster in Debian's layout.", since=4),
    "data_dir": Key(text(_folder), "Instead of cluster: the data directory, with the config in it.", since=4),
    "bin_dir": Key(text(_folder), "With data_dir: the folder that holds postgres and pg_rewind.", since=4),
    "user": Key(text(forms.user), "The user that it runs as."),
    "port": Key(integer(1, 65535), "The port that postgresql.conf names, on every host.", since=4),
    "clients": Key(ListOf(text(_network), '["192.0.2.0/24"]'), "Networks that may log in with a password.", since=4),
    "password_file": Key(text(forms.absolute), "A secret that all hosts share; by default the peers' key.", since=4),
    "sync": Key(one_of(Sync), "Whether a commit waits for a standby.", since=4),
    "max_lag": Key(SIZE, "With sync off: a standby that is further behind is not promoted.", since=4),
}


def add_policy(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> None:
    """Checks the keys against each other, and gives the resource its role and the type's own defaults."""
    folders = [key for key in ("data_dir", "bin_dir") if key in written]
    if "cluster" in written and folders:
        found.error((*path, folders[0]), "cluster already says where PostgreSQL is", "remove this key, or cluster")
    elif "cluster" not in written and len(folders) < 2:
        fix = 'add cluster = "15/main" on Debian or Ubuntu, and elsewhere both data_dir and bin_dir'
        found.error(path, "it does not say where PostgreSQL is", fix)
    if "primary" in written:
        found.error((*path, "primary"), "a postgres resource has its primary role already", "remove this key")
    if "max_lag" in written and values.get("sync") is not Sync.OFF:
        found.warn(
            (*path, "max_lag"), "it counts only while commits wait for no standby", 'remove it, or set sync = "off"'
        )
    limits = {"max_lag": values.pop("max_lag")} if "max_lag" in values else {}
    values["primary"] = Primary(sync=values.pop("sync", Sync.ON), **limits)
    values.setdefault("replicas", "all")
    values.setdefault("check", MONITOR)
    values.setdefault("unknown_timeout", UNKNOWN_TIMEOUT)
