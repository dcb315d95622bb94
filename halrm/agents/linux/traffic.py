"""Bytes to and from an address, counted by nftables in tables of our own that let everything pass."""

import asyncio
import contextlib
import json
import re
from collections.abc import Sequence
from hashlib import sha256
from ipaddress import ip_address
from typing import NamedTuple

from halrm.agents.linux.command import run
from halrm.agents.linux.program import Program
from halrm.seams import AgentError

_LAYOUT = """
table inet {table} {{
  set rx4 {{ type ipv4_addr; counter; }}
  set tx4 {{ type ipv4_addr; counter; }}
  set rx6 {{ type ipv6_addr; counter; }}
  set tx6 {{ type ipv6_addr; counter; }}
  chain rx {{ type filter hook prerouting priority -350; ip daddr @rx4; ip6 daddr @rx6; }}
  chain tx {{ type filter hook postrouting priority 350; ip saddr @tx4; ip6 saddr @tx6; }}
}}
"""
_LAYOUT_BY_LINK = """
table inet {table} {{
  set rx4 {{ type ipv4_addr . ifname; counter; }}
  set tx4 {{ type ipv4_addr . ifname; counter; }}
  set rx6 {{ type ipv6_addr . ifname; counter; }}
  set tx6 {{ type ipv6_addr . ifname; counter; }}
  chain rx {{ type filter hook prerouting priority -350; ip daddr . iifname @rx4; ip6 daddr . iifname @rx6; }}
  chain tx {{ type filter hook postrouting priority 350; ip saddr . oifname @tx4; ip6 saddr . oifname @tx6; }}
}}
"""
_UNSPEAKABLE = re.compile(r'["*\\]')  # nft would take a link's name with one of these for something else.


class Place(NamedTuple):
    """An address whose traffic is counted."""

    address: str
    link: str = ""  # If this is set, only the traffic on this link counts.


class Meter:
    """Counts the traffic of addresses.

    Those that are counted by link have a table of their own, since an older version could not read their entries.
    """

    def __init__(self, owner: str) -> None:
        name = f"hacrm_{sha256(owner.encode()).hexdigest()[:8]}"
        self._anywhere, self._by_link = _Table(name, _LAYOUT), _Table(f"{name}_links", _LAYOUT_BY_LINK)

    async def read(self, places: Sequence[Place]) -> dict[Place, tuple[int, int]]:
        """Returns the bytes that each address has received and sent since it was first asked for."""
        counts = await self._anywhere.read([each for each in places if not each.link])
        by_link = [each for each in places if each.link and not _UNSPEAKABLE.search(each.link)]
        return counts | await self._by_link.read(by_link)

    def forget(self, place: Place) -> None:
        (self._by_link if place.link else self._anywhere).forget(place)


class _Table:
    """One nftables table, which exists only while something in it is being measured."""

    def __init__(self, name: str, layout: str) -> None:
        self._table, self._layout = name, layout
        self._wanted: set[Place] = set()
        self._tidying: asyncio.Task[None] | None = None

    async def read(self, places: Sequence[Place]) -> dict[Place, tuple[int, int]]:
        before, self._wanted = self._wanted, set(places)
        if not places:
            if before:
                await self._drop()
            return {}
        counts = await self._list()
        script = ""
        if counts is None:  # This is the first time, or the firewall was reloaded.
            counts, script = {}, self._layout.format(table=self._table)
        script += self._elements("add", self._wanted - set(counts)) + self._elements(
            "delete", set(counts) - self._wanted
        )
        if script:
            await _nft(script)
        return {place: counts.get(place, (0, 0)) for place in places}

    def forget(self, place: Place) -> None:
        if self._wanted == {place}:
            self._tidying = asyncio.create_task(self._drop())
        self._wanted.discard(place)

    async def _drop(self) -> None:
        with contextlib.suppress(AgentError, OSError):
            await _nft(f"delete table inet {self._table}")

    async def _list(self) -> dict[Place, tuple[int, int]] | None:
        try:
            listing = json.loads(await _nft("--json", f"list table inet {self._table}"))
        except AgentError:
            return None
        counted = {
            (item["set"]["name"][:2], _place_of(each["elem"]["val"])): each["elem"]["counter"]["bytes"]
            for item in listing["nftables"]
            for each in item.get("set", {}).get("elem", ())
        }
        return {place: (counted["rx", place], counted["tx", place]) for _, place in counted}

    def _elements(self, verb: str, places: set[Place]) -> str:
        return "".join(
            f"{verb} element inet {self._table} {way}{ip_address(place.address).version} {{ {_key_of(place)} }}\n"
            for place in sorted(places)
            for way in ("rx", "tx")
        )


def _key_of(place: Place) -> str:
    return f'{place.address} . "{place.link}"' if place.link else place.address


def _place_of(key: str | dict[str, list[str]]) -> Place:
    address, link = (key, "") if isinstance(key, str) else key["concat"]
    return Place(str(ip_address(address)), link)


async def _nft(*words: str) -> str:
    outcome = await run(Program(["nft", *words], {}))
    if outcome.status != 0:
        raise AgentError(f"nft {outcome}")
    return outcome.out
