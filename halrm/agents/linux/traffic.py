"""Bytes to and from an address, counted by nftables in a table of our own that lets everything pass."""

import asyncio
import contextlib
import json
from collections.abc import Sequence
from hashlib import sha256
from ipaddress import ip_address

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


class Meter:
    """Counts the traffic of addresses. Its nftables table exists only while something is being measured."""

    def __init__(self, owner: str) -> None:
        self._table = f"hacrm_{sha256(owner.encode()).hexdigest()[:8]}"
        self._wanted: set[str] = set()
        self._tidying: asyncio.Task[None] | None = None

    async def read(self, addresses: Sequence[str]) -> dict[str, tuple[int, int]]:
        """Returns the bytes that each address has received and sent since it was first asked for."""
        self._wanted = set(addresses)
        counts = await self._list()
        script = ""
        if counts is None:  # This is the first time, or the firewall was reloaded.
            counts, script = {}, _LAYOUT.format(table=self._table)
        script += self._elements("add", self._wanted - set(counts)) + self._elements(
            "delete", set(counts) - self._wanted
        )
        if script:
            await _nft(script)
        return {address: counts.get(address, (0, 0)) for address in addresses}

    def forget(self, address: str) -> None:
        if self._wanted == {address}:
            self._tidying = asyncio.create_task(self._drop())
        self._wanted.discard(address)

    async def _drop(self) -> None:
        with contextlib.suppress(AgentError, OSError):
            await _nft(f"delete table inet {self._table}")

    async def _list(self) -> dict[str, tuple[int, int]] | None:
        try:
            listing = json.loads(await _nft("--json", f"list table inet {self._table}"))
        except AgentError:
            return None
        counted = {
            (item["set"]["name"][:2], str(ip_address(each["elem"]["val"]))): each["elem"]["counter"]["bytes"]
            for item in listing["nftables"]
            for each in item.get("set", {}).get("elem", ())
        }
        return {address: (counted["rx", address], counted["tx", address]) for _, address in counted}

    def _elements(self, verb: str, addresses: set[str]) -> str:
        return "".join(
            f"{verb} element inet {self._table} {way}{address.version} {{ {address} }}\n"
            for address in map(ip_address, sorted(addresses))
            for way in ("rx", "tx")
        )


async def _nft(*words: str) -> str:
    outcome = await run(Program(["nft", *words], {}))
    if outcome.status != 0:
        raise AgentError(f"nft {outcome}")
    return outcome.out
