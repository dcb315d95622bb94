"""Keeps the broker's retained state true, whoever wrote it: the broker says what it holds, and that is corrected."""

from urllib.parse import quote

import msgspec

from hacore.cluster.status import ClusterStatus

BRANCHES = ("nodes", "resources", "groups", "replicated", "managers")
OFFLINE = b'{"online":false,"elected":false}'


def level(name: str) -> str:
    """Escapes a name for use in a topic, so that it can never be a wildcard. Slashes and a replica's @ stay."""
    return quote(name, safe="/:@", errors="replace")


def presence(*, elected: bool) -> bytes:
    return msgspec.json.encode({"online": True, "elected": elected})


class Retained:
    """Compares the retained messages that the broker holds with those that the cluster's status calls for.

    It lasts for one connection and one term as the elected manager. Topics are relative to the cluster's root topic.
    """

    def __init__(self) -> None:
        self._held: dict[str, int] = {}  # hashes, so that a stranger's large messages take no room
        self._wanted: dict[str, bytes] = {}
        self._status: ClusterStatus | None = None
        self._doubtful: dict[str, None] = {}

    def hear(self, topic: str, payload: bytes) -> None:
        self._note(topic, payload)
        self._doubtful[topic] = None

    def want(self, status: ClusterStatus) -> None:
        if status is self._status:
            return
        tables = {
            "nodes": status.nodes,
            "resources": status.resources,
            "groups": status.groups,
            "replicated": status.replicated,
        }
        self._status = status
        self._wanted = {
            f"{branch}/{level(name)}": msgspec.json.encode(each)
            for branch, table in tables.items()
            for name, each in table.items()  # type: ignore[attr-defined]
        }
        self._doubtful = dict.fromkeys((*self._wanted, *self._held))

    def corrections(self, most: int) -> list[tuple[str, bytes]]:
        """Returns the next messages to publish, and assumes that they will be. An empty payload clears a topic."""
        found, checked = [], []
        for topic in self._doubtful:
            checked.append(topic)
            if (payload := self._correction(topic)) is not None:
                found.append((topic, payload))
                if len(found) == most:
                    break
        for topic in checked:
            del self._doubtful[topic]
        for topic, payload in found:
            self._note(topic, payload)
        return found

    def _correction(self, topic: str) -> bytes | None:
        branch, _, name = topic.partition("/")
        if branch == "managers":  # each writes its own; only the last will of a removed node is cleared
            return b"" if self._held.get(topic) == hash(OFFLINE) and f"nodes/{name}" not in self._wanted else None
        payload = self._wanted.get(topic, b"")
        return None if self._held.get(topic, hash(b"")) == hash(payload) else payload

    def _note(self, topic: str, payload: bytes) -> None:
        if payload:
            self._held[topic] = hash(payload)
        else:
            self._held.pop(topic, None)
