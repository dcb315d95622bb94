"""Does the host have a domain, and will nothing but the cluster start it?"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from hacore.config.model import Resource, Vm
from halrm.agents.base import run_of
from halrm.agents.linux.virsh import Virsh
from halrm.agents.validate.remark import Remark, suggest
from halrm.agents.vm.definition import read_definition
from halrm.seams import AgentError

_LIKE_AN_ID_OR_UUID = re.compile(r"\+?\d+|[0-9A-Fa-f -]{36}")


async def validate(resources: Sequence[Resource]) -> list[Remark]:
    remarks = [remark for resource in resources for remark in _in_xml(resource)]
    by_uri = defaultdict(list)
    for resource in resources:
        by_uri[run_of(resource, Vm).uri].append(resource)
    for uri, group in by_uri.items():
        try:
            remarks += await _on_host(Virsh(uri), group)
        except AgentError as error:
            remarks += [Remark(resource.name, "uri", f"on this host, {error}") for resource in group]
    return remarks


def _in_xml(resource: Resource) -> Iterator[Remark]:
    how = run_of(resource, Vm)
    try:
        if how.xml is not None and (name := read_definition(how.xml).name) != how.domain:
            yield Remark(resource.name, "xml", f"it names the domain {name!r}", f"name it {how.domain!r}", error=True)
    except AgentError as error:
        yield Remark(resource.name, "xml", str(error), error=True)


async def _on_host(virsh: Virsh, resources: Sequence[Resource]) -> list[Remark]:
    domains = await virsh.domains.fresh()
    at_boot = (await virsh.ask("list", "--all", "--autostart", "--name")).split("\n")
    remarks = []
    for resource in resources:
        how = run_of(resource, Vm)
        if how.xml is None and how.domain not in domains:
            fix = suggest(how.domain, domains, "define it on every host that may run it, or give xml")
            remarks.append(Remark(resource.name, "domain", f"this host has no domain {how.domain}", fix))
        elif how.domain in at_boot:
            word = (await virsh.select(how.domain))[1] if _LIKE_AN_ID_OR_UUID.fullmatch(how.domain) else how.domain
            connect = () if virsh.uri == "qemu:///system" else ("--connect", virsh.uri)
            fix = f"run {shlex.join(('virsh', *connect, 'autostart', '--disable', word))} on every host"
            remarks.append(Remark(resource.name, "domain", "it also starts at boot, so it could run twice", fix))
    return remarks
