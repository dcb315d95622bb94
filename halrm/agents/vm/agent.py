"""`vm` resources: a libvirt guest.

One with `xml` runs as a transient domain, so that no definition is left behind, not even by a power cut.
"""

import asyncio
import contextlib
import os
import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from hacore.cluster.catalog import claim_of
from hacore.config.model import Resource, Vm
from hacore.host.processes import entry_of
from hacore.local.stamps import Ownership, judge
from hacore.records.events import Level
from hacore.records.nodes import Use
from halrm.agents.base import RUNNING, STOPPED, BaseAgent, Reading, run_of, unknown
from halrm.agents.context import AgentContext
from halrm.agents.jobs import Jobs
from halrm.agents.linux.pidfd import until_gone
from halrm.agents.linux.virsh import ENV, Domain, NoAnswer, NotInstalled, Virsh, failure
from halrm.agents.vm.definition import (
    NAMESPACE,
    Definition,
    read_definition,
    size_of,
    stamp_element,
    stamped,
    with_token,
)
from halrm.agents.vm.migration import Migrations
from halrm.seams import AgentError, Presence, ProbeResult

_POLL = 0.5
_ASK_AGAIN = 10  # The request to shut down is repeated after this many polls, since a booting guest misses it.
_LOOKS, _BETWEEN_LOOKS = 6, 0.25  # So many looks must agree that nothing will end a pause.
_FIRST_BLIND_PAUSE, _LONGEST_BLIND_PAUSE = 0.2, 3600.0
_WAKE = {"paused": "resume", "suspended": "dompmwakeup"}
_ABOUT_FW_CFG = re.compile(r"fw_?cfg")


