"""The keys of node.toml."""

from typing import Any

from hacore.config import node
from hacore.config.mistakes import Findings, Path, Wrong
from hacore.config.syntax import forms
from hacore.config.syntax.commands import CommandShape
from hacore.config.syntax.scalars import BOOLEAN, NAME, duration, integer, text
from hacore.config.syntax.shapes import Key, ListOf, Scalar, Table, record
from hacore.host.network import is_loopback

_UNITS_RUN_DIR = "/run/hacrm"
_FILE = text(forms.filled)
_LISTEN = Key(text(forms.host_and_port), "The address and port to listen on.", '"192.0.2.1:7946"')


def _store(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> node.StoreConfig:
    store = node.StoreConfig(**values)
    tls = [name for name in ("ca", "cert", "key") if name in written]
    if "path" in written:
        for name in ["endpoints", *tls] if "endpoints" in written else tls:
            found.error((*path, name), "this is for etcd, and path is for SQLite", "keep one of the two")
    elif "endpoints" not in written:
        found.missing((*path, "endpoints"), 'add endpoints = ["https://192.0.2.1:2379"], or path for SQLite')
    elif tls and any(endpoint.startswith("http:") for endpoint in store.endpoints):
        found.error(
            (*path, "endpoints"), f"{tls[0]} is set, and an endpoint does not use TLS", "start each with https://"
        )
    if ("cert" in written) != ("key" in written):
        found.missing((*path, "key" if "cert" in written else "cert"), "give both cert and key, or neither")
    return store


def _watchdog(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> node.WatchdogConfig:
    watchdog = node.WatchdogConfig(**values)
    if watchdog.timeout > 3600:
        found.error((*path, "timeout"), "this is too long for a watchdog", 'use at most "1h"')
    if "device" in written and "reset_command" in written:
        found.error((*path, "reset_command"), "this is used instead of a device", "remove one of the two")
    elif "reset_command" not in written and watchdog.timeout < 1:
        found.error((*path, "timeout"), "a watchdog device counts whole seconds", 'use "1s" or more')
    return watchdog


def _peers(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> node.PeersConfig:
    peers = node.PeersConfig(**values)
    if not peers.listen.rpartition(":")[0].strip("[]0.:"):
        found.error((*path, "listen"), "other hosts cannot ask this address", "use this host's own")
    return peers


def _mqtt(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> node.MqttConfig:
    mqtt = node.MqttConfig(**values)
    if mqtt.ca and mqtt.url.startswith("mqtt:"):
        found.error((*path, "url"), "ca is set, and the URL does not use TLS", "start it with mqtts://")
    if "password_file" in written and "username" not in written:
        found.missing((*path, "username"), "a password needs a username")
    return mqtt


def _api(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> node.ApiConfig:
    api = node.ApiConfig(**values)
    if ("cert" in written) != ("key" in written):
        found.missing((*path, "key" if "cert" in written else "cert"), "give both cert and key, or neither")
    if not api.tls and not is_loopback(api.listen.rpartition(":")[0].strip("[]")):
        found.error((*path, "tls"), "tokens would cross the network unprotected", "remove this, or listen on 127.0.0.1")
    elif not api.tls and "cert" in written:
        found.error((*path, "cert"), "this is not used, since tls is off", "remove one of the two")
    return api


def _file(values: dict[str, Any], written: dict[str, Any], path: Path, found: Findings) -> dict[str, Any]:
    api, store = values.get("api"), values.get("store")
    if api is not None and store is not None and api.tls and not (api.cert or api.key or store.cert):
        found.missing(("api", "cert"), "the store has no certificate to lend; add cert and key")
    if (two_hosts := values.get("two_hosts")) is None:
        return values
    if "peers" not in written:
        found.missing(("peers",), "two hosts hear each other through it; add [peers], with listen and key_file")
    if store is not None and len(store.endpoints) != 1:
        fix = "list only the member on this host, since the other one's data may be out of date"
        found.error(("store", "endpoints"), "each of two hosts uses its own etcd member", fix)
    if values.get("run_dir", _UNITS_RUN_DIR).rstrip("/") != _UNITS_RUN_DIR:
        found.error(
            ("run_dir",), f"with two hosts, etcd's unit reads its settings from {_UNITS_RUN_DIR}", "remove this"
        )
    if two_hosts.other == values.get("name"):
        found.error(("two_hosts", "other"), "this is this host's own name", "name the other host")
    if (peers := values.get("peers")) is not None and two_hosts.address == peers.listen:
        found.error(("two_hosts", "address"), "this is this host's own address", "give the other host's peers.listen")
    return values


def _cluster(value: object) -> object:
    if isinstance(value, dict):
        raise Wrong("here this is the cluster's name", "the table [cluster] belongs in cluster.toml")
    return NAME.convert(value)


_TOO_LATE = dict.fromkeys(
    ("name", "cluster", "state_dir", "run_dir", "mac", "max_workers", "sync_files"),
    "move it up, before the first table",
)
_STORE = {
    "endpoints": Key(ListOf(text(forms.endpoint), '["https://192.0.2.1:2379"]', filled=True, unique=True), "etcd."),
    "ca": Key(_FILE, "The certificate that signed etcd's."),
    "cert": Key(_FILE, "This host's certificate."),
    "key": Key(_FILE, "This host's private key."),
    "path": Key(_FILE, "An SQLite file, instead of etcd, for the daemons of one machine."),
}
_WATCHDOG = {
    "device": Key(text(forms.absolute), "The watchdog device."),
    "timeout": Key(duration(0.01), "The timeout to ask the device for."),
    "reset_command": Key(CommandShape(), "A command that resets the host, instead of a device."),
}
_PEERS = {
    "listen": _LISTEN,
    "key_file": Key(_FILE, "The key that all hosts share.", '"/etc/hacrm/peers.key"'),
}
_TWO_HOSTS = {
    "other": Key(NAME, "The other host's name.", '"node2"'),
    "address": Key(text(forms.host_and_port), "The other host's peers.listen.", '"192.0.2.2:7946"'),
    "etcd_data": Key(text(forms.absolute), "The folder for the data of this host's etcd member."),
}
_MQTT = {
    "url": Key(text(forms.mqtt_url), "The broker; mqtts:// for TLS.", '"mqtt://192.0.2.9:1883"'),
    "username": Key(text(forms.filled), "The user at the broker."),
    "password_file": Key(_FILE, "The file that holds the password."),
    "ca": Key(_FILE, "The certificate that signed the broker's."),
}
_API = {
    "listen": Key(text(forms.host_and_port), "The address and port to listen on.", '"192.0.2.1:8470"'),
    "tls": Key(BOOLEAN, "Whether it speaks HTTPS. Only on loopback may this be false."),
    "cert": Key(_FILE, "The certificate that it shows; by default the store's."),
    "key": Key(_FILE, "That certificate's private key."),
}
_NOTIFY = {
    "command": Key(CommandShape(), "A command to run on events.", '["/usr/local/bin/page-me"]'),
    "timeout": Key(duration(), "Time that it may take."),
    "events": Key(
        ListOf(NAME, '["fence"]', filled=True, unique=True), "Kinds of event; by default warnings and errors."
    ),
}

FILE = Table(
    {
        "name": Key(NAME, "This node's name; by default the short host name."),
        "cluster": Key(Scalar(_cluster, NAME.schema()), "The cluster's name; clusters may share one etcd."),
        "state_dir": Key(_FILE, "A folder that survives a reboot."),
        "run_dir": Key(_FILE, "A folder that does not."),
        "mac": Key(text(forms.mac), "By default, that of the interface that reaches etcd."),
        "max_workers": Key(integer(1, 10_000), "Starts under way at once, and as many restarts and stops."),
        "sync_files": Key(BOOLEAN, "Whether the local files follow the committed config."),
        "store": Key(
            Table(_STORE, _store, _TOO_LATE),
            "Where the cluster's state is.",
            '{ endpoints = ["https://192.0.2.1:2379"] }',
        ),
        "watchdog": Key(Table(_WATCHDOG, _watchdog, _TOO_LATE), "What resets this host."),
        "peers": Key(Table(_PEERS, _peers), "The channel for riding out a store outage."),
        "two_hosts": Key(Table(_TWO_HOSTS, record(node.TwoHostsConfig)), "For two hosts with no witness."),
        "mqtt": Key(Table(_MQTT, _mqtt, {"password": "use password_file"}), "Events and metrics."),
        "http": Key(Table({"listen": _LISTEN}, record(node.HttpConfig)), "Read-only status and metrics."),
        "api": Key(Table(_API, _api), "Where hacrm-api serves its API and its page."),
        "notify": Key(Table(_NOTIFY, record(node.NotifyConfig)), "A command to run on events."),
    },
    _file,
    dict.fromkeys(("nodes", "resources", "rules", "groups"), "it belongs in cluster.toml"),
)
