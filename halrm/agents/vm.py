"""`vm` resources: a libvirt guest.

One with `xml` runs as a transient domain, so that no definition is left behind, not even by a power cut.
"""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence

from hacore.catalog import claim_of
from hacore.config.model import Resource, Vm
from hacore.host.processes import entry_of
from hacore.records.nodes import Use
from hacore.stamps import Verdict, judge
from halrm.agents.jobs import Jobs
from halrm.agents.kind import RUNNING, STOPPED, Kind, Reading, run_of, unknown
from halrm.agents.linux.pidfd import until_gone
from halrm.agents.linux.virsh import ENV, Domain, NotInstalled, Virsh, failure
from halrm.agents.site import Site
from halrm.agents.vm_xml import NAMESPACE, Definition, read_definition, size_of, stamp_element, stamped
from halrm.seams import AgentError, Finding, Presence

_POLL = 0.5
_ASK_AGAIN = 10  # polls; a guest that is still booting misses the request to shut down
_ABORT_TRIES = 6


class VmAgent(Kind):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._jobs = Jobs(site)
        self._connections: dict[str, Virsh] = {}
        self._ours: set[str] = set()  # seen running with our stamp, which then need not be read at every probe

    async def probe(self, resource: Resource) -> Finding:
        finding = (await self.survey([resource]))[resource.name]
        if finding == RUNNING and resource.uid + resource.name not in self._ours:
            await self._stamp(resource)
        return finding

    async def survey(self, resources: Sequence[Resource]) -> dict[str, Finding]:
        findings = {}
        lists: dict[str, Mapping[str, Domain] | Finding] = {}
        for resource in resources:
            how = run_of(resource, Vm)
            if how.uri not in lists:
                lists[how.uri] = await self._list(resource)
            domains = lists[how.uri]
            try:
                findings[resource.name] = (
                    domains if isinstance(domains, Finding) else await self._find(resource, domains.get(how.domain))
                )
            except AgentError as error:
                findings[resource.name] = unknown(error)
        return findings

    async def changed(self, resource: Resource) -> None:
        """The exit of its QEMU is seen at once; anything else at the next probe."""
        path = self._virsh(resource).pid_file(run_of(resource, Vm).domain)
        pid = (path and self.site.host.files.read(path, 32)) or b""
        entry = entry_of(int(pid)) if pid.strip().isdigit() else None
        await (until_gone([entry]) if entry else super().changed(resource))

    async def start(self, resource: Resource, token: int) -> None:
        await self.abort(resource)
        how = run_of(resource, Vm)
        finding = await self.probe(resource)
        if finding.presence in (Presence.UNKNOWN, Presence.UNFIT):
            raise AgentError(finding.detail)
        if finding.presence is Presence.RUNNING:
            return
        if finding.presence is Presence.BROKEN:
            await self.kill(resource)
        if how.xml is None:
            # A saved image of its memory may be older than its disks, which it has since used on another host.
            await self._job(resource, "start", "--domain", how.domain, "--force-boot")
            await self._stamp(resource)
        else:
            await self._create(resource, how.xml)

    async def stop(self, resource: Resource) -> None:
        await self.abort(resource)
        polls = 0
        while domain := await self._to_stop(resource):
            if _health(domain).presence is not Presence.RUNNING:
                await self._attempt(resource, "destroy")
            elif polls % _ASK_AGAIN == 0:
                if wake := {"paused": "resume", "suspended": "dompmwakeup"}.get(domain.state):
                    await self._attempt(resource, wake)
                await self._attempt(resource, "shutdown")
            polls += 1
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL):
                    await self.changed(resource)
        await self._tidy(resource)

    async def kill(self, resource: Resource) -> None:
        await self.abort(resource)
        while await self._to_stop(resource):
            await self._attempt(resource, "destroy")
        await self._tidy(resource)

    async def abort(self, resource: Resource) -> None:
        job = self._jobs.last(resource.name)
        if job and job.action == "migrate":
            await self._abort_migration(resource)
        elif job:
            await self._jobs.wait(resource.name)  # without its client, libvirt would go on with the start unseen
        await self._jobs.end(resource.name)

    async def migrate(self, resource: Resource, target: str) -> None:
        await self.abort(resource)
        how = run_of(resource, Vm)
        there = how.destination_uri.replace("{{node}}", target)
        words = "--live", "--abort-on-error", "--domain", how.domain, "--desturi", there
        try:
            await self._job(resource, "migrate", *words)
        except AgentError:
            with contextlib.suppress(AgentError):
                await self._abort_migration(resource)  # libvirt's job may have outlived virsh
            raise
        with contextlib.suppress(AgentError):  # it has moved, whatever else goes wrong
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

    async def _list(self, resource: Resource) -> Mapping[str, Domain] | Finding:
        try:
            return await self._virsh(resource).domains.fresh()
        except NotInstalled as error:
            return Finding(Presence.UNFIT, str(error))
        except AgentError as error:
            return unknown(error)

    async def _find(self, resource: Resource, domain: Domain | None) -> Finding:
        how = run_of(resource, Vm)
        if domain and domain.active:
            verdict, owner = await self._verdict(resource)
            if owner:
                return Finding(Presence.UNKNOWN, f"the domain {how.domain} belongs to {owner}")
            if verdict is Verdict.STALE and how.xml is not None:
                return Finding(Presence.BROKEN, f"the domain {how.domain} was left by an earlier resource")
            return _health(domain)
        self._ours.discard(resource.uid + resource.name)
        if domain is None:
            return STOPPED if how.xml is not None else Finding(Presence.UNFIT, f"there is no domain {how.domain}")
        if how.xml is not None and not await self._may_undefine(resource):
            same = (await self._definition(resource)).uuid == read_definition(how.xml).uuid
            if not same:
                return Finding(Presence.UNFIT, f"a domain {how.domain} that is not the cluster's is defined here")
        return Finding(Presence.STOPPED, f"the guest {domain.reason}" if domain.reason else "")

    async def _verdict(self, resource: Resource) -> tuple[Verdict, str]:
        """Also names the owner, if that is someone else who exists."""
        if resource.uid + resource.name in self._ours:
            return Verdict.OURS, ""
        stamp, mine = (await self._definition(resource)).stamp, self.site.stamp(resource)
        rivals = {}
        if stamp and stamp != mine:
            rivals = {each.uid: each.name for each in self.site.known.values() if claim_of(each) == claim_of(resource)}
        match judge(stamp, mine, rivals):
            case Verdict.OTHER_CLUSTER as verdict if stamp:
                return verdict, f"the cluster with uid {stamp.cluster}"
            case Verdict.DUPLICATE as verdict if stamp:
                return verdict, f"the resource {rivals[stamp.owner]}"
            case verdict:
                return verdict, ""

    async def _definition(self, resource: Resource) -> Definition:
        return read_definition(await self._virsh(resource).run("dumpxml", "--domain", run_of(resource, Vm).domain))

    async def _may_undefine(self, resource: Resource) -> bool:
        return (await self._verdict(resource))[0] in (Verdict.OURS, Verdict.STALE)

    async def _stamp(self, resource: Resource) -> None:
        """Only the running guest: its definition is the operator's. One without a stamp is adopted all the same."""
        words = "--live", "--uri", NAMESPACE, "--key", "hacrm", "--set", stamp_element(self.site.stamp(resource))
        with contextlib.suppress(AgentError):
            await self._virsh(resource).run("metadata", "--domain", run_of(resource, Vm).domain, *words)
            self._ours.add(resource.uid + resource.name)

    async def _create(self, resource: Resource, xml: str) -> None:
        name = run_of(resource, Vm).domain
        if (named := read_definition(xml).name) != name:
            raise AgentError(f"its xml names the domain {named!r}, not {name!r}")
        await self._tidy(resource)
        path = self.site.path("xml", resource.name)
        self.site.host.files.write(path, stamped(xml, self.site.stamp(resource)).encode())
        await self._job(resource, "create", "--file", path)
        self.site.remove("xml", resource.name)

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
        """A failure does not count if the guest has stopped meanwhile."""
        try:
            await self._virsh(resource).run(verb, "--domain", run_of(resource, Vm).domain)
        except AgentError:
            if await self._to_stop(resource):
                raise

    async def _tidy(self, resource: Resource) -> None:
        how = run_of(resource, Vm)
        self._ours.discard(resource.uid + resource.name)
        self.site.remove("xml", resource.name)
        self.site.close_output(resource.name)
        if how.xml is not None:
            with contextlib.suppress(NotInstalled):
                domain = (await self._virsh(resource).domains.fresh()).get(how.domain)
                if domain and not domain.active and await self._may_undefine(resource):
                    await self._virsh(resource).run("undefine", "--domain", how.domain, "--keep-nvram")

    async def _abort_migration(self, resource: Resource) -> None:
        virsh, name = self._virsh(resource), run_of(resource, Vm).domain
        tries = 0
        while True:
            with contextlib.suppress(AgentError):  # the job may be over, or not yet have begun
                await virsh.run("domjobabort", "--domain", name)
            if await self._jobs.wait(resource.name, _POLL):
                if not await self._is_busy(resource):
                    return
                await asyncio.sleep(_POLL)
            tries += 1
            if tries == _ABORT_TRIES:  # virsh itself is stuck, as on a target that has died
                self._jobs.cut(resource.name)

    async def _is_busy(self, resource: Resource) -> bool:
        if not await self._to_stop(resource):
            return False
        info = await self._virsh(resource).run("domjobinfo", "--domain", run_of(resource, Vm).domain)
        return info.split()[:3] != ["Job", "type:", "None"]

    async def _job(self, resource: Resource, verb: str, *words: str) -> None:
        command = self._virsh(resource).command(verb, *words)
        outcome = await self._jobs.run(resource.name, verb, command, ENV, scope=verb == "migrate")
        if outcome.status != 0:
            raise failure(verb, outcome)

    def _virsh(self, resource: Resource) -> Virsh:
        uri = run_of(resource, Vm).uri
        if uri not in self._connections:
            self._connections[uri] = Virsh(uri)
        return self._connections[uri]


def _health(domain: Domain) -> Finding:
    if domain.state == "crashed":
        return Finding(Presence.BROKEN, "the guest has crashed")
    if domain.reason in ("migration", "start"):
        return Finding(Presence.UNKNOWN, f"the guest is paused for its {domain.reason}")
    if domain.reason:
        return Finding(Presence.BROKEN, f"the guest is paused ({domain.reason})")
    return RUNNING


def _reading(stats: Mapping[str, str]) -> Reading:
    def total(ending: str) -> int:
        return sum(int(value) for key, value in stats.items() if key.startswith("net.") and key.endswith(ending))

    memory = int(stats.get("balloon.rss") or stats.get("balloon.current") or 0) * 1024
    return Reading(int(stats["cpu.time"]) / 1e9, memory, total(".rx.bytes"), total(".tx.bytes"))