class VmAgent(BaseAgent):
    """Acts on guests through virsh.

    It never stops a guest that another cluster or resource owns, and never resumes one that may have run elsewhere.
    """

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._jobs = Jobs(context)
        self._migrations = Migrations(context, self._jobs)
        self._connections: dict[str, Virsh] = {}
        self._ours: set[str] = set()  # These were seen running with our stamp, so it need not be read at every probe.
        # These were seen executing as the cluster's own copy, and held ever since. Any other paused guest may have
        # run elsewhere meanwhile, or still does, so it must never execute again.
        self._wakeable: set[str] = set()
        self._blind_pauses: dict[str, float] = {}  # This is the time until the next probe, if its QEMU cannot be found.

    async def probe(self, resource: Resource) -> ProbeResult:
        domains = await self._list(resource)
        if isinstance(domains, ProbeResult):
            return domains
        domain = domains.get(run_of(resource, Vm).domain)
        result = await self._find(resource, domain)
        if result == RUNNING and domain and domain.state not in _WAKE:
            self._wakeable.add(resource.name)
        if result == RUNNING and resource.uid + resource.name not in self._ours:
            await self._stamp(resource)
        if result == RUNNING and domain and domain.passing and await self._stays_paused(resource, domain):
            return ProbeResult(Presence.BROKEN, f"the guest was left paused {domain.passing}, and nothing resumes it")
        return result

    async def probe_many(self, resources: Sequence[Resource]) -> dict[str, ProbeResult]:
        # This is called only for what the node does not hold.
        self._wakeable -= {resource.name for resource in resources}
        results = {}
        lists: dict[str, Mapping[str, Domain] | ProbeResult] = {}
        for resource in resources:
            how = run_of(resource, Vm)
            if how.uri not in lists:
                lists[how.uri] = await self._list(resource)
            domains = lists[how.uri]
            try:
                results[resource.name] = (
                    domains if isinstance(domains, ProbeResult) else await self._find(resource, domains.get(how.domain))
                )
            except AgentError as error:
                results[resource.name] = unknown(error)
        return results

    async def probe_successor(self, resource: Resource, held: Resource) -> ProbeResult:
        # What is known of the running guest is kept by name. Its stamp is not, so another name still recognises it.
        return await super().probe_successor(replace(resource, name=f"{resource.name} (new)"), held)

    async def changed(self, resource: Resource) -> None:
        """Returns as soon as the guest's QEMU exits. Any other change is seen at the next probe."""
        path = self._virsh(resource).pid_file(run_of(resource, Vm).domain)
        pid = (path and self.context.host.files.read(path, 32)) or b""
        entry = entry_of(int(pid)) if pid.strip().isdigit() else None
        if entry:
            self._blind_pauses.pop(resource.name, None)
            await until_gone([entry])
        elif path:
            # QEMU has died, and libvirt may not have known that at the last probe. Or a namespace hides it.
            pause = self._blind_pauses.get(resource.name, _FIRST_BLIND_PAUSE)
            self._blind_pauses[resource.name] = min(2 * pause, _LONGEST_BLIND_PAUSE)
            await asyncio.sleep(pause)
        else:
            await super().changed(resource)

    async def start(self, resource: Resource, token: int) -> None:
        await self.abort(resource)
        how = run_of(resource, Vm)
        result = await self.probe(resource)
        if result.presence in (Presence.UNKNOWN, Presence.UNFIT):
            raise AgentError(result.detail)
        if result.presence is Presence.RUNNING:
            return
        if result.presence is Presence.BROKEN:
            await self.kill(resource)
        xml = await self._own_definition(resource) if how.xml is None else how.xml
        if (named := read_definition(xml).name) != how.domain:
            raise AgentError(f"its xml names the domain {named!r}, not {how.domain!r}")
        await self._tidy(resource)
        try:
            await self._create(resource, with_token(xml, token, fw_cfg=True))
        except AgentError as error:
            if not _ABOUT_FW_CFG.search(str(error)):
                raise
            self.context.log("no-token", resource.name, f"starts without HA_TOKEN in fw_cfg: {error}", Level.WARNING)
            await self._create(resource, with_token(xml, token, fw_cfg=False))
        self._wakeable.add(resource.name)

    async def stop(self, resource: Resource) -> None:
        await self.abort(resource)
        while True:
            with contextlib.suppress(NoAnswer):  # A failure here would bring force before the guest has had its time.
                await self._shut_down(resource)
                break
        await self._tidy(resource)

    async def _shut_down(self, resource: Resource) -> None:
        polls = 0
        while domain := await self._to_stop(resource):
            wake = _WAKE.get(domain.state)
            if _health(domain) != RUNNING or (wake and resource.name not in self._wakeable):
                await self._attempt(resource, "destroy")
            elif polls % _ASK_AGAIN == 0:
                if wake:
                    await self._attempt(resource, wake)
                await self._attempt(resource, "shutdown")
            polls += 1
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL):
                    await self.changed(resource)

    async def kill(self, resource: Resource) -> None:
        await self.abort(resource)
        while await self._to_stop(resource):
            await self._attempt(resource, "destroy")
        await self._tidy(resource)

    async def abort(self, resource: Resource) -> None:
        if self._migrations.may_go_on(resource.name):
            await self._migrations.abort(resource.name, self._virsh(resource), run_of(resource, Vm).domain)
        await self._jobs.wait(resource.name)  # Without its client, libvirt would go on with a start unseen.
        await self._jobs.end(resource.name)

    async def migrate(self, resource: Resource, target: str) -> None:
        await self.abort(resource)
        how = run_of(resource, Vm)
        there = how.destination_uri.replace("{{node}}", target)
        self._wakeable.discard(resource.name)
        await self._migrations.run(resource.name, self._virsh(resource), how.domain, there)
        with contextlib.suppress(AgentError):  # The guest has moved, whatever else goes wrong.
            await self._tidy(resource)

    async def size(self, resources: Sequence[Resource]) -> dict[str, Use]:
        sizes = {}
        stats: dict[str, dict[str, dict[str, str]]] = {}
        for resource in resources:
            how = run_of(resource, Vm)
            if how.xml is not None:
                sizes[resource.name] = size_of(how.xml)
                continue
            if how.uri not in stats:
                stats[how.uri] = await self._virsh(resource).stats("--vcpu", "--balloon")
            if "balloon.maximum" in (each := stats[how.uri].get(how.domain, {})):
                sizes[resource.name] = Use(float(each.get("vcpu.current", 0)), int(each["balloon.maximum"]) * 1024)
        return sizes

    async def measure(self, resources: Sequence[Resource]) -> dict[str, Reading]:
        readings = {}
        stats: dict[str, dict[str, dict[str, str]]] = {}
        for resource in resources:
            how = run_of(resource, Vm)
            if how.uri not in stats:
                stats[how.uri] = await self._virsh(resource).stats("--cpu-total", "--balloon", "--interface")
            if "cpu.time" in (each := stats[how.uri].get(how.domain, {})):
                readings[resource.name] = _reading(each)
        return readings

    async def _list(self, resource: Resource) -> Mapping[str, Domain] | ProbeResult:
        try:
            return await self._virsh(resource).domains.fresh()
        except NotInstalled as error:
            return ProbeResult(Presence.UNFIT, str(error))
        except AgentError as error:
            return unknown(error)

    async def _find(self, resource: Resource, domain: Domain | None) -> ProbeResult:
        how = run_of(resource, Vm)
        if domain and domain.active:
            verdict, owner = await self._verdict(resource)
            if owner:
                return ProbeResult(Presence.UNKNOWN, f"the domain {how.domain} belongs to {owner}")
            if verdict is Ownership.STALE and how.xml is not None:
                return ProbeResult(Presence.BROKEN, f"the domain {how.domain} was left by an earlier resource")
            return _health(domain)
        self._forget(resource)
        if domain is None:
            return STOPPED if how.xml is not None else ProbeResult(Presence.UNFIT, f"there is no domain {how.domain}")
        if how.xml is not None and not await self._may_undefine(resource):
            same = (await self._definition(resource)).uuid == read_definition(how.xml).uuid
            if not same:
                return ProbeResult(Presence.UNFIT, f"a domain {how.domain} that is not the cluster's is defined here")
        return ProbeResult(Presence.STOPPED, f"the guest {domain.reason}" if domain.reason else "")

    async def _stays_paused(self, resource: Resource, domain: Domain) -> bool:
        """Tells whether the guest is paused with no job under way, however long a snapshot or a dump may take.

        The two are separate questions, so a single look could fall between one snapshot and the next.
        """
        with contextlib.suppress(AgentError):  # A libvirt that does not answer may well be at work on it.
            for _ in range(_LOOKS):
                now = (await self._virsh(resource).domains.fresh()).get(run_of(resource, Vm).domain)
                if now != domain or not await self._is_idle(resource):
                    return False
                await asyncio.sleep(_BETWEEN_LOOKS)
            return True
        return False

    async def _is_idle(self, resource: Resource) -> bool:
        """`domcontrol` overlooks a job in the background, and `domjobinfo` would wait for one that occupies QEMU."""
        if (await self._ask(resource, "domcontrol")).strip() != "ok":
            return False
        return (await self._ask(resource, "domjobinfo")).split()[:3] == ["Job", "type:", "None"]

    async def _verdict(self, resource: Resource) -> tuple[Ownership, str]:
        """Returns whose the domain is. It also names the owner, if that is someone else who exists."""
        if resource.uid + resource.name in self._ours:
            return Ownership.OURS, ""
        stamp, mine = (await self._definition(resource)).stamp, self.context.stamp(resource)
        rivals = {}
        if stamp and stamp != mine:
            rivals = {
                each.uid: each.name for each in self.context.known.values() if claim_of(each) == claim_of(resource)
            }
        match judge(stamp, mine, rivals):
            case Ownership.OTHER_CLUSTER as verdict if stamp:
                return verdict, f"the cluster with uid {stamp.cluster}"
            case Ownership.DUPLICATE as verdict if stamp:
                return verdict, f"the resource {rivals[stamp.owner]}"
            case verdict:
                return verdict, ""

    async def _definition(self, resource: Resource) -> Definition:
        return read_definition(await self._ask(resource, "dumpxml"))

    async def _own_definition(self, resource: Resource) -> str:
        """Returns the XML that `virsh start --force-boot` would run.

        Creating a guest from it leaves the stored definition as it is.
        """
        if re.search(r"^Managed save: +yes", await self._ask(resource, "dominfo"), re.MULTILINE):
            # A saved image of its memory may be older than its disks, which it has since used on another host.
            await self._act(resource, "managedsave-remove")
        return await self._ask(resource, "dumpxml", "--inactive", "--security-info")

    async def _may_undefine(self, resource: Resource) -> bool:
        return (await self._verdict(resource))[0] in (Ownership.OURS, Ownership.STALE)

    async def _stamp(self, resource: Resource) -> None:
        """Stamps only the running guest, since its definition is the operator's. If that fails, it is still adopted."""
        words = "--live", "--uri", NAMESPACE, "--key", "hacrm", "--set", stamp_element(self.context.stamp(resource))
        with contextlib.suppress(AgentError):
            await self._ask(resource, "metadata", *words)
            self._ours.add(resource.uid + resource.name)

    async def _create(self, resource: Resource, xml: str) -> None:
        path, folder = self.context.path("xml", resource.name), self.context.folder("xml")
        os.makedirs(folder, exist_ok=True)
        os.chmod(folder, 0o700)  # A definition may hold the password of a display.
        self.context.host.files.write(path, stamped(xml, self.context.stamp(resource)).encode())
        command = self._virsh(resource).command("create", "--file", path)
        outcome = await self._jobs.run(resource.name, "create", command, ENV, scope=False)
        self.context.remove("xml", resource.name)
        if outcome.status != 0:
            raise failure("create", outcome)

    async def _to_stop(self, resource: Resource) -> Domain | None:
        name = run_of(resource, Vm).domain
        try:
            domain = (await self._virsh(resource).domains.fresh()).get(name)
        except NotInstalled:
            return None
        if domain is None or not domain.active:
            return None
        try:
            _, owner = await self._verdict(resource)
        except AgentError:
            if name in await self._virsh(resource).domains.fresh():
                raise
            return None
        if owner:
            raise AgentError(f"the domain {name} belongs to {owner}")
        return domain

    async def _attempt(self, resource: Resource, verb: str) -> None:
        """Runs a virsh command on the guest. A failure does not count if the guest has stopped meanwhile."""
        try:
            await self._act(resource, verb)
        except AgentError:
            if await self._to_stop(resource):
                raise

    async def _tidy(self, resource: Resource) -> None:
        how = run_of(resource, Vm)
        self._forget(resource)
        self.context.remove("xml", resource.name)
        self.context.close_output(resource.name)
        if how.xml is not None:
            with contextlib.suppress(NotInstalled):
                domain = (await self._virsh(resource).domains.fresh()).get(how.domain)
                if domain and not domain.active and await self._may_undefine(resource):
                    await self._act(resource, "undefine", "--keep-nvram")

    def _forget(self, resource: Resource) -> None:
        self._ours.discard(resource.uid + resource.name)
        self._blind_pauses.pop(resource.name, None)
        self._wakeable.discard(resource.name)

    async def _ask(self, resource: Resource, verb: str, *words: str) -> str:
        virsh = self._virsh(resource)
        return await virsh.ask(verb, *await virsh.select(run_of(resource, Vm).domain), *words)

    async def _act(self, resource: Resource, verb: str, *words: str) -> None:
        virsh = self._virsh(resource)
        await virsh.run(verb, *await virsh.select(run_of(resource, Vm).domain), *words)

    def _virsh(self, resource: Resource) -> Virsh:
        uri = run_of(resource, Vm).uri
        if uri not in self._connections:
            self._connections[uri] = Virsh(uri)
        return self._connections[uri]


def _health(domain: Domain) -> ProbeResult:
    if domain.state == "crashed":
        return ProbeResult(Presence.BROKEN, "the guest has crashed")
    if domain.reason in ("migration", "start"):
        return ProbeResult(Presence.UNKNOWN, f"the guest is paused for its {domain.reason}")
    if domain.reason:
        return ProbeResult(Presence.BROKEN, f"the guest is paused ({domain.reason})")
    return RUNNING


def _reading(stats: Mapping[str, str]) -> Reading:
    def total(ending: str) -> int:
        return sum(int(value) for key, value in stats.items() if key.startswith("net.") and key.endswith(ending))

    memory = int(stats.get("balloon.rss") or stats.get("balloon.current") or 0) * 1024
    return Reading(int(stats["cpu.time"]) / 1e9, memory, total(".rx.bytes"), total(".tx.bytes"))
