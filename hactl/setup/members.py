"""Reads and changes etcd's list of members, through its JSON gateway."""

import http.client
import ssl
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec

from hacore.tls import client_context
from hactl.setup.bundle import Credentials

T = TypeVar("T")

ASKING = 3.0
CHANGING = 15.0
# etcd refuses a change until its members have been connected for five seconds.
SETTLING = 20.0


class NoMajority(Exception):
    """No member that is part of a majority answers."""


class MemberChangeRefused(Exception):
    """etcd refuses to add or remove the member."""


class ListedMember(
    msgspec.Struct,
    frozen=True,
    rename={"id": "ID", "peer_urls": "peerURLs", "client_urls": "clientURLs", "learner": "isLearner"},
):
    """One member, as etcd lists it."""

    id: str
    name: str = ""
    peer_urls: tuple[str, ...] = ()
    client_urls: tuple[str, ...] = ()  # This is empty until the member first starts.
    learner: bool = False


class _Listing(msgspec.Struct):
    members: list[ListedMember] = []


class _Error(msgspec.Struct):
    message: str


def tls_context(credentials: Credentials) -> ssl.SSLContext:
    """Returns a TLS context for the credentials. Raises ssl.SSLError if they are invalid."""
    context = client_context(cadata=credentials.ca)
    if credentials.cert:
        with tempfile.TemporaryDirectory() as folder:  # The ssl module takes a key only from a file.
            chain = Path(folder, "chain.pem")
            chain.write_text(f"{credentials.cert}\n{credentials.key}")
            context.load_cert_chain(chain, password="")
    return context


class Members:
    """A client for etcd's membership. It trusts a list only from a member that is part of a majority."""

    def __init__(self, endpoints: Sequence[str], credentials: Credentials) -> None:
        self._endpoints = endpoints
        self._context = tls_context(credentials)

    def current(self) -> list[ListedMember]:
        return self.as_seen_by(self._find_majority())

    def answers(self, endpoint: str) -> bool:
        """Returns whether a member runs at the endpoint, with or without a majority."""
        try:
            self.as_seen_by(endpoint)
        except (NoMajority, MemberChangeRefused):
            return False
        return True

    def add(self, peer_url: str) -> list[ListedMember]:
        """Returns the new list. With one member before, there is no majority to ask until the new one runs."""
        return self._change("add", {"peerURLs": [peer_url]})

    def remove(self, member: ListedMember) -> None:
        self._change("remove", {"ID": member.id})

    def as_seen_by(self, endpoint: str) -> list[ListedMember]:
        """Returns one member's list, which may be out of date."""
        return self._post(endpoint, "cluster/member/list", {}, _Listing, ASKING).members

    def _change(self, verb: str, request: object) -> list[ListedMember]:
        give_up = time.monotonic() + SETTLING
        while True:
            try:
                return self._post(self._find_majority(), f"cluster/member/{verb}", request, _Listing, CHANGING).members
            except MemberChangeRefused as refusal:
                if "unhealthy cluster" not in str(refusal) or time.monotonic() > give_up:
                    raise
            time.sleep(0.5)

    def _find_majority(self) -> str:
        """A member lists what it alone knows. That is up to date only after a read that a majority has confirmed."""
        with ThreadPoolExecutor(len(self._endpoints)) as pool:
            problems = list(pool.map(self._problem, self._endpoints))
        if None in problems:
            return self._endpoints[problems.index(None)]
        raise NoMajority("; ".join(filter(None, problems)))

    def _problem(self, endpoint: str) -> str | None:
        try:
            self._post(endpoint, "kv/range", {"key": "AA==", "count_only": True}, _Listing, ASKING)
        except (NoMajority, MemberChangeRefused) as error:
            return f"{endpoint}: {error}"
        return None

    def _post(self, endpoint: str, method: str, request: object, kind: type[T], timeout: float) -> T:
        url = urlsplit(endpoint)
        connection = (
            http.client.HTTPSConnection(url.netloc, timeout=timeout, context=self._context)
            if url.scheme == "https"
            else http.client.HTTPConnection(url.netloc, timeout=timeout)
        )
        try:
            with closing(connection):
                connection.request("POST", f"/v3/{method}", msgspec.json.encode(request))
                response = connection.getresponse()
                if response.status != http.HTTPStatus.OK:
                    raise MemberChangeRefused(msgspec.json.decode(response.read(), type=_Error).message)
                return msgspec.json.decode(response.read(), type=kind)
        except (OSError, http.client.HTTPException) as error:
            raise NoMajority(getattr(error, "strerror", None) or str(error)) from None
        except msgspec.MsgspecError:
            raise NoMajority("the answer is not that of etcd's JSON gateway") from None
