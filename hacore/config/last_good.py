"""The node.toml that a daemon last ran with, for a restart that finds the file broken or dangerously changed.

The file itself names `run_dir` and `state_dir`, so a copy cannot be looked for there. One lies beside the file. For a
folder that is read-only or gone, another lies in `run_dir`, where it is found if that is the default one. Each daemon
has copies of its own, since one may have been restarted after an edit while another still runs as before.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from hacore.config.mistakes import InvalidConfig
from hacore.config.node import NodeConfig, StoreConfig
from hacore.config.node_reader import load_node
from hacore.frozen import Frozen
from hacore.host.seams import Files
from hacore.local.journal_files import ENTRIES_FOLDER, journal_folder
from hacore.records.codec import Damaged, decode, encode

FOLDER = ".last-good"
_FIXED = ("name", "cluster", "run_dir", "state_dir")
_DEFAULT_RUN_DIR = NodeConfig("", StoreConfig()).run_dir


class _Copy(Frozen, frozen=True):
    """A saved node config, with the path of its node.toml and the boot in which the daemon saved it."""

    path: str
    boot: str
    config: NodeConfig


class ChosenConfig(NamedTuple):
    """The node config that a daemon is to run with."""

    config: NodeConfig
    # If the last good config was chosen, these say why. Each names the file and the fix.
    complaints: tuple[str, ...] = ()


class LastGood:
    """Keeps one daemon's copies of its node config, and chooses between them and node.toml when the daemon starts."""

    def __init__(self, files: Files, path: str, program: str, boot: str) -> None:
        """`path` is the absolute path of node.toml."""
        self._files = files
        self._path = path
        self._program = program
        self._boot = boot

    def choose(self) -> ChosenConfig:
        """Returns what node.toml says, or the last good config if the file is broken or has changed dangerously.

        Raises InvalidConfig if it is broken and there is no copy.
        """
        earlier = self.recall()
        try:
            config = load_node(self._path)
        except InvalidConfig as invalid:
            if earlier is None:
                raise
            return ChosenConfig(earlier, tuple(map(str, invalid.mistakes)))
        if earlier is None or earlier == config or not self._owns_resources(earlier):
            return ChosenConfig(config)
        complaints = [
            f"{self._path}: {key}: cannot change while resources run on this node. "
            "Undo that, or stop halrm and then restart all three daemons."
            for key in fixed_keys_changed(earlier, config)
        ]
        complaints += [
            f"{self._path}: store.{key}: {name} cannot be read. Correct it."
            for key in ("ca", "cert", "key")
            if (name := getattr(config.store, key)) != getattr(earlier.store, key) and name and not _readable(name)
        ]
        return ChosenConfig(earlier if complaints else config, tuple(complaints))

    def recall(self) -> NodeConfig | None:
        for place in self._places(_DEFAULT_RUN_DIR):
            with suppress(OSError, Damaged):
                copy = decode(self._files.read(place) or b"", _Copy)
                # A host that has booted without the file was taken out of the cluster on purpose.
                if copy.path == self._path and (copy.boot == self._boot or os.path.lexists(self._path)):
                    return copy.config
        return None

    def remember(self, config: NodeConfig) -> None:
        """Raises OSError if no copy could be written."""
        data, failures = encode(_Copy(self._path, self._boot, config)), []
        for place in self._places(config.run_dir):
            try:
                if self._files.read(place) != data:
                    self._files.write(place, data)
            except OSError as error:
                failures.append(error)
        if len(failures) > 1:
            raise failures[-1]

    def _places(self, run_dir: str) -> list[str]:
        folder, name = os.path.split(self._path)
        return [f"{each}/{FOLDER}/{name}.{self._program}" for each in (run_dir, folder)]

    def _owns_resources(self, config: NodeConfig) -> bool:
        with suppress(OSError):
            entries = self._files.names(f"{journal_folder(config.run_dir)}/{ENTRIES_FOLDER}")
            return any(name.endswith(".json") for name in entries)
        return False


def fixed_keys_changed(old: NodeConfig, new: NodeConfig) -> list[str]:
    """Returns the changed keys that would make a daemon lose sight of its lock, or of what it has started."""
    keys = [key for key in _FIXED if getattr(old, key) != getattr(new, key)]
    if old.store.path != new.store.path:
        keys.append("store.path")
    elif old.store.endpoints and set(old.store.endpoints).isdisjoint(new.store.endpoints):
        keys.append("store.endpoints (all at once)")
    return keys


def _readable(name: str) -> bool:
    return os.path.isfile(name) and os.access(name, os.R_OK)
